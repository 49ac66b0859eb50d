"""The choice of a device. The CUDA back end itself is tested in cuda/."""

import subprocess
import sys

import pytest
import torch

from heedful_model.backends.selection import select_backend
from heedful_model.errors import LoadError


def test_cuda_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(LoadError, match="the device is cuda, but torch"):
        select_backend("auto", 1, device="cuda")


def test_cuda_with_int8_is_an_error():
    with pytest.raises(LoadError, match="int8 is for CPUs only"):
        select_backend("int8", 1, device="cuda")


def test_auto_takes_a_gpu_and_does_not_hide_that_it_is_busy(monkeypatch):
    def busy():
        raise torch.AcceleratorError("CUDA error: device busy or unavailable\nFor debugging")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", busy)
    with pytest.raises(LoadError, match=r"cannot open the GPU \(.* busy or unavailable\)$"):
        select_backend("auto", 1)
    assert not select_backend("auto", 1, device="cpu").fallback


def test_serving_on_a_cpu_never_imports_triton(tiny):
    script = (
        "import sys; from tests.local import Local\n"
        "for precision in ('int8', 'float32'):\n"
        "    Local(sys.argv[1], precision).run('Hello.', max_new_tokens=2)\n"
        "assert 'triton' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tiny("t5")], check=True)
