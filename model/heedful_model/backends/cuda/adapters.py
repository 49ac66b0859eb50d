"""Adapters on a GPU. One kernel serves them all, so no graph is captured when one is added.

An adapter's number is the address of its directory, which has a record for each site. A row finds
its factors through that, whatever their rank.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from heedful_model.network.builder import Update

_FIELDS = tl.constexpr(5)  # the rank, the first output, the outputs, and the two addresses
_RANKS, _COLUMNS = tl.constexpr(16), tl.constexpr(256)  # at a time


class CudaAdapter:
    def __init__(self, updates: Sequence[Update | None], like: Tensor) -> None:
        """Its factors take the device and the precision of `like`."""
        self._factors: list[Tensor] = []
        records = [[0] * _FIELDS.value for _ in updates]
        for record, update in zip(records, updates, strict=True):
            if update:
                down, up = update.down.to(like, copy=True), (update.up * update.scale).to(like)
                self._factors += down, up
                record[:] = (
                    len(up),
                    update.first_output,
                    up.shape[1],
                    down.data_ptr(),
                    up.data_ptr(),
                )
        self._directory = torch.tensor(records, device=like.device)
        self.number = self._directory.data_ptr()


def add_updates(y: Tensor, x: Tensor, adapters: Tensor, sites: range) -> None:
    """y += (x downᵀ) up, for each of these sites that the row's adapter changes."""
    grid = len(x), len(sites)
    _add_updates[grid](y, x, adapters, sites.start, x.shape[1], x.stride(0), y.stride(0))


@triton.jit(do_not_specialize=["first_site", "inputs", "x_stride", "y_stride"])
def _add_updates(y, x, adapters, first_site, inputs, x_stride, y_stride):
    row = tl.program_id(0).to(tl.int64)
    directory = tl.load(adapters + row)
    if directory == 0:
        return
    record = directory.to(tl.pointer_type(tl.int64)) + (first_site + tl.program_id(1)) * _FIELDS
    rank, outputs = tl.load(record).to(tl.int32), tl.load(record + 2).to(tl.int32)
    down = tl.load(record + 3).to(tl.pointer_type(x.dtype.element_ty))
    up = tl.load(record + 4).to(tl.pointer_type(x.dtype.element_ty))
    x += row * x_stride
    y += row * y_stride + tl.load(record + 1)

    for first_rank in range(0, rank, _RANKS):
        ranks = first_rank + tl.arange(0, _RANKS)[:, None]
        sums = tl.zeros([_RANKS, _COLUMNS], tl.float32)
        for start in range(0, inputs, _COLUMNS):
            column = start + tl.arange(0, _COLUMNS)[None, :]
            a = tl.load(down + ranks * inputs + column, (ranks < rank) & (column < inputs), 0.0)
            sums += a.to(tl.float32) * tl.load(x + column, column < inputs, 0.0).to(tl.float32)
        narrow = tl.sum(sums, 1)[:, None]
        for start in range(0, outputs, _COLUMNS):
            output = start + tl.arange(0, _COLUMNS)
            present = (ranks < rank) & (output < outputs)[None, :]
            b = tl.load(up + ranks * outputs + output[None, :], present, 0.0).to(tl.float32)
            before = tl.load(y + output, output < outputs, 0.0).to(tl.float32)
            tl.debug_barrier()  # Several threads may read what one of them is to write.
            tl.store(y + output, before + tl.sum(narrow * b, 0), output < outputs)
        tl.debug_barrier()  # The next ranks read what these have written.
