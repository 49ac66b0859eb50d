"""What the engine asks of a back end."""

import timeit
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar
from weakref import ref

from torch import Tensor

from heedful_model.backends.batch import Batch, Candidates, Query

T = TypeVar("T")


class Passes(Protocol):
    """One network with its key-value cache. Use it from one thread at a time."""

    slots: int  # how many tokens the cache holds

    def prepare(self) -> None:
        """Warms up and tunes itself, so that the first request pays for no set-up."""

    def encode(self, batch: Batch) -> Iterator[None]:
        """Caches the sources' keys and values, and may pause after a sublayer for others."""

    def decode(self, batch: Batch, queries: Sequence[Query]) -> Candidates:
        """Runs the decoder, caching each row's keys and values, and answers the queries."""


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


def warm_up(backend: Passes, steps: int = 1) -> float:
    """Runs a token through every layer of an idle back end. Returns its best step's seconds."""
    source, step = Batch(), Batch()
    source.add([0], [0])
    step.add([0], [1])
    step.add_source(1, [0])
    for _ in backend.encode(source):
        pass
    return min(timeit.repeat(lambda: backend.decode(step, [Query(0)]), number=1, repeat=steps))


def once_per_tensor(convert: Callable[[Tensor], T]) -> Callable[[Tensor], T]:
    """Lets tied layers share one converted table, without keeping the original alive."""
    seen: list[tuple[ref[Tensor], T]] = []

    def shared(tensor: Tensor) -> T:
        for original, converted in seen:
            if original() is tensor:
                return converted
        seen.append((ref(tensor), convert(tensor)))
        return seen[-1][1]

    return shared
