"""The graphed back end. A pass is one upload, one replay of a CUDA graph, and one download."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, starmap
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from heedful_model.backends.base import CPU_PASS_ROWS, fixed_cost
from heedful_model.backends.batch import Batch, Candidates, Queries, States
from heedful_model.backends.cuda.adapters import CudaAdapter
from heedful_model.backends.cuda.buffers import STATIC_LENGTH, Buffers
from heedful_model.backends.cuda.candidates import Logits, pick, pick_leftover
from heedful_model.backends.cuda.gpu import Gpu, Work
from heedful_model.backends.cuda.ops import CudaOps, Rows
from heedful_model.backends.cuda.sizes import Bucket, choose_sizes
from heedful_model.backends.cuda.table import Table
from heedful_model.backends.dense import allocate_cache
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.builder import Update
from heedful_model.network.transformer import Transformer

_LONG_SOURCE = 1024  # tokens. A longer one runs without a graph, so that it can pause for others.


class CudaBackend:
    """A pass that outgrows the graphs' buffers gets its own, and runs without a graph."""

    part_rows = math.inf
    overlaps = True

    def __init__(
        self,
        weights: Weights,
        gpu: Gpu,
        precision: str,
        cache_bytes: int,
        work_bytes: int,
        adaptable: bool,
    ) -> None:
        """`work_bytes` is the memory for logits and activations.

        If it is `adaptable`, each bucket gets a second graph, for the passes that have adapters.
        """
        architecture = weights.architecture
        self._gpu, self._vocab_size = gpu, architecture.vocab_size
        cache = allocate_cache(architecture.decoder, gpu.device, precision, cache_bytes)
        self.slots = cache.shape[1] - 1  # the last one is for the rows that pad a bucket
        self._sizes = choose_sizes(architecture, cache.itemsize, self.slots, work_bytes)
        self.max_rows, self.pass_rows = self._sizes.max_rows, 0.0  # `prepare` measures the second
        ops = CudaOps(cache)
        self._network = Transformer(ops, weights)
        self.sites, self._cache, self._adaptable = self._network.sites, cache, adaptable
        self._adapters = WeakValueDictionary[int, CudaAdapter]()
        weight, bias = weights.output()
        self._project = ops.output(weight, bias, architecture.logit_cap)
        width = len(ops.share(weight))

        self._static = Buffers(gpu, STATIC_LENGTH, STATIC_LENGTH)
        self._logits = Logits.empty(self._sizes.decoder_buckets[-1], width, gpu.device)
        self._last_answers = torch.zeros(self.max_rows, dtype=torch.float32, device=gpu.device)
        self._encoders: dict[Bucket, Work] = {}
        self._decoders: dict[Bucket, Work] = {}

    def prepare(self) -> None:
        """Compiles the kernels, and captures and times the graphs, on a table of padding."""
        capture, (_, decoders, encoders) = self._gpu.recorder(), self._sizes
        buckets = starmap(Bucket, product({*decoders, *encoders}, {False, self._adaptable}))
        for bucket in sorted(buckets, reverse=True):  # small ones reuse the memory
            rows = self._static.rows(bucket)
            if bucket.rows in encoders:
                self._encoders[bucket] = capture(partial(self._encode_at_once, rows))
            if bucket.rows in decoders:
                self._decoders[bucket] = capture(partial(self._decode_at_once, rows))
        ends = decoders[0], decoders[-1]
        small, large = (self._gpu.seconds(self._decoders[Bucket(x, False)]) for x in ends)
        self.pass_rows = fixed_cost(ends, (small, large), CPU_PASS_ROWS, self.max_rows)

    def adapt(self, updates: Sequence[Update | None]) -> CudaAdapter:
        adapter = CudaAdapter(updates, self._cache)
        self._adapters[adapter.number] = adapter
        return adapter

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        """A graph keeps no states, so a pass that wants them runs without one."""
        table, is_long = Table.for_encoder(batch), batch.runs.spans[:, 0].max() > _LONG_SOURCE
        graphs = {} if is_long or states is not None else self._encoders
        bucket, buffers = self._upload(batch, table, graphs)
        if buffers is self._static:
            self._encoders[bucket]()
        else:
            yield from self._encode(buffers.rows(bucket), states)
        if table.has_captures:
            buffers.download(table)()

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        if ~batch.tokens.min() >= self.max_rows:  # On the device, that would be fatal.
            raise ValueError("a token stands for an answer that is not kept")
        table = Table.for_decoder(batch, queries, self._vocab_size)
        bucket, buffers = self._upload(batch, table, self._decoders)
        rows, count, at_once = buffers.rows(bucket), table.queries, len(self._logits.raw)
        if buffers is self._static:
            self._decoders[bucket]()
            self._answer_leftovers(table, rows, 0)
        else:
            states = self._states(rows)
            for first in range(0, count, at_once):
                self._answer(states, rows, slice(first, min(first + at_once, count)))
                self._answer_leftovers(table, rows, first)
        starts = rows.answer_starts[: min(count, self.max_rows)]
        torch.take(rows.out, starts, out=self._last_answers[: len(starts)])
        return buffers.download(table)

    def _upload(
        self, batch: Batch, table: Table, graphs: Mapping[Bucket, Work]
    ) -> tuple[Bucket, Buffers]:
        is_adapted, least = bool(np.count_nonzero(batch.adapters)), table.size
        if is_adapted and set(batch.adapters.tolist()) - {0, *self._adapters}:
            raise ValueError("a row's adapter is unknown")  # On the device, that would be fatal.
        fitting = (rows for rows, adapted in graphs if rows >= least and adapted == is_adapted)
        size, buffers = min(fitting, default=0), self._static
        if not size or not buffers.holds(table, size):
            size = least + least % 2
            buffers = Buffers(self._gpu, table.length(size), table.out_length)
        buffers.upload(table, size, spare_slot=self.slots)
        return Bucket(size, is_adapted), buffers

    def _encode(self, rows: Rows, states: States | None = None) -> Iterator[None]:
        x = self._network.embed_source(rows)
        for sublayer in self._network.encoder:
            x = sublayer(x, rows)
            yield
        x = self._network.write_kv(x, rows)
        if states is not None:
            torch.from_numpy(states).copy_(x[: len(states)])

    def _encode_at_once(self, rows: Rows) -> None:
        deque(self._encode(rows), maxlen=0)

    def _decode_at_once(self, rows: Rows) -> None:
        self._answer(self._states(rows), rows, slice(len(rows.tokens)))

    def _states(self, rows: Rows) -> Tensor:
        carried = self._last_answers[(~rows.tokens).clamp(min=0)].long()
        tokens = rows.tokens.where(rows.tokens >= 0, carried)
        return self._network.decode(replace(rows, tokens=tokens))

    def _answer(self, states: Tensor, rows: Rows, queries: slice) -> None:
        asked = rows.asked_rows[queries]
        logits = self._logits.first(len(asked))
        self._project(states[asked], logits.raw)
        pick(logits, self._vocab_size, rows.ask_records[queries], rows.lists, rows.out)

    def _answer_leftovers(self, table: Table, rows: Rows, first_query: int) -> None:
        for leftover in table.leftovers(first_query, len(self._logits.raw)):
            pick_leftover(self._logits, self._vocab_size, rows, leftover, first_query)
