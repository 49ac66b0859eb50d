"""Who holds which slot of a back end's key-value cache. A slot is one token, in every layer."""

from array import array
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from heedful_model.errors import InputError

Slots: TypeAlias = "array[int]"


class SlotPool:
    """Reuses freed slots before new ones, so that memory is touched only as load demands."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._freed: list[int] = []
        self._touched = 0

    @property
    def free(self) -> int:
        return self.capacity - self._touched + len(self._freed)

    def take_one(self) -> int:
        if self._freed:
            return self._freed.pop()
        if self._touched == self.capacity:
            raise RuntimeError("a slot was taken from a full cache")
        self._touched += 1
        return self._touched - 1

    def take(self, count: int) -> Slots:
        """In ascending order, which is the kindest to the hardware's prefetcher."""
        return array("i", sorted(self.take_one() for _ in range(count)))

    def release(self, slots: Iterable[int]) -> None:
        self._freed.extend(slots)


class History:
    """The slots of one request's live hypotheses: a tree, since they share their beginnings.

    A slot is counted once for each branch that grows from it, and freed when the last is cut.
    """

    def __init__(self, pool: SlotPool) -> None:
        self._pool = pool
        self._branches: dict[int, int] = {}
        self.rows: list[Slots] = []  # for each hypothesis, its slots in order of position

    def __len__(self) -> int:
        return len(self._branches)

    def add(self, parent: int, shared: int, length: int) -> Slots:
        """Adds a row of `length` slots, whose first `shared` are those of row `parent`."""
        row = self.rows[parent][:shared] if shared else array("i")
        if row:
            self._branches[row[-1]] += 1
        own = self._pool.take(length - shared)
        self._branches |= dict.fromkeys(own, 1)
        self.rows.append(row + own)
        return self.rows[-1]

    def grow(self) -> None:
        """Gives each row a slot for its next token."""
        for row in self.rows:
            row.append(slot := self._pool.take_one())
            self._branches[slot] = 1

    def follow(self, parents: Sequence[int]) -> None:
        """Makes row i a continuation of the present row parents[i]."""
        if len(self.rows) == len(parents) == 1:
            return
        for parent in parents:
            self._branches[self.rows[parent][-1]] += 1
        for row in self.rows:
            for slot in reversed(row):
                self._branches[slot] -= 1
                if self._branches[slot]:
                    break
                del self._branches[slot]
                self._pool.release((slot,))
        self.rows = [self.rows[parent][:] for parent in parents]

    def clear(self) -> None:
        self._pool.release(self._branches)
        self._branches, self.rows = {}, []


def shared_beginnings(sequences: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """For each sequence, the earlier one with which it shares the most tokens, and how many."""

    def common(a: Sequence[int], b: Sequence[int]) -> int:
        return next((i for i, (x, y) in enumerate(zip(a, b, strict=True)) if x != y), len(a))

    return [
        max(
            ((parent, common(sequence, earlier)) for parent, earlier in enumerate(sequences[:i])),
            key=lambda pair: pair[1],
            default=(0, 0),
        )
        for i, sequence in enumerate(sequences)
    ]


def outgrew_cache(capacity: int, needed: int | None = None) -> InputError:
    amount = f"at least {needed}" if needed else "more"
    return InputError(
        "CACHE_TOO_SMALL",
        f"the cache holds {capacity} tokens, and this request alone needs {amount};"
        " shorten it, use fewer beams, or raise the server's --cache-mib",
    )
