"""Moves a pass's table to the device and its answers back, without waiting for either.

All copies and kernels go through one stream, in order. So the next pass may be launched into the
same buffers at once: its upload comes after this one's download. Only the host's side must not be
reused early, and each copy takes fresh pinned memory for that.
"""

from collections.abc import Callable

import torch

from heedful_model.backends.batch import Candidates
from heedful_model.backends.cuda.gpu import Gpu
from heedful_model.backends.cuda.ops import Rows
from heedful_model.backends.cuda.sizes import Bucket
from heedful_model.backends.cuda.table import Table, split

STATIC_LENGTH = 1 << 22  # of the graphs' table, and of their answers


class Buffers:
    """Where a pass reads its table and writes its answers."""

    def __init__(self, gpu: Gpu, table_length: int, out_length: int) -> None:
        self._gpu = gpu
        self._table = torch.zeros(table_length, dtype=torch.int64, device=gpu.device)
        self._out = torch.empty(max(1, out_length), dtype=torch.float32, device=gpu.device)
        self._rows: dict[Bucket, Rows] = {}

    def holds(self, table: Table, size: int) -> bool:
        return table.length(size) <= len(self._table) and table.out_length <= len(self._out)

    def rows(self, bucket: Bucket) -> Rows:
        if bucket not in self._rows:
            sections = split(self._table, bucket.rows)
            self._rows[bucket] = Rows(*sections, self._out, bucket.is_adapted)
        return self._rows[bucket]

    def upload(self, table: Table, size: int, spare_slot: int) -> None:
        packed = self._gpu.pinned(table.length(size), torch.int64)
        table.pack(packed.numpy(), size, spare_slot)
        self._table[: len(packed)].copy_(packed, non_blocking=True)
        if table.has_captures:
            self._out[: table.out_length].zero_()

    def download(self, table: Table) -> Callable[[], Candidates]:
        """Starts the copy. The function that it returns waits for it."""
        out = self._out[: table.out_length]
        if len(out) > STATIC_LENGTH:  # No later pass uses these, and pinned memory is never freed.
            return lambda: table.unpack(out.cpu().numpy())
        answers = self._gpu.pinned(len(out), torch.float32).copy_(out, non_blocking=True)
        wait = self._gpu.mark()

        def collect() -> Candidates:
            wait()
            return table.unpack(answers.numpy())

        return collect
