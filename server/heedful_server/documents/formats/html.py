"""HTML, whole or in part. The standard library's parser finds the tags."""

import re
from collections.abc import Generator, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats import tags
from heedful_server.documents.formats.elements import BLOCKS, VOID, Elements, Role
from heedful_server.documents.segments import KEPT, POINT, Reading, Segment, line_at, malformed
from heedful_server.documents.traced import Traced

CODE = {"code", "kbd", "math", "samp", "tt", "var"}
LISTINGS = {"listing", "pre", "script", "style", "textarea", "xmp"}

_CHUNK = 4096  # characters
_OBJECTS = (VOID - BLOCKS) | {"audio", "canvas", "object", "picture", "svg", "video"}
_LABELS = {"alt", "title", "placeholder", "aria-label", "aria-description"}
_DESCRIPTION = re.compile(r"(?:og:|twitter:)?(?:description|title|image:alt)", re.IGNORECASE)
_CHARSET = re.compile(r"""<meta\s[^>]*?charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_UNFINISHED = re.compile(r"<[A-Za-z!?/]")
# The blocks whose end tags may be left out before each of these start tags.
_ENDS = {
    **{name: {"p"} for name in (BLOCKS | LISTINGS) - {"br", "button", "label", "select"}},
    **{name: {"p", "td", "th"} for name in ("td", "th")},
    **{name: {"p", "dd", "dt"} for name in ("dd", "dt")},
    "li": {"p", "li"},
    "option": {"option"},
    "tr": {"p", "td", "th", "tr"},
    "body": {"head"},
}


class _Token(NamedTuple):
    kind: str  # "start", "empty", "end", "text" or "other"
    name: str
    at: int


def read(file: Traced) -> Reading:
    is_unicode = tags.is_unicode(_CHARSET.search(file.text, 0, 2048))
    return _read(file) if is_unicode else tags.in_ascii(_read(file))


def _read(file: Traced) -> Reading:
    elements = Elements(file, tags.escaped)
    rest = yield from read_into(elements, file, (0, len(file)))
    if _UNFINISHED.match(file.text, rest) and not LISTINGS.intersection(elements.names):
        raise malformed("HTML", line_at(file.text, rest), "a tag or a comment has no end")
    elements.text(tags.unescaped(file[rest:]))
    yield from elements.end_all()


def read_into(elements: Elements, file: Traced, span: Span) -> Generator[Segment | None, None, int]:
    """Returns where it stopped, which is early if the end may be part of a tag or an entity."""
    parser = _Parser(file.text, span)
    for token, end in parser.tokens():
        if token.kind == "text" and elements.is_prose:
            elements.text(tags.unescaped(file[token.at : end]))
        elif token.kind == "other":
            elements.mark(KEPT if file.text.startswith("<?", token.at) else POINT, (token.at, end))
        elif token.kind == "end":
            elements.end(token.name, (token.at, end))
        elif token.kind != "text":
            yield from _start(elements, file[token.at : end], token, end)
        yield from elements.take()
    return parser.place()


def _start(elements: Elements, tag: Traced, token: _Token, end: int) -> Iterator[Segment]:
    kind, name, at = token
    while (block := next((x for x in elements.names if x in BLOCKS), "")) in _ENDS.get(name, ()):
        elements.end(block, (at, at))
    values = tags.attributes(tag)
    is_prose = tags.translates(values)
    if elements.is_prose if is_prose is None else is_prose:
        yield from tags.labels(tag, values, _labels(name, {x: y.text for x, y in values.items()}))
    if not is_prose and (name in CODE or name in LISTINGS or name == "svg"):
        is_prose = False
    role = Role.BLOCK if name in BLOCKS or name in LISTINGS else Role.INLINE
    elements.start(name, (at, end), Role.OBJECT if name in _OBJECTS else role, is_prose)
    if name in VOID or kind == "empty":
        elements.end(name, (end, end))


def _labels(name: str, values: dict[str, str]) -> set[str]:
    """The attributes of this element that people read."""
    if name == "input" and values.get("type") in ("button", "reset", "submit"):
        return {*_LABELS, "value"}
    if name == "meta" and _DESCRIPTION.fullmatch(values.get("name") or values.get("property", "")):
        return {"content"}
    return set() if name in ("link", "style") else _LABELS


class _Parser(HTMLParser):
    def __init__(self, text: str, span: Span) -> None:
        super().__init__()
        self._text, (self._line_start, self._end), self._line = text, span, 1
        self._found: list[_Token] = []

    def tokens(self) -> Iterator[tuple[_Token, int]]:
        """Each with its end. It is never closed, since it reads an unfinished tag slowly."""
        at = self._line_start
        while at < self._end:
            # What is unfinished is read again with each chunk, so they grow as it does.
            stop = min(self._end, at + max(_CHUNK, at - self.place()))
            try:
                self.feed(self._text[at:stop])
            except (AssertionError, ValueError):
                line = line_at(self._text, self.place())
                raise malformed("HTML", line, "a declaration or an entity cannot be read") from None
            found, self._found, at = self._found, [], stop
            yield from zip(found, [*(x.at for x in found[1:]), self.place()], strict=False)

    def place(self) -> int:
        line, column = self.getpos()
        while self._line < line:
            self._line_start = self._text.index("\n", self._line_start) + 1
            self._line += 1
        return self._line_start + column

    def _add(self, kind: str, name: str = "") -> None:
        self._found.append(_Token(kind, name, self.place()))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._add("start", tag)

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._add("empty", tag)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]
