"""These tests run on a GPU if there is one, and otherwise in Triton's interpreter."""

import os

import pytest
import torch

from heedful_model.backends.cuda.gpu import Gpu
from tests.gpu import StandIn

REAL = torch.cuda.is_available()
if not REAL:
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton


@pytest.fixture(scope="session")
def gpu():
    if REAL:
        yield Gpu()
        return
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr("heedful_model.backends.cuda.backend.BUCKETS", (4, 8, 24))
        patches.setattr("heedful_model.backends.cuda.backend.STATIC_LENGTH", 1 << 13)
        torch.use_deterministic_algorithms(True)  # which fills `empty` tensors with NaN
        yield StandIn()
        torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def precision(request, gpu):
    if request.param == "bfloat16" and not gpu.has_bfloat16():
        pytest.skip("neither old cards nor the interpreter have bfloat16")
    return request.param
