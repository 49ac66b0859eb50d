"""The graphed back end. A pass is one upload, one replay of a CUDA graph, and one download."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from heedful_model.backends.batch import Batch, Candidates, Query
from heedful_model.backends.cuda.candidates import Logits, pick, pick_many
from heedful_model.backends.cuda.gpu import Gpu
from heedful_model.backends.cuda.ops import CudaOps, Rows
from heedful_model.backends.cuda.table import Table, split
from heedful_model.backends.dense import allocate_cache
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.transformer import Transformer

BUCKETS = (4, 16, 64, 128, 256, 512)  # rows. Up to about 64, a product's cost is its weights.
STATIC_LENGTH = 1 << 22  # of the graphs' table, and of their answers


class Buffers:
    """Where a pass reads its table and writes its answers."""

    def __init__(self, table_length: int, out_length: int, device: str) -> None:
        self._table = torch.zeros(table_length, dtype=torch.int64, device=device)
        self.out = torch.empty(max(1, out_length), dtype=torch.float32, device=device)

    def rows(self, size: int) -> Rows:
        return Rows(*split(self._table, size), self.out)

    def upload(self, table: Table, size: int, spare_slot: int) -> None:
        packed = torch.from_numpy(table.packed(size, spare_slot))
        # CUDA stages memory that is not pinned before the call returns, so nothing need wait.
        self._table[: len(packed)].copy_(packed, non_blocking=True)
        if table.captures:
            self.out[: table.out_length].zero_()

    def pick_wide(self, table: Table, logits: Logits, vocab_size: int) -> None:
        """Answers the queries that the kernel left, such as samples from the whole vocabulary."""
        for k, wide in table.wide.items():
            places = [(query, table.asks[query].start) for query in wide]
            queries, starts = torch.tensor(places, device=self.out.device).T
            spans = starts[:, None] + torch.arange(3 * k, device=self.out.device)
            self.out[spans] = pick_many(logits, vocab_size, queries, k).flatten(1)

    def download(self, table: Table) -> Candidates:
        return table.unpack(self.out[: table.out_length].cpu().numpy())


class CudaBackend:
    """A pass that outgrows the graphs' buffers gets its own, and runs without a graph."""

    def __init__(self, weights: Weights, gpu: Gpu, precision: str, cache_bytes: int) -> None:
        self._gpu, self._vocab_size = gpu, weights.architecture.vocab_size
        cache = allocate_cache(weights.architecture.decoder, gpu.device, precision, cache_bytes)
        self.slots = cache.shape[1] - 1  # the last one is for the rows that pad a bucket
        ops = CudaOps(cache)
        self._network = Transformer(ops, weights)
        weight, bias = weights.output()
        self._project, self._width = ops.output(weight, bias), len(ops.share(weight))

        self._static = Buffers(STATIC_LENGTH, STATIC_LENGTH, gpu.device)
        self._logits = Logits.empty(BUCKETS[-1], self._width, gpu.device)
        self._encoders: dict[int, Callable[[], None]] = {}
        self._decoders: dict[int, Callable[[], None]] = {}

    def prepare(self) -> None:
        """Compiles the kernels and captures the graphs, on a table that is all padding."""
        capture = self._gpu.recorder()
        for size in reversed(BUCKETS):  # smaller graphs reuse the memory of larger ones
            rows = self._static.rows(size)
            self._encoders[size] = capture(partial(self._encode_at_once, rows))
            self._decoders[size] = capture(partial(self._decode, rows, self._logits.first(size)))

    def encode(self, batch: Batch) -> Iterator[None]:
        table = Table.for_encoder(batch)
        size, buffers = self._upload(table)
        if buffers is self._static:
            self._encoders[size]()
        else:
            yield from self._encode(buffers.rows(size))
        if table.captures:
            buffers.download(table)

    def decode(self, batch: Batch, queries: Sequence[Query]) -> Candidates:
        table = Table.for_decoder(batch, queries, self._vocab_size)
        size, buffers = self._upload(table)
        if buffers is self._static:
            logits = self._logits
            self._decoders[size]()
        else:
            logits = Logits.empty(size, self._width, self._gpu.device)
            self._decode(buffers.rows(size), logits)
        buffers.pick_wide(table, logits, self._vocab_size)
        return buffers.download(table)

    def _upload(self, table: Table) -> tuple[int, Buffers]:
        size, buffers = next((size for size in BUCKETS if size >= table.size), 0), self._static
        if not size or max(table.length(size), table.out_length) > STATIC_LENGTH:
            size = table.size + table.size % 2
            buffers = Buffers(table.length(size), table.out_length, self._gpu.device)
        buffers.upload(table, size, spare_slot=self.slots)
        return size, buffers

    def _encode(self, rows: Rows) -> Iterator[None]:
        x = self._network.embed_source(rows)
        for sublayer in self._network.encoder:
            x = sublayer(x, rows)
            yield
        self._network.write_kv(x, rows)

    def _encode_at_once(self, rows: Rows) -> None:
        deque(self._encode(rows), maxlen=0)

    def _decode(self, rows: Rows, logits: Logits) -> None:
        self._project(self._network.decode(rows)[rows.asked_rows], logits.raw)
        pick(logits, self._vocab_size, rows.asks, rows.lists, rows.out)
