"""A real server process on the GPU. Run as a script, this file is that server."""

import os
import sys

import pytest
import torch

from benchmarks.harness.server import COMMAND, Server
from heedful import Client
from heedful_model.backends import selection
from tests.gpu import REAL, StandIn


def server(folder, *flags, **env):
    command = [sys.executable, "-m", "tests.model.backends.cuda.test_process", *COMMAND[3:]]
    flags = ("--model", folder, "--precision", "float32", "--cache-mib", 16, *flags)
    return Server(*flags, command=command, env={"HEEDFUL_DEVICE": "auto"} | env)


@pytest.mark.parametrize(
    ("backend", "flags", "env"),
    [("cuda", ["--require-fast-backend"], {}), ("torch", [], {"NO_TRITON": "1"})],
)
def test_the_server_says_what_it_runs_on(backend, flags, env, gpu, tiny, oracle):
    with server(tiny("t5"), *flags, **env) as running, Client(running.target) as client:
        result = client.generate([9, 20, 1], attention="cross", max_new_tokens=2)
        oracle(tiny("t5")).check(result, max_new_tokens=2)
        (model,) = client.models()
        assert (model.device, model.backend) == (gpu.device, backend)
        assert running.metric("heedful_model_info", device=gpu.device, backend=backend) == 1
        assert (running.metric("heedful_device_memory_bytes") > 0) == REAL
        assert ("import of triton halted" in "".join(running.log)) == bool(env)


def test_a_server_that_requires_the_kernels_exits_without_them(tiny):
    with pytest.raises(RuntimeError, match="is set, but the CUDA kernels did not start"):
        server(tiny("t5"), "--require-fast-backend", NO_TRITON="1")


if __name__ == "__main__":
    from heedful_server import cli

    if "NO_TRITON" in os.environ:
        sys.modules["triton"] = None
    elif not REAL:
        from heedful_model.backends.cuda import sizes

        sizes.BUCKETS = (2, 4)
    if not REAL:
        torch.cuda.is_available, selection.Gpu = lambda: True, StandIn
    cli.main()
