"""Which back end a process uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch

from heedful_model.backends.base import Backend
from heedful_model.backends.reference import TorchBackend
from heedful_model.errors import LoadError
from heedful_model.weights import Weights

Precision: TypeAlias = Literal["auto", "int8", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Selection:
    build: Callable[[Weights, int], Backend]  # from a model's weights and its cache's bytes
    fallback: str = ""  # why the native back end is not used, though it was wanted


def select_backend(precision: Precision, threads: int, isa: str | None = None) -> Selection:
    """All models that are built from the selection share one pool of `threads` threads."""
    if precision not in ("auto", "int8"):
        return _torch(precision, threads)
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
        raise LoadError(f"int8 needs the native back end, but {reason}")
    if not supported:
        return _torch("float32", threads, fallback=reason)
    if isa and isa not in supported:
        raise LoadError(f"this CPU cannot run {isa}; it can run {', '.join(supported)}")

    torch.set_num_threads(1)  # torch only reads the weights, and its pool would spin beside ours
    runtime = _native.Runtime(isa or supported[0], threads)
    return Selection(lambda weights, cache_bytes: NativeBackend(weights, runtime, cache_bytes))


def _torch(precision: str, threads: int, fallback: str = "") -> Selection:
    torch.set_num_threads(threads)
    return Selection(
        lambda weights, cache_bytes: TorchBackend(weights, "cpu", precision, cache_bytes), fallback
    )
