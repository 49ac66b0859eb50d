"""HTML's tags and texts with their places, as the standard library's parser finds them."""

import html
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Literal, NamedTuple

from heedful_model.errors import InputError
from heedful_server.documents.dialects import templates
from heedful_server.documents.formats.elements import VOID
from heedful_server.documents.marks import GAP, Tag, nesting
from heedful_server.documents.segments import Reread, line_at, malformed
from heedful_server.documents.steps import Steps, at_once
from heedful_server.documents.traced import Traced

Kind = Literal["start", "empty", "end", "text", "other"]

_CHUNK = 4096  # characters


class Token(NamedTuple):
    kind: Kind
    name: str
    start: int
    end: int = 0


def without_templates(page: Traced) -> Steps[Traced]:
    """A server fills these in before any browser parses the page."""
    return templates.masked(page, templates.SCRIPTS, templates.TEMPLATES)


def reread(text: str) -> Reread:
    page, words, found = at_once(without_templates(Traced.of(text))), [], []
    parser = Parser(page.text)
    try:
        for kind, name, *span in parser.tokens():
            written = text[slice(*page.locate(*span))]
            words.append(html.unescape(written) if kind == "text" else GAP)
            if kind != "text":
                found.append(
                    Tag(name * (kind != "empty" and name not in VOID), kind == "end", written)
                )
    except InputError:
        return Reread("", errors=len(text))
    rest = text[page.locate(parser.place(), len(page))[0] :] * (parser.place() < len(page))
    return Reread("".join(words) + html.unescape(rest), nesting(found), rest.count("<"))


class Parser(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self._text, self._line_start, self._line = text, 0, 1
        self._found: list[Token] = []

    def tokens(self) -> Iterator[Token]:
        """It is never closed, since it reads an unfinished tag slowly. So it may stop early."""
        at = 0
        while at < len(self._text):
            # What is unfinished is read again with each chunk, so they grow as it does.
            stop = at + max(_CHUNK, at - self.place())
            try:
                self.feed(self._text[at:stop])
            except (AssertionError, ValueError):
                line = line_at(self._text, self.place())
                raise malformed("HTML", line, "a declaration or an entity cannot be read") from None
            found, self._found, at = self._found, [], stop
            ends = [*(token.start for token in found[1:]), self.place()]
            yield from (token._replace(end=end) for token, end in zip(found, ends, strict=False))

    def place(self) -> int:
        line, column = self.getpos()
        while self._line < line:
            self._line_start = self._text.index("\n", self._line_start) + 1
            self._line += 1
        return self._line_start + column

    def _add(self, kind: Kind, name: str = "") -> None:
        self._found.append(Token(kind, name, self.place()))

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
