"""Finds the running text in a document, and undoes its hard wrapping.

Margins, list markers, blank lines and lines with no words belong to no passage.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]*(?:\r\n|.|\Z)", re.DOTALL)
_MARGIN = re.compile(r"(?:[\s\ufeff]|>++(?=\s))*+")  # indentation, and the quoting of e-mail
_MARKER = re.compile(r"(?:[-*+•◦‣▪–]|#{1,6}|\(?(?P<number>\d{1,3})[.)]|\(?[a-z]\))\s+")
_ADDRESS = re.compile(r"\W*+(?:https?://|www\.|[\w.+-]++@\w)")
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


def has_words(text: str) -> bool:
    """Whether there is anything to translate: not just figures, symbols and addresses."""
    words = (match[0] for match in re.finditer(r"\S+", text))
    return any(any(map(str.isalpha, word)) and not _ADDRESS.match(word) for word in words)


def passages(document: str) -> Iterator[Passage]:
    for is_blank, paragraph in groupby(_lines(document), lambda line: not line.text):
        if not is_blank:
            yield from map(_unwrap, _blocks(list(paragraph)))


def _lines(document: str) -> Iterator[_Line]:
    for line in _LINE.finditer(document):
        margin = _MARGIN.match(line[0] + " ")
        assert margin
        yield _Line(line.start() + margin.end(), line[0][margin.end() :].rstrip())


def _blocks(paragraph: list[_Line]) -> Iterator[list[_Line]]:
    """Groups the lines that were wrapped from one."""
    is_wrapped = max(len(line.text) for line in paragraph) <= _WIDEST_WRAP
    is_prose = paragraph[-1].stops  # unlike a signature, an address or a bare list
    markers = [_MARKER.match(line.text) for line in paragraph]
    is_list = sum(map(bool, markers)) > 1

    def continues(last: _Line, line: _Line, marker: re.Match[str] | None, in_item: bool) -> bool:
        was_full = is_wrapped and not _ends_early(last.text, line.text, is_prose)
        if marker:  # it may be no list marker, but a dash or a number that ends a sentence
            is_doubtful = marker[0][0] in "-–" and not is_list
            is_doubtful |= marker["number"] not in (None, "1")
            return is_doubtful and was_full and not (last.stops or in_item)
        if not has_words(line.text):
            return line.stops and not last.stops and any(map(str.isalnum, line.text))
        return was_full or line.text[0].islower()

    block: list[_Line] = []
    opener = ""  # the block's marker
    for line, marker in zip(paragraph, markers, strict=True):
        if block and "#" not in opener and continues(block[-1], line, marker, bool(opener)):
            block.append(line)
            continue
        if block:
            yield block
        opener = marker[0] if marker else ""
        first = _Line(line.start + len(opener), line.text[len(opener) :])
        block = [first] if has_words(first.text) else []
    if block:
        yield block


def _ends_early(line: str, following: str, is_prose: bool) -> bool:
    """Whether a line was ended on purpose, like a heading: the next word had plenty of room."""
    word = following[:20].split()[0]
    room = max(len(following) * 2 // 3, 0 if is_prose else _NARROWEST_WRAP)
    return len(line) + 1 + len(word) < room


def _unwrap(block: list[_Line]) -> Passage:
    parts: list[str] = []
    lines, length = [], 0
    for line in block:
        space = space_between(parts[-1] if parts else "", line.text)
        lines.append((length + len(space), line.start))
        parts += space, line.text
        length += len(space) + len(line.text)
    return Passage("".join(parts), lines)
