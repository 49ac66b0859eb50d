"""Finds the running text in a document, and undoes its hard wrapping.

Margins, list markers, blank lines and lines with no words belong to no passage.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]*(?:\r\n|.|\Z)", re.DOTALL)
_MARGIN = re.compile(r"(?:[\s\ufeff]|>++(?=\s))*+")  # indentation, and the quoting of e-mail
_MARKER = re.compile(r"(?:[-*+•◦‣▪–]|#{1,6}|\(?(?P<number>\d{1,3})[.)]|\(?[a-z]\))\s+")
_ADDRESS = re.compile(r"\W*+(?:https?://|www\.|[\w.+-]++@\w)")
_LETTERED = re.compile(r"(?<!\S)(?=\S*?[^\W\d_])\S+")  # a word that may have a letter
_STOP = re.compile(r"[.!?…:;。！？।؟][\W_]{0,3}$")

_WIDEST_WRAP = 160  # characters; a paragraph with a longer line is not hard-wrapped
_NARROWEST_WRAP = 40


class Passage(NamedTuple):
    """Running text, as one line."""

    text: str
    lines: Sequence[Span]  # where each line starts: in `text`, and in the document

    def locate(self, start: int, end: int) -> Span:
        """The place in the document of `text[start:end]`."""
        first = self._locate(start)
        return first, self._locate(end - 1) + 1 if end > start else first

    def _locate(self, index: int) -> int:
        here, there = self.lines[bisect_right(self.lines, index, key=lambda line: line[0]) - 1]
        return there + index - here


@dataclass(frozen=True)
class _Line:
    start: int
    text: str  # without its margin or the space at its end

    @property
    def stops(self) -> bool:
        return bool(_STOP.search(self.text[-4:]))


class _Block:
    """The lines of one passage."""

    def __init__(self, first: _Line) -> None:
        self.last = first
        self._parts, self._starts, self._length = [first.text], [(0, first.start)], len(first.text)

    def add(self, line: _Line) -> None:
        space = space_between(self.last.text, line.text)
        self._starts.append((self._length + len(space), line.start))
        self._parts += space, line.text
        self.last, self._length = line, self._length + len(space) + len(line.text)

    def passage(self) -> Passage:
        return Passage("".join(self._parts), self._starts)


def has_words(text: str) -> bool:
    """Whether there is anything to translate: not just figures, symbols and addresses."""
    words = (match[0] for match in _LETTERED.finditer(text))
    return any(any(map(str.isalpha, word)) and not _ADDRESS.match(word) for word in words)


def passages(document: str) -> Iterator[Passage]:
    return filter(None, passages_in_steps(document))


def passages_in_steps(document: str) -> Iterator[Passage | None]:
    """Also yields None after each line's work, so that its caller can pause or stop."""
    paragraph: list[_Line] = []
    for line in chain(_lines(document), [_Line(len(document), "")]):
        if line.text:
            paragraph.append(line)
        elif paragraph:
            yield from _passages(paragraph)
            paragraph = []
        yield None


def _lines(document: str) -> Iterator[_Line]:
    for line in _LINE.finditer(document):
        margin = _MARGIN.match(line[0] + " ")
        assert margin
        yield _Line(line.start() + margin.end(), line[0][margin.end() :].rstrip())


def _passages(paragraph: list[_Line]) -> Iterator[Passage | None]:
    """Joins the lines that were wrapped from one."""
    is_prose = paragraph[-1].stops  # unlike a signature, an address or a bare list
    is_wrapped, markers = True, []
    for line in paragraph:
        is_wrapped &= len(line.text) <= _WIDEST_WRAP
        markers.append(_MARKER.match(line.text))
        yield None
    is_list = len(markers) - markers.count(None) > 1

    def continues(last: _Line, line: _Line, marker: re.Match[str] | None, in_item: bool) -> bool:
        was_full = is_wrapped and not _ends_early(last.text, line.text, is_prose)
        if marker:  # it may be no list marker, but a dash or a number that ends a sentence
            is_doubtful = marker[0][0] in "-–" and not is_list
            is_doubtful |= marker["number"] not in (None, "1")
            return is_doubtful and was_full and not (last.stops or in_item)
        if not has_words(line.text):
            return line.stops and not last.stops and any(map(str.isalnum, line.text))
        return was_full or line.text[0].islower()

    block: _Block | None = None
    opener = ""  # the block's marker
    for line, marker in zip(paragraph, markers, strict=True):
        if block and "#" not in opener and continues(block.last, line, marker, bool(opener)):
            block.add(line)
            yield None
            continue
        yield block.passage() if block else None
        opener = marker[0] if marker else ""
        first = _Line(line.start + len(opener), line.text[len(opener) :])
        block = _Block(first) if has_words(first.text) else None
    yield block.passage() if block else None


def _ends_early(line: str, following: str, is_prose: bool) -> bool:
    """Whether a line was ended on purpose, like a heading: the next word had plenty of room."""
    word = following[:20].split()[0]
    room = max(len(following) * 2 // 3, 0 if is_prose else _NARROWEST_WRAP)
    return len(line) + 1 + len(word) < room
