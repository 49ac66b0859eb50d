"""Long work as a generator, which yields wherever it may be paused or dropped."""

from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

from heedful_server.documents.traced import Edit, Traced

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]

_EDITS_A_STEP = 256


def at_once(steps: Steps[T]) -> T:
    """For work that is known to be short."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def edited(text: Traced, edits: Sequence[Edit]) -> Steps[Traced]:
    """As `Traced.edited`, for any number of edits."""
    if len(edits) <= _EDITS_A_STEP:
        return text.edited(edits)
    parts, at = [], 0
    for first in range(0, len(edits), _EDITS_A_STEP):
        some = edits[first : first + _EDITS_A_STEP]
        parts.append(text[at : some[-1][1]].edited((a - at, b - at, x) for a, b, x in some))
        at = some[-1][1]
        yield
    return Traced.join([*parts, text[at:]])
