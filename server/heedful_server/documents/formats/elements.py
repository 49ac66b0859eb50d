"""From nested elements to segments, for HTML, XML and Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats.tags import SPACES
from heedful_server.documents.marks import CLOSE, GAP, KEPT, OPEN, POINT, mark_at
from heedful_server.documents.segments import (
    MAX_DEPTH,
    Rewrite,
    Segment,
    Syntax,
    line_of,
    too_deep,
)
from heedful_server.documents.traced import Traced

_BLOCKS = """address article aside blockquote body button caption center col colgroup datalist dd
    details dialog dir div dl dt fieldset figcaption figure footer form frameset h1 h2 h3 h4 h5 h6
    head header hgroup hr html iframe label legend li main menu nav noscript ol optgroup option p
    section select summary table tbody td template tfoot th thead title tr ul"""
_VOID = "area base br col embed hr img input link meta param source track wbr"
BLOCKS, VOID = frozenset(_BLOCKS.split()), frozenset(_VOID.split())

_IN_A_SENTENCE = re.compile(r"[^\W_]|[,&]")


class Role(Enum):
    BLOCK = auto()  # It begins and ends a segment.
    INLINE = auto()  # It is a pair of marks around words of its parent's segment.
    WORD = auto()  # It is one mark, which a sentence uses as it would a name.
    OBJECT = auto()  # It is one mark between words, with any prose of its own, as an image is.


@dataclass
class _Draft:
    """A segment that is not yet whole."""

    parts: list[Traced] = field(default_factory=list)
    needs: list[Rewrite] = field(default_factory=list)
    follows_link: bool = False


class _Element(NamedTuple):
    name: str
    role: Role
    start: int
    draft: _Draft | None  # None if its text is not prose


class Elements:
    """Give it a file's tags and texts in order. An end tag also ends all that is open inside.

    Each place is one in the request's text.
    """

    def __init__(self, file: Traced, syntax: Syntax) -> None:
        self.syntax = syntax  # of the segments that end from now on
        self._file, self._found = file, list[Segment]()
        self._open = [_Element("", Role.BLOCK, 0, _Draft())]

    @property
    def is_prose(self) -> bool:
        return self._open[-1].draft is not None

    @property
    def names(self) -> Iterator[str]:
        """Of the open elements, from the innermost."""
        return (element.name for element in reversed(self._open))

    def take(self) -> list[Segment | None]:
        """The segments that have ended since it was last called, and then a place to pause at."""
        found, self._found = self._found, []
        return [*found, None]

    def start(self, name: str, place: Span, role: Role, is_prose: bool | None = None) -> None:
        """`is_prose` is inherited unless given."""
        if len(self._open) > MAX_DEPTH:
            raise too_deep(line_of(self._file, place))
        draft = self._open[-1].draft
        is_prose = self.is_prose if is_prose is None else is_prose
        if role is Role.INLINE and draft and is_prose:
            if name == "a" and draft.follows_link:  # as in a menu
                self.mark(GAP, (place[0], place[0]))
            self.mark(OPEN, place)
        else:
            if role is Role.BLOCK:
                self._finish(draft)
            role, draft = Role.WORD if role is Role.INLINE else role, _Draft() if is_prose else None
        self._open.append(_Element(name, role, place[0], draft))

    def end(self, name: str, place: Span) -> None:
        if name not in self.names:
            self.mark(GAP if name in BLOCKS else POINT, place)
            return
        while self._open[-1].name != name:
            self._close((place[0], place[0]))
        self._close(place)

    def end_inline(self, at: int) -> None:
        """Ends the segment, and the elements in it that were left open."""
        while self._open[-1].role is not Role.BLOCK:
            self._close((at, at))
        self._finish(self._open[-1].draft)

    def end_all(self) -> list[Segment | None]:
        while self._open:
            self._close((self._file.span[1],) * 2)
        return self.take()

    def text(self, text: Traced) -> None:
        if draft := self._open[-1].draft:
            draft.parts.append(text.sub(SPACES, " "))
            draft.follows_link = draft.follows_link and not _IN_A_SENTENCE.search(text.text)

    def mark(self, mark: str, place: Span) -> None:
        if draft := self._open[-1].draft:
            draft.parts.append(mark_at(mark, place))

    def need(self, rewrite: Rewrite) -> None:
        if draft := self._open[-1].draft:
            draft.needs.append(rewrite)

    def _close(self, place: Span) -> None:
        name, role, start, draft = self._open[-1]
        if role is Role.INLINE:
            assert draft
            self.mark(CLOSE, place)
            draft.follows_link = draft.follows_link or name == "a"
        else:
            self._finish(draft)
        self._open.pop()
        if role in (Role.WORD, Role.OBJECT):
            self.mark(KEPT if role is Role.WORD else POINT, (start, place[1]))

    def _finish(self, draft: _Draft | None) -> None:
        if draft and draft.parts:
            if any(part.text.strip() for part in draft.parts):
                self._found.append(Segment(Traced.join(draft.parts), self.syntax, draft.needs))
            draft.parts, draft.needs, draft.follows_link = [], [], False
