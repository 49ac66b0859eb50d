"""The searches that run on one back end, in plain Python.

csrc/search/ has the same interface, and is used wherever the extension has been built. It is held
to this one's results, and gains its speed in ways that change none of them.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import (
    Batch,
    BatchBuilder,
    Candidates,
    CaptureLayout,
    HeadList,
    Queries,
    Query,
)
from heedful_model.decoding.cache import SlotPool
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.search import Search
from heedful_model.decoding.strategies import Strategy

# The numbers of the searches that have made their first token, of those that have reached their
# allowed length, and of those that are over.
News: TypeAlias = tuple[list[int], list[int], list[int]]


class Pass(NamedTuple):
    """What the back end reads, and the numbers of the searches whose rows those are."""

    builder: BatchBuilder
    asked: list[Query]
    stepping: list[int]
    feeding: list[int]

    @property
    def rows(self) -> int:
        return self.builder.rows

    def batch(self) -> Batch:
        return self.builder.build()

    def queries(self) -> Queries:
        return Queries.of(self.asked)


class Searches:
    def __init__(
        self, slots: int, max_rows: int, vocab_size: int, end_tokens: Collection[int]
    ) -> None:
        self.free_rows = max_rows
        self._pool, self._vocab_size, self._end_tokens = SlotPool(slots), vocab_size, end_tokens
        self._running: dict[int, Search] = {}

    @property
    def free_slots(self) -> int:
        return self._pool.free

    def ready_rows(self) -> int:
        return sum(search.ready_rows() for search in self._running.values())

    def create(
        self,
        source: Sequence[int],
        decoding: Decoding,
        uniforms: NDArray[np.float64] | None,
        own: CaptureLayout | None,
        cross: CaptureLayout | None,
        own_masked: HeadList = (),
        cross_masked: HeadList = (),
        adapter: int = 0,
    ) -> Search:
        """Each step of a sampling search takes the next of `uniforms` for each live hypothesis."""
        strategy = Strategy(decoding, self._vocab_size, self._end_tokens)
        layouts, masked = (own, cross), (own_masked, cross_masked)
        return Search(self._pool, strategy, source, decoding, uniforms, layouts, masked, adapter)

    def start(self, search: Search, number: int) -> None:
        """Starts or resumes it. Numbers must rise with each start."""
        search.take_slots()
        search.number, self._running[number] = number, search
        self.free_rows -= search.width

    def release(self, search: Search) -> None:
        """Takes away its rows and slots, and any answers in flight."""
        search.give_up_slots()
        del self._running[search.number]
        search.number = 0
        self.free_rows += search.width

    def launch(self, resting: Collection[int], backlogs: Sequence[tuple[int, int]]) -> Pass:
        """A step for each search that is ready and not resting, and so much of each backlog."""
        contents = Pass(BatchBuilder(), [], [], [])
        for number, search in self._running.items():
            if search.ready_rows() and number not in resting:
                search.offer_step(contents.builder, contents.asked)
                contents.stepping.append(number)
        for number, most in backlogs:
            if (search := self._running[number]).backlog():
                search.offer_backlog(contents.builder, contents.asked, most)
                contents.feeding.append(number)
        return contents

    def collect(self, contents: Pass, found: Candidates) -> News:
        """Passes must be collected in the order of their launch."""
        begun, at_limit, over = [], [], []
        for number in (*contents.stepping, *contents.feeding):
            if not (search := self._running.get(number)):
                continue
            if number in contents.feeding:
                search.take_backlog(found)
            else:
                if not search.has_generated:
                    begun.append(number)
                search.take_step(found)
                if search.live and search.length >= search.allowed_length:
                    at_limit.append(number)
            if not search.live:
                over.append(number)
        return begun, at_limit, over
