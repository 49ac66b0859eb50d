"""Groups a document's sentences into parts that are as long as the model was trained to read."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeAlias, TypeVar

from heedful_model.tokenizer.codec import Span

T = TypeVar("T")
Read: TypeAlias = Callable[[Span], T | None]  # None if that stretch is too long

_SCRAP = 1 / 4  # of the part before. Given so little, a model that summarises invents the rest.


def parts(sentences: Sequence[Span], read: Read[T]) -> Iterator[tuple[Span, T] | None]:
    """None marks a place to pause at."""
    first = 0
    while first < len(sentences):
        last = yield from _last_that_fits(sentences, first, read)
        start, end, finish = sentences[first][0], sentences[last][1], sentences[-1][1]
        if 0 < finish - end < _SCRAP * (end - start):  # The last two parts share the text evenly.
            last = min(
                range(first, last + 1), key=lambda i: abs(2 * sentences[i][1] - start - finish)
            )
        source = read(span := (start, sentences[last][1]))
        if source:
            yield span, source
        else:  # One sentence, which fitted only without its line breaks and margins.
            middle = sum(span) // 2
            yield from parts([(start, middle), (middle, span[1])], read)
        first = last + 1


def _last_that_fits(
    sentences: Sequence[Span], first: int, read: Read[T]
) -> Generator[None, None, int]:
    """Doubles its stride until the part is too long, and then halves it."""
    last, stride, is_growing = first, 1, True
    while stride:
        yield None
        trial = last + stride
        if trial < len(sentences) and read((sentences[first][0], sentences[trial][1])):
            last = trial
        else:
            is_growing = False
        stride = 2 * stride if is_growing else stride // 2
    return last
