"""`make test-kernels` runs this folder for the instruction sets that this CPU lacks too."""

import pytest
import torch

from heedful_model import _native

assert _native.supported_isas(), "the extension has no kernels for this CPU"


@pytest.fixture(params=_native.supported_isas())
def isa(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def int8(isa):
    return _native.Runtime(isa, 3, _native.Precision.int8)


@pytest.fixture
def float32(isa):
    return _native.Runtime(isa, 3, _native.Precision.float32)


@pytest.fixture(params=["int8", "float32"])
def runtime(request, isa):
    return request.getfixturevalue(request.param)
