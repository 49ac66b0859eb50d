"""The graphed back end on meta tensors, which have a shape and a place but no values."""

from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import torch
import triton
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.backends.compiler import GPUTarget

from heedful_model.backends.batch import BatchBuilder, Queries, Query
from heedful_model.backends.cuda import attention
from heedful_model.backends.cuda.backend import CudaBackend
from heedful_model.backends.cuda.buffers import Buffers
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.weights import Weights
from tests.gpu import StandIn

Kernel = type(attention._attend)  # compiled or interpreted


class Strict(TorchDispatchMode):
    """Refuses host memory. Meta tensors themselves refuse to be read, or to decide a shape."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        require_device(function, args, kwargs)
        return function(*args, **kwargs or {})


class NoConstants(TorchFunctionMode):
    """These upload from the host, which on meta tensors the dispatcher does not show."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            raise RuntimeError(f"{function.__name__} was given values on the host")
        return function(*args, **kwargs or {})


def require_device(name, *arguments):
    for leaf in tree_leaves(arguments):
        if isinstance(leaf, torch.Tensor) and not leaf.is_meta:
            raise RuntimeError(f"{name} was given a tensor on the host")


class Dry(StandIn):
    device = "meta"

    def recorder(self):
        def capture(work):
            with Strict(), NoConstants():
                work()
            return work

        return capture


def dry_backend(folder, precision, adaptable=False):
    """It needs only the folder's config.json."""
    config = Settings.read(folder / "config.json")
    family = family_of(config)
    weights = _Shapes(family.architecture(config), family.names, _OPTIONAL)
    return CudaBackend(
        weights, Dry(), precision, cache_bytes=64 << 30, work_bytes=8 << 30, adaptable=adaptable
    )


@contextmanager
def launches(launch):
    """Hands each launch of a kernel to `launch`, in place of running it."""

    def run(kernel, *args, grid, warmup, **constants):
        require_device(kernel.fn.__name__, args)
        launch(kernel, args, constants)

    with patch.object(Kernel, "run", run):
        yield


def compile_kernels(folder, precision, capability):
    """What Triton would launch on such a card, in every bucket and outside them.

    Call it in a new process that is not interpreting.
    """
    card = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, warp_size=32),
    )
    triton.runtime.driver.set_active(card)
    run, kernels = Kernel.run, {}

    def compile_only(kernel, args, constants):
        binary = run(kernel, *args, grid=None, warmup=True, **constants)
        kernels[binary.hash] = Binary(binary.name, binary.asm["cubin"], binary.metadata.shared)

    backend = dry_backend(folder, precision, adaptable=True)
    long = BatchBuilder().add([0] * 2049, range(2049)).add_source(2049, [0]).build()
    with launches(compile_only):
        backend.prepare()
        list(backend.encode(long))
        with patch.object(Buffers, "download"):
            backend.decode(long, Queries.of([Query(row) for row in range(2049)]))
    return list(kernels.values())


class Binary(NamedTuple):
    name: str
    cubin: bytes
    shared_bytes: int


_OPTIONAL = dict.fromkeys(["lm_head.weight", "final_logits_bias"])


class _Shapes(Weights):
    def _read(self, name, *shape):
        return torch.zeros(()).expand(shape)

    def _own_or_shared(self, name):
        return self._shared
