"""Who holds which slot of a back end's key-value cache. A slot is one token, in every layer."""

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heedful_model.errors import InputError


class SlotPool:
    """Reuses freed slots before new ones, so that memory is touched only as load demands."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._freed = array("i")
        self._touched = 0

    @property
    def free(self) -> int:
        return self.capacity - self._touched + len(self._freed)

    def take(self, count: int) -> NDArray[np.int32]:
        if (missing := count - len(self._freed)) > 0:
            if count > self.free:
                raise RuntimeError("a slot was taken from a full cache")
            self._freed.extend(range(self._touched, self._touched + missing))
            self._touched += missing
        kept = len(self._freed) - count
        taken = np.frombuffer(self._freed[kept:], np.int32)
        del self._freed[kept:]
        return taken

    def release(self, slots: NDArray[np.int32]) -> None:
        self._freed.frombytes(slots.tobytes())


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
