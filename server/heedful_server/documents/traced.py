"""Text that remembers where each of its characters came from, however it is cut and edited."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from heedful_model.tokenizer.codec import Span

Edit: TypeAlias = tuple[int, int, str]  # a start, an end, and what replaces the text between them


@dataclass(frozen=True, slots=True)
class Traced:
    """`text[i]` stands for `original[starts[i]:ends[i]]`, as `&` may for `&amp;`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @staticmethod
    def of(original: str) -> "Traced":
        return Traced(original, range(len(original)), range(1, len(original) + 1))

    @staticmethod
    def join(parts: Iterable["Traced"]) -> "Traced":
        texts, starts, ends = [], array("i"), array("i")
        for part in parts:
            texts.append(part.text)
            starts.extend(part.starts)
            ends.extend(part.ends)
        return Traced("".join(texts), starts, ends)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, part: slice) -> "Traced":
        return Traced(self.text[part], self.starts[part], self.ends[part])

    @property
    def span(self) -> Span:
        return self.locate(0, len(self))

    def locate(self, start: int, end: int) -> Span:
        """The place in the original of `text[start:end]`."""
        if end > start:
            return self.starts[start], self.ends[end - 1]
        at = self.starts[start] if start < len(self) else self.ends[-1] if self.text else 0
        return at, at

    def find(self, start: int, end: int) -> Span:
        """The place in `text` of `original[start:end]`."""
        first = bisect_right(self.ends, start)
        return first, max(first, bisect_left(self.starts, end)) if end > start else first

    def at(self, place: Span) -> "Traced":
        """What stands for this place in the original."""
        return self[slice(*self.find(*place))]

    def replacing(self, start: int, end: int, text: str) -> "Traced":
        """`text`, as what stands for this part."""
        first, last = self.locate(start, end)
        return Traced(text, [first] * len(text), [last] * len(text))

    def edited(self, edits: Iterable[Edit]) -> "Traced":
        """The edits are in order, and do not overlap."""

        def parts() -> Iterator[Traced]:
            at = 0
            for start, end, text in changes:
                yield self[at:start]
                yield self.replacing(start, end, text)
                at = end
            yield self[at:]

        changes = [edit for edit in edits if edit[2] != self.text[edit[0] : edit[1]]]
        return Traced.join(parts()) if changes else self

    def sub(self, pattern: re.Pattern[str], by: str | Callable[[re.Match[str]], str]) -> "Traced":
        found = pattern.finditer(self.text)
        return self.edited((*x.span(), by if isinstance(by, str) else by(x)) for x in found)
