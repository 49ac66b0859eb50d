"""These tests run on a GPU, or with TRITON_INTERPRET=1 on a CPU that stands in for one."""

import pytest
import torch

from heedful_model.backends.cuda.gpu import Gpu
from tests.gpu import REAL, StandIn, interpreted_bfloat16


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if REAL:
        if not torch.cuda.is_available():
            pytest.exit("torch finds no GPU. Without one, run `make test-gpu-on-cpu`.", 1)
        yield Gpu()
        return
    with pytest.MonkeyPatch.context() as patches, interpreted_bfloat16():
        patches.setattr("heedful_model.backends.cuda.sizes.BUCKETS", (4, 8, 24))
        for module in ("backend", "buffers"):
            patches.setattr(f"heedful_model.backends.cuda.{module}.STATIC_LENGTH", 1 << 13)
        torch.use_deterministic_algorithms(True)  # which fills `empty` tensors with NaN
        yield StandIn()
        torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def precision(request, gpu):
    if request.param == "bfloat16" and not gpu.has_bfloat16():
        pytest.skip("this card has no bfloat16")
    return request.param
