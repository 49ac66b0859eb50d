"""What the engine asks of a back end."""

import math
import timeit
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from heedful_model.backends.batch import Batch, BatchBuilder, Candidates, Queries, Query, States
from heedful_model.network.builder import Site, Update

# More would slow every stream and gain no throughput. The widest beam search still fits.
CPU_ROWS = 256
CPU_PASS_ROWS = 6  # Reading the weights from memory takes about as long as computing so many rows.


class Adapter(Protocol):
    @property
    def number(self) -> int:
        """Rows can name it by this for as long as it is kept."""


class Passes(Protocol):
    """One network with its key-value cache. Use it from one thread at a time."""

    slots: int  # how many tokens the cache holds
    max_rows: int  # the most hypotheses that are worth running at once
    pass_rows: float  # the fixed cost of a pass, in the rows that would cost as much
    part_rows: float  # of a source, whose encoder attention runs without a pause; or infinity
    overlaps: bool  # whether `decode` returns while the device is still at work
    sites: list[Site]

    def adapt(self, updates: Sequence[Update | None]) -> Adapter:
        """Takes on an adapter's update for each site. Another thread may be running passes."""

    def prepare(self) -> None:
        """Warms up and tunes itself, so that the first request pays for no set-up."""

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        """Caches the sources' keys and values, fills `states`, and may pause for others.

        It pauses after each sublayer, and after each of the `attention_parts`.
        """

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        """Launches the decoder, which caches each row's keys and values and answers the queries.

        The function that it returns waits for the answers, and fills the batch's captures.
        """


class Steps(NamedTuple):
    """The decoder passes of one turn of the engine."""

    rows: list[int]  # of each
    seconds: list[float]
    drafted: int = 0  # the rows, of all of them, that tried a guess at the next token
    accepted: int = 0  # those of them whose guess was right


@runtime_checkable
class TakesSteps(Protocol):
    """A back end that the native search can call without Python.

    A row's answer must be the same to the bit in any batch, since these steps check drafts.
    """

    def take_steps(self, searches: Any, seconds: float, interrupt: bytearray) -> tuple[Any, Steps]:
        """Steps until the searches have news, the time is up, or `interrupt[0]` is set."""


class Backend(Passes, Protocol):
    """The passes, and how they are run."""

    name: str
    device: str
    precision: str
    isa: str  # the instruction set of the native kernels, or empty
    fallback: str  # why a faster back end is not used, though it was wanted; or empty

    def memory_bytes(self) -> int:
        """The GPU memory that this model holds; 0 on a CPU. Any thread may ask."""


class CacheBudget(NamedTuple):
    """The bytes of cache that several models share evenly. None leaves it to the device."""

    total: int | None
    models: int

    def share(self, default_total: int) -> int:
        return (default_total if self.total is None else self.total) // self.models


def attention_parts(tokens: int, part_rows: float) -> int:
    return max(1, math.ceil(tokens / part_rows))


def fixed_cost(rows: tuple[int, int], seconds: tuple[float, float], least: int, most: int) -> float:
    """A pass's fixed cost in rows, from the times of two passes. Noise cannot take it far."""
    row = (seconds[1] - seconds[0]) / (rows[1] - rows[0])
    fixed = seconds[0] / row - rows[0] if row > 0 else most
    return min(max(fixed, least), most)


def warm_up(backend: Passes, steps: int = 1, rows: int = 1) -> float:
    """Runs tokens through every layer of an idle back end. Returns its best step's seconds."""
    for _ in backend.encode(BatchBuilder().add([0], [0]).build()):
        pass
    batch = BatchBuilder()
    for _ in range(rows):  # They are all the same, and so can share a slot.
        batch.add([0], [1])
    step, queries = batch.add_source(rows, [0]).build(), Queries.of([*map(Query, range(rows))])
    return min(timeit.repeat(lambda: backend.decode(step, queries)(), number=1, repeat=steps))
