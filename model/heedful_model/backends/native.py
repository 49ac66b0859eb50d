"""The CPU back end, in int8 or in float32.

Its layers compute nothing when the network calls them: they record the call in a native program.
The network's Python runs once, at load, and any number of steps is then one call without the GIL.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful_model import _native
from heedful_model._native import Program, Runtime
from heedful_model.backends.base import (
    CPU_PASS_ROWS,
    CPU_ROWS,
    Steps,
    attention_parts,
    fixed_cost,
    warm_up,
)
from heedful_model.backends.batch import Batch, Candidates, Queries, States
from heedful_model.checkpoint.architecture import Activation
from heedful_model.checkpoint.weights import FixedToken, Weights
from heedful_model.network.builder import Update
from heedful_model.network.ops import Heads, Linear, once_per_tensor
from heedful_model.network.transformer import Transformer

_SHORT_SOURCE = 128  # tokens
_DRAFT_ROWS = 8  # of a usual pass with a draft


class Value(NamedTuple):
    """Activations that a program will compute."""

    program: Program
    number: int


class NativeOps:
    """`Ops` that record. The batch is not known yet, so the program stands in for it."""

    def __init__(self, runtime: Runtime, cache: _native.Cache) -> None:
        self._runtime = runtime
        self._cache = cache
        self.table = once_per_tensor(lambda values: _native.Table(runtime, values.numpy()))
        self._rotation = once_per_tensor(lambda rates: _native.Rotation(rates.numpy()))

    def output(self, weight: Tensor, bias: Tensor | None, cap: float = 0) -> _native.Output:
        exact = self.table(weight) if self._runtime.precision is _native.Precision.int8 else None
        return _native.Output(self._runtime, weight.numpy(), _array(bias), exact, cap)

    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, fixed: FixedToken | None
    ) -> Callable[[Program], Value]:
        tokens, places = self.table(table), None if positions is None else self.table(positions)
        token, row = (fixed.id, self.table(fixed.row)) if fixed else (-1, None)
        return lambda program: Value(program, program.embed(tokens, scale, places, token, row))

    def norm(self, weight: Tensor, bias: Tensor | None, epsilon: float) -> Callable[[Value], Value]:
        return lambda x: Value(
            x.program, x.program.norm(x.number, weight.numpy(), _array(bias), epsilon)
        )

    def add(self, x: Value, y: Value) -> Value:
        return Value(x.program, x.program.add(x.number, y.number))

    def linear(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation | None = None,
        sites: range = range(0),
    ) -> Linear[Value, Program]:
        matrix = _native.Matrix(self._runtime, weight.numpy(), _array(bias))
        how = sites.start, len(sites), _native.Activation[activation or "none"]

        def linear(
            x: Value, program: Program, *, times: Value | None = None, plus: Value | None = None
        ) -> Value:
            operands = times.number if times else None, plus.number if plus else None
            return Value(program, program.linear(x.number, matrix, *how, *operands))

        return linear

    def head_norm(self, weights: Tensor, epsilon: float) -> Callable[[Value], Value]:
        return lambda x: Value(x.program, x.program.norm_heads(x.number, weights.numpy(), epsilon))

    def rotation(self, heads: int, rates: Tensor) -> Callable[[Value, Program], Value]:
        rotation = self._rotation(rates)
        return lambda x, program: Value(program, program.rotate(x.number, heads, rotation))

    def encoder_attention(self, heads: Heads) -> Callable[[Value, Program], Value]:
        return lambda qkv, program: Value(
            program, program.encoder_attention(qkv.number, _heads(heads))
        )

    def decoder_attention(self, heads: Heads) -> Callable[[Value, Program], Value]:
        return lambda qkv, program: Value(
            program, program.decoder_attention(qkv.number, _heads(heads), self._cache)
        )

    def write_kv(self, heads: Heads) -> Callable[[Value, Program], None]:
        return lambda kv, program: program.write_kv(kv.number, _heads(heads), self._cache)

    def cross_attention(self, heads: Heads) -> Callable[[Value, Program], Value]:
        return lambda q, program: Value(
            program, program.cross_attention(q.number, _heads(heads), self._cache)
        )


class NativeBackend:
    name = "native"
    device = "cpu"
    fallback = ""
    max_rows = CPU_ROWS
    pass_rows: float = CPU_PASS_ROWS
    part_rows: float = 512  # Their attention takes about as long as the feed-forward sublayer.
    overlaps = False

    def __init__(self, weights: Weights, runtime: Runtime, cache_bytes: int) -> None:
        stack, d_model = weights.architecture.decoder, weights.architecture.encoder.d_model
        kv_heads = stack.heads // stack.group
        cache = _native.Cache(runtime, stack.layers, kv_heads, stack.d_k, cache_bytes)
        self.isa, self.precision, self.slots = runtime.isa, runtime.precision.name, cache.slots
        ops = NativeOps(runtime, cache)
        network = Transformer(ops, weights)
        self.sites = network.sites

        def record(stage: Callable[[Value, Program], object]) -> Program:
            program = Program(runtime, d_model)
            stage(Value(program, 0), program)
            return program

        self._embed_source = network.embed_source(Program(runtime, 0)).program
        self._encoder = [record(sublayer) for sublayer in network.encoder]
        self._write_kv = record(network.write_kv)
        self._encoder_norm = record(lambda x, _: network.encoder_norm(x))
        whole = Program(runtime, 0)
        x = network.embed_source(whole)
        for sublayer in network.encoder:
            x = sublayer(x, whole)
        network.write_kv(x, whole)
        self._whole_encoder = whole
        self._decoder = network.decode(Program(runtime, 0)).program
        self._output = ops.output(*weights.output(), weights.architecture.logit_cap)
        self._runtime, self._measured_pass_rows = runtime, self.pass_rows

    def prepare(self) -> None:
        """The best way to prefetch weights depends on the CPU, so try each.

        What a draft is worth depends on whether the weights fit its cache, so measure that too.
        """

        def seconds(how: _native.Prefetch) -> float:
            self._runtime.prefetch(how)
            return warm_up(self, steps=3) + warm_up(self, steps=2, rows=4)  # greedy, and beams

        self._runtime.prefetch(min(list(_native.Prefetch) * 3, key=seconds))
        trials = [[warm_up(self, 2, rows) for rows in (1, _DRAFT_ROWS)] for _ in range(3)]
        alone, drafting = map(min, zip(*trials, strict=True))
        self._measured_pass_rows = fixed_cost((1, _DRAFT_ROWS), (alone, drafting), 1, 32)

    def memory_bytes(self) -> int:
        return 0

    def adapt(self, updates: Sequence[Update | None]) -> _native.Adapter:
        def in_range(update: Update) -> tuple[NDArray[np.float32], NDArray[np.float32], int, float]:
            """In int8 its factors are kept as float16, so their exponents move into the scale."""
            down, up = update.down.numpy(), update.up.numpy()
            a, b = (math.frexp(abs(x).max())[1] for x in (down, up))
            scale = math.ldexp(update.scale, a + b)
            return np.ldexp(down, -a), np.ldexp(up, -b), update.first_output, scale

        return self._runtime.adapt([x and in_range(x) for x in updates])

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        rows, longest = checked(batch), batch.runs.spans[:, 0].max()
        if longest <= _SHORT_SOURCE and states is None:
            self._whole_encoder.run(rows)  # with no pause, after which the GIL must be won back
            return
        x = self._embed_source.run(rows)
        yield from self._run_sublayers(rows, x, attention_parts(longest, self.part_rows))
        self._write_kv.run(rows, x)
        if states is not None:
            states[:] = self._encoder_norm.run(rows, x)

    def _run_sublayers(
        self, rows: _native.Batch, x: NDArray[np.float32], parts: int
    ) -> Iterator[None]:
        registers = _native.Registers() if parts > 1 else None
        for sublayer in self._encoder:
            count = parts if sublayer.can_pause else 1
            for part in range(count):
                sublayer.update(rows, x, registers, part, count)
                yield

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        found = choose(self._output, self._decoder, batch, queries)
        return lambda: found

    def take_steps(
        self, searches: _native.Searches, seconds: float, interrupt: bytearray
    ) -> tuple[object, Steps]:
        news, steps = searches.run(
            self._output, self._decoder, self._measured_pass_rows, seconds, interrupt
        )
        return news, Steps(*steps)


def choose(output: _native.Output, decoder: Program, batch: Batch, queries: Queries) -> Candidates:
    records = queries.records.tobytes()
    return Candidates(*output.decode(decoder, checked(batch), records, queries.edits))


def checked(batch: Batch) -> _native.Batch:
    return _native.Batch(batch.tokens, batch.slots, batch.adapters, *batch.runs, *batch.source_runs)


def _array(tensor: Tensor | None) -> NDArray[np.float32] | None:
    return None if tensor is None else tensor.numpy()


def _heads(heads: Heads) -> _native.Heads:
    sizes, bias = (heads.layer, heads.count, heads.d_k), _array(heads.bias)
    return _native.Heads(
        *sizes, heads.scale, bias, heads.group, heads.cap, heads.window, heads.merged
    )
