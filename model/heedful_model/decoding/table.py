"""The state of a whole batch, as arrays with a row for each live hypothesis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import QUERY, Ints
from heedful_model.decoding.cache import SlotPool

# What holds for all of a request's rows, from its start to its end. Lengths count the start token.
REQUEST = np.dtype(
    [
        ("owner", np.int64),  # rises with each start, so it orders requests by age; 0 is nobody
        ("source_row", np.int64),  # the row that lists the source's slots
        ("source", np.int32),  # its length
        ("prompt", np.int32),
        ("min_length", np.int32),
        ("max_length", np.int32),
        ("forced_first", np.int32),  # or -1
        ("forced_last", np.int32),
        ("ngram", np.int32),  # no_repeat_ngram_size
        ("beams", np.int32),
        ("varies", np.bool_),  # whether its queries change with each token, or each draw
        ("captures", np.bool_),  # whether its decoder passes give attention weights
        ("runs_ahead", np.bool_),  # whether a step can be built before the last one has ended
    ],
    align=True,
)
_GROWTH = 64  # columns


class HypothesisTable:
    """A request's rows are in ascending order, but need not be neighbours.

    Hypotheses share the slots of their common beginning, so reordering them copies no keys.
    """

    def __init__(self, rows: int, pool: SlotPool) -> None:
        self.pool = pool
        self.version = 0  # changes when a row is taken or freed
        self._free = list(reversed(range(rows)))
        self.request, self.query = np.zeros(rows, REQUEST), np.zeros(rows, QUERY)
        self.owner = self.request["owner"]

        self.ready = np.zeros(rows, np.bool_)  # whether the row can be in the next pass
        self.length = np.zeros(rows, np.int64)  # tokens that are known
        self.cached = np.zeros(rows, np.int64)  # tokens that have a slot
        self.score = np.zeros(rows, np.float32)  # of a beam; -inf for one that only fills its row
        # A beam search ends when its best score / (its length or `horizon`) ** penalty <= bar.
        self.bar, self.horizon, self.length_penalty = np.zeros((3, rows))
        self.maps: NDArray[Any] = np.empty(rows, object)  # tuples of StepMaps

        # [row, position]. A token's log-probability and its random number are at its own position.
        self.tokens = np.zeros((rows, 0), np.int32)
        self.logprobs = np.zeros((rows, 0), np.float32)
        self.uniforms = np.zeros((rows, 0), np.float64)
        self.slots = np.zeros((rows, 0), np.int32)  # as wide as `tokens`, and then the source's

    @property
    def free_rows(self) -> int:
        return len(self._free)

    @property
    def source_column(self) -> int:
        return self.tokens.shape[1]

    def take_rows(self, count: int, max_length: int, source: int) -> Ints:
        self.version += 1
        own, whole = self.source_column, self.slots.shape[1]
        if max_length > own or source > whole - own:
            self.tokens, self.logprobs, self.uniforms = (
                _widened(table, max_length) for table in (self.tokens, self.logprobs, self.uniforms)
            )
            halves = (
                _widened(self.slots[:, :own], max_length),
                _widened(self.slots[:, own:], source),
            )
            self.slots = np.concatenate(halves, axis=1)
        return np.array(sorted(self._free.pop() for _ in range(count)))

    def free(self, rows: Ints, source: int) -> None:
        """Frees all of a request's rows and slots. `source` is its source's length."""
        numbers, first = rows.tolist(), self.source_column
        self.pool.release(self.slots[numbers[0], first : first + source])
        if len(numbers) == 1:
            self.pool.release(self.slots[numbers[0], : self.cached[numbers[0]]])
        else:
            own = [self.slots[row, : self.cached[row]] for row in numbers]
            self.pool.release(_distinct(np.concatenate(own)))
        for row in numbers:
            self.owner[row], self.ready[row], self.maps[row] = 0, False, None
        self._free += numbers
        self.version += 1

    def retire(self, row: int, others: Ints) -> None:
        """Frees the slots that only this row holds. The row itself waits for `free`."""
        own = self.slots[row, : self.cached[row]]
        self.pool.release(own[(own != self.slots[others, : len(own)]).all(axis=0)])
        self.owner[row], self.ready[row], self.cached[row] = 0, False, 0
        self.version += 1

    def follow(self, rows: Ints, parents: Ints) -> None:
        """Makes each row a copy of its parent. Both are [request, beam], and hold row numbers."""
        requests, beams = (rows != parents).nonzero()
        if not len(requests):
            return
        children, sources = rows[requests, beams], parents[requests, beams]
        cached = self.cached[children]
        width = cached.item(cached.argmax())
        lost = self.slots[children, :width]
        for table in (self.tokens, self.logprobs, self.slots):
            table[children, :width] = table[sources, :width]
        self.maps[children] = self.maps[sources]
        # A slot that was overwritten is free, unless another beam has it at the same position.
        gone = np.logical_and.reduce(lost[:, None] != self.slots[rows[requests], :width], axis=1)
        self.pool.release(_distinct(lost[gone & (np.arange(width) < cached[:, None])]))


def _distinct(slots: NDArray[np.int32]) -> NDArray[np.int32]:
    """As np.unique, in a fraction of its time on a few."""
    slots.sort()
    return np.concatenate((slots[:1], slots[1:][slots[1:] != slots[:-1]]))


def _widened(table: NDArray[Any], columns: int) -> NDArray[Any]:
    if (missing := columns - table.shape[1]) <= 0:
        return table
    return np.pad(table, ((0, 0), (0, missing + -missing % _GROWTH)))
