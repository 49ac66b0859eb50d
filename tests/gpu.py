"""A CPU that stands in for a GPU, so that the CUDA back end can run where there is none."""

import os
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from heedful_model.backends.cuda.gpu import Gpu
from heedful_model.backends.selection import on_gpu
from tests.local import Local

REAL = os.environ.get("TRITON_INTERPRET") != "1"

# Only CUDA has this product of halves into float32.
_aten = torch.library.Library("aten", "IMPL")
_aten.impl("mm.dtype_out", lambda a, b, dtype, *, out: out.copy_(a.to(dtype) @ b.to(dtype)), "CPU")


@contextmanager
def interpreted_bfloat16():
    """The interpreter truncates to bfloat16 where a GPU rounds, and multiplies the bare bits."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def widen(x):
        if x.dtype.scalar != tl.bfloat16:
            return x
        return TensorHandle((x.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    def cast_rounding(builder, x, to):
        if to.scalar != tl.bfloat16:
            return cast(builder, widen(x), to)
        bits = torch.tensor(x.data).bfloat16().view(torch.uint16)
        return TensorHandle(bits.numpy(), tl.bfloat16)

    def dot_widened(builder, a, b, *others):
        return dot(builder, widen(a), widen(b), *others)

    with patch.multiple(InterpreterBuilder, cast_impl=cast_rounding, create_dot=dot_widened):
        yield


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it replays the same calls on the same memory, and none of the Python."""

    def __init__(self, work):
        from triton.runtime.interpreter import InterpretedFunction

        super().__init__()
        self._calls, launch = [], InterpretedFunction.run

        def record_launch(*args, **kwargs):
            self._calls.append((partial(launch, *args, **kwargs), None))

        with self, patch.object(InterpretedFunction, "run", record_launch):
            work()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        call = partial(function, *args, **kwargs or {})
        self._calls.append((call, results := call()))
        return results

    def __call__(self):
        for call, results in self._calls:
            for old, new in zip(tree_leaves(results), tree_leaves(call()), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class StandIn(Gpu):
    device = "cpu"

    def __init__(self, free=40 << 20, bfloat16=True):
        self.free, self.bfloat16, self.lost = free, bfloat16, False
        super().__init__()

    def has_bfloat16(self):
        return self.bfloat16

    def free_bytes(self):
        return self.free

    def held_bytes(self):
        return 0

    def tidy(self):
        pass

    def synchronize(self):
        if self.lost:
            raise torch.AcceleratorError("CUDA error: unspecified launch failure\nFor debugging")

    def pinned(self, length, dtype):
        return torch.full((length,), -7, dtype=dtype)  # it may hold anything

    def mark(self):
        return self.synchronize

    def seconds(self, work):
        return 1e-3  # for any size, as if rows cost nothing

    def recorder(self):
        return Tape


def local_on(gpu, source, precision="float32", cache_mib=16, **flags):
    selection = on_gpu(gpu, precision, 1, adaptable="adapters" in flags)
    with patch("heedful_server.engine.loading.select_backend", lambda *_: selection):
        return Local(source, precision, cache_mib=cache_mib, **flags)
