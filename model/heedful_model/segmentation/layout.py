"""Finds the running text in a document, and undoes its hard wrapping.

Margins, list markers, tabs, blank lines and lines with no words belong to no passage.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]*(?:\r\n|.|\Z)", re.DOTALL)
_MARGIN = re.compile(r"(?:[\s\ufeff]|>++(?=\s))*+")  # indentation, and the quoting of e-mail
_MARKER = re.compile(r"(?:[-*+•◦‣▪–]|#{1,6}|\(?(?P<number>\d{1,3})[.)]|\(?[a-z]\))\s+")
_ADDRESS = re.compile(r"\W*+(?:https?://|www\.|[\w.+-]++@\w)")
_LETTERED = re.compile(r"(?<!\S)(?=\S*?[^\W\d_])\S+")  # a word that may have a letter
_STOP = re.compile(r"[.!?…:;。！？।؟][\W_]{0,3}$")

_ANY_STOP = re.compile(r"[.!?…](?!\w)|[。！？।؟]")
_CELL = re.compile(r"[^\s](?:[^\t]*[^\s])?")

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

    def pieces(self) -> Iterator[tuple[str, int, int]]:
        """For each line: the space that joins it to the last, and its place in the document."""
        space, ends = "", chain((here for here, _ in self.lines[1:]), [len(self.text)])
        for (here, there), end in zip(self.lines, ends, strict=True):
            following = " " * (self.text[end - 1] == " ")
            yield space, there, there + end - here - len(following)
            space = following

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
        marker = _MARKER.match(line.text)
        is_row = "\t" in line.text[marker.end() if marker else 0 :]
        if line.text and not is_row:
            paragraph.append(line)
        elif paragraph:
            yield from _passages(paragraph)
            paragraph = []
        for cell in _CELL.finditer(line.text) if is_row else ():
            yield from _passages([_Line(line.start + cell.start(), cell[0])])
        yield None


def _lines(document: str) -> Iterator[_Line]:
    for line in _LINE.finditer(document):
        margin = _MARGIN.match(line[0] + " ")
        assert margin
        yield _Line(line.start() + margin.end(), line[0][margin.end() :].rstrip())


def _passages(paragraph: list[_Line]) -> Iterator[Passage | None]:
    """Joins the lines that were wrapped from one."""
    width, has_stop, markers = 0, False, []
    for line in paragraph:
        width = max(width, len(line.text))
        markers.append(marker := _MARKER.match(line.text))
        has_stop = has_stop or bool(_ANY_STOP.search(line.text, marker.end() if marker else 0))
        yield None
    is_prose = paragraph[-1].stops  # unlike a signature, an address or a bare list
    is_wrapped = width <= _WIDEST_WRAP
    if not has_stop:  # Nothing shows a sentence, so only the lengths of the lines can.
        is_wrapped = is_wrapped and _are_filled(paragraph, width)
    is_list = len(markers) - markers.count(None) > 1

    def continues(last: _Line, line: _Line, marker: re.Match[str] | None, in_item: bool) -> bool:
        was_full = is_wrapped and not _ends_early(last.text, line.text, is_prose)
        if marker:  # it may be no list marker, but a dash or a number that ends a sentence
            is_doubtful = marker[0][0] in "-–" and not is_list
            is_doubtful |= marker["number"] not in (None, "1")
            return is_doubtful and was_full and not (last.stops or in_item)
        if not has_words(line.text):
            return line.stops and not last.stops and any(map(str.isalnum, line.text))
        is_unfinished = has_stop or in_item or last.text.endswith(",")
        return was_full or (line.text[0].islower() and is_unfinished)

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


def _are_filled(lines: list[_Line], width: int) -> bool:
    """Whether no line had room for the next one's first word, and not all begin with a capital."""
    is_full = (len(a.text) + 1 + len(b.text.split()[0]) >= width for a, b in pairwise(lines))
    return all(is_full) and not all(line.text[0].isupper() for line in lines)


def _ends_early(line: str, following: str, is_prose: bool) -> bool:
    """Whether a line was ended on purpose, like a heading: the next word had plenty of room."""
    word = following[:20].split()[0]
    room = max(len(following) * 2 // 3, 0 if is_prose else _NARROWEST_WRAP)
    return len(line) + 1 + len(word) < room
