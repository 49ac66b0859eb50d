"""The C++ kernels and search, from model/csrc. A wrong shape or index raises ValueError."""

import enum
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import AttentionCapture, HeadList
from heedful_model.decoding import searches

_Floats: TypeAlias = NDArray[np.float32]

def supported_isas() -> list[str]:
    """The instruction sets that this CPU can run, fastest first."""

class Precision(enum.Enum):
    int8 = 0
    float32 = 1

class Prefetch(enum.Enum):
    near = 0
    far = 1
    once = 2

class Activation(enum.Enum):
    none = 0
    relu = 1
    gelu = 2
    gelu_tanh = 3
    silu = 4

class Adapter:
    @property
    def number(self) -> int: ...

class Runtime:
    def __init__(self, isa: str, threads: int, precision: Precision, /) -> None: ...
    @property
    def isa(self) -> str: ...
    @property
    def precision(self) -> Precision: ...
    def prefetch(self, how: Prefetch, /) -> None:
        """Whether weights that are read once stay out of the CPU's caches. No result changes."""
    def adapt(self, updates: Sequence[tuple[_Floats, _Floats, int, float] | None], /) -> Adapter:
        """For each site: A, Bᵀ, the first output that they add to, and their scale."""
    def spin(self, rounds: int, /) -> int:
        """Keeps all threads at multiply-adds in registers, and returns how many they did."""

class Matrix:
    def __init__(self, runtime: Runtime, weight: _Floats, bias: _Floats | None) -> None: ...
    @property
    def bits(self) -> int:
        """Of a weight. In float32, those that 16 bits hold exactly are kept in 16."""

class Table:
    def __init__(self, runtime: Runtime, values: _Floats, /) -> None: ...

class Cache:
    def __init__(
        self, runtime: Runtime, layers: int, heads: int, d_k: int, size_in_bytes: int, /
    ) -> None: ...
    @property
    def slots(self) -> int: ...

class Rotation:
    def __init__(self, rates: _Floats, /) -> None: ...

class Heads:
    def __init__(
        self,
        layer: int,
        count: int,
        d_k: int,
        scale: float,
        bias: _Floats | None,
        group: int,
        cap: float,
        window: tuple[int, int] | None,
        merged: bool,
    ) -> None: ...

class Batch:
    def __init__(
        self,
        tokens: NDArray[np.int32],
        slots: NDArray[np.int32],
        adapters: NDArray[np.int64],
        runs: NDArray[np.int64],
        captures: Mapping[int, AttentionCapture],
        masked_heads: Mapping[int, HeadList],
        source_runs: NDArray[np.int64],
        source_captures: Mapping[int, AttentionCapture],
        source_masked_heads: Mapping[int, HeadList],
        /,
    ) -> None: ...

class Registers:
    """Space for a program's values, which others may not overwrite while it pauses."""

class Program:
    """Records calls on numbered values. The input is value 0, and the last is the result."""

    def __init__(self, runtime: Runtime, input_width: int, /) -> None: ...
    def embed(
        self,
        tokens: Table,
        scale: float,
        positions: Table | None,
        fixed_token: int,
        fixed_row: Table | None,
    ) -> int: ...
    def norm(self, x: int, weight: _Floats, bias: _Floats | None, epsilon: float) -> int: ...
    def add(self, x: int, y: int, /) -> int: ...
    def norm_heads(self, x: int, weights: _Floats, epsilon: float, /) -> int: ...
    def rotate(self, x: int, heads: int, rotation: Rotation, /) -> int: ...
    def linear(
        self,
        x: int,
        matrix: Matrix,
        first_site: int,
        sites: int,
        activation: Activation,
        times: int | None,
        plus: int | None,
    ) -> int: ...
    def encoder_attention(self, qkv: int, heads: Heads, /) -> int: ...
    def decoder_attention(self, qkv: int, heads: Heads, cache: Cache, /) -> int: ...
    def cross_attention(self, q: int, heads: Heads, cache: Cache, /) -> int: ...
    def write_kv(self, kv: int, heads: Heads, cache: Cache, /) -> None: ...
    def run(self, batch: Batch, x: _Floats | None = None) -> _Floats: ...
    def update(
        self, batch: Batch, x: _Floats, registers: Registers | None, part: int, parts: int
    ) -> None:
        """Runs one of the parts, which must come in order. The last puts the result in `x`."""
    @property
    def can_pause(self) -> bool:
        """Whether it may run in several parts: it has one encoder attention."""

class Output:
    def __init__(
        self,
        runtime: Runtime,
        weight: _Floats,
        bias: _Floats | None,
        exact: Table | None,
        cap: float,
    ) -> None:
        """`exact` has the same weights, and is needed only in int8."""
    def decode(
        self,
        decoder: Program,
        batch: Batch,
        queries: bytes,
        edits: NDArray[np.int32],
        /,
    ) -> tuple[NDArray[np.int32], _Floats, _Floats]: ...

class GpuTable:
    @overload
    def __init__(self, batch: Batch, tile_rows: int, /) -> None: ...
    @overload
    def __init__(
        self,
        batch: Batch,
        source_tile_rows: int,
        queries: bytes,
        edits: NDArray[np.int32],
        vocab_size: int,
        most_picks: int,
        /,
    ) -> None: ...
    @property
    def queries(self) -> int:
        """With the asks for alternatives."""
    @property
    def size(self) -> int:
        """The least bucket that would hold it."""
    @property
    def out_length(self) -> int: ...
    @property
    def has_captures(self) -> bool: ...
    def length(self, size: int, /) -> int: ...
    def pack(self, packed: NDArray[np.int64], size: int, spare_slot: int) -> None:
        """Fills `length(size)` integers. Rows of padding write their keys to `spare_slot`."""
    def candidates(self, out: _Floats, /) -> tuple[NDArray[np.int32], _Floats, _Floats]: ...
    def left_to_torch(self) -> list[tuple[list[int], int, int, bool]]:
        """For each group: its queries, their place in `lists`, their k, and whether they draw."""

class Searches(searches.Searches):
    """It is no subclass, but has that class's interface, and so do its searches and passes."""

    def __init__(
        self,
        slots: int,
        max_rows: int,
        vocab_size: int,
        end_tokens: Sequence[int],
        overlaps: bool,
        /,
    ) -> None: ...
    def launch(
        self, resting: Collection[int], backlogs: Sequence[tuple[int, int]], pass_rows: float = 0
    ) -> searches.Pass:
        """With `pass_rows`, the fixed cost of a pass in rows, it adds the drafts that pay."""
    def run(
        self,
        output: Output,
        decoder: Program,
        pass_rows: float,
        seconds: float,
        interrupt: bytearray,
    ) -> tuple[searches.News, tuple[list[int], list[float], int, int]]:
        """Launches with drafts, decodes and collects, as `TakesSteps` describes."""
