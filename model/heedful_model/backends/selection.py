"""Which back end a process uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, TypeAlias

import torch

from heedful_model.backends.base import Backend, CacheBudget
from heedful_model.backends.cuda.gpu import Gpu
from heedful_model.backends.cuda.startup import GpuBackend
from heedful_model.backends.reference import TorchBackend
from heedful_model.checkpoint.weights import Weights
from heedful_model.errors import LoadError

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
Precision: TypeAlias = Literal["auto", "int8", "float32", "bfloat16", "float16"]

_CPU_CACHE_BYTES = 2048 << 20


@dataclass(frozen=True)
class Selection:
    build: Callable[[Weights, CacheBudget], Backend]
    torch_threads: int
    fallback: str = ""  # as `Backend.fallback`, where that is known before any model loads
    cpu_precision: str = ""  # empty on a GPU
    exact: "Callable[[], Selection] | None" = None  # if int8 was our choice: float32, to turn to

    def configure_torch(self) -> None:
        """These settings hold for the whole process, so it is for a command to call this."""
        torch.set_num_threads(self.torch_threads)
        torch.set_float32_matmul_precision("highest")  # NVIDIA's images turn TF32 on


def select_backend(
    precision: Precision,
    threads: int,
    isa: str | None = None,
    device: Device = "auto",
    adaptable: bool = False,
) -> Selection:
    """All models that are built from the selection share one pool of `threads` threads.

    If they are `adaptable`, a GPU makes ready for adapters as it loads them.
    """
    cpu_only = "int8" if precision == "int8" else isa
    if device == "cuda" and cpu_only:
        raise LoadError(f"the device is cuda, but {cpu_only} is for CPUs only")
    if device == "cuda" and not torch.cuda.is_available():
        raise LoadError(f"the device is cuda, but {_why_no_gpu()}")
    if device != "cpu" and not cpu_only and torch.cuda.is_available():
        return on_gpu(Gpu(), precision, threads, adaptable)
    if precision in ("auto", "int8", "float32"):
        return _native_or_torch(precision, threads, isa)
    return _torch(precision, threads)


def on_gpu(gpu: Gpu, precision: Precision, threads: int, adaptable: bool = False) -> Selection:
    return Selection(
        partial(GpuBackend, precision=precision, gpu=gpu, adaptable=adaptable), threads
    )


def _why_no_gpu() -> str:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build"
    return "torch finds no GPU; check nvidia-smi, the driver's version and CUDA_VISIBLE_DEVICES"


def _native_or_torch(precision: Precision, threads: int, isa: str | None) -> Selection:
    try:
        from heedful_model import _native
        from heedful_model.backends.native import NativeBackend
    except ImportError as error:
        supported, reason = [], f"the native extension did not load ({error})"
    else:
        supported, reason = (
            _native.supported_isas(),
            "this CPU has neither AVX2 nor NEON's dot product",
        )

    if not supported and (precision == "int8" or isa):
        raise LoadError(f"{isa or precision} needs the native back end, but {reason}")
    if not supported:
        return _torch("float32", threads, fallback=reason)
    if isa and isa not in supported:
        raise LoadError(f"this CPU cannot run {isa}; it can run {', '.join(supported)}")

    arithmetic = _native.Precision["int8" if precision == "auto" else precision]
    runtime = _native.Runtime(isa or supported[0], threads, arithmetic)

    def build(weights: Weights, budget: CacheBudget) -> Backend:
        return NativeBackend(weights, runtime, budget.share(_CPU_CACHE_BYTES))

    exact = cache(partial(_native_or_torch, "float32", threads, isa))
    # Torch only reads the weights, so it gets one thread. Its pool would spin beside ours.
    return Selection(build, 1, "", arithmetic.name, exact if precision == "auto" else None)


def _torch(precision: str, threads: int, fallback: str = "") -> Selection:
    def build(weights: Weights, budget: CacheBudget) -> Backend:
        return TorchBackend(weights, "cpu", precision, budget.share(_CPU_CACHE_BYTES), fallback)

    return Selection(build, threads, fallback, precision)
