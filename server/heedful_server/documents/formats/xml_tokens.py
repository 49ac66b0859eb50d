"""The tags and texts of any kind of XML with their places, once expat has checked it."""

import html
import re
import secrets
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple
from xml.parsers import expat

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats import tags
from heedful_server.documents.marks import GAP, POINT, SEEN, Tag, mark_at, nesting
from heedful_server.documents.segments import (
    MAX_DEPTH,
    Reading,
    Reread,
    Syntax,
    line_at,
    malformed,
    too_deep,
)
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced

_CHUNK = 65536  # characters
_ENCODING = re.compile(r"""<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
_ASIDE, _QUOTED = r"<!--(?>.*?-->)|<\?(?>.*?\?>)", r""""[^"]*+"|'[^']*+'"""
_DOCTYPE = rf"<!DOCTYPE(?:{_QUOTED}|\[(?:{_ASIDE}|{_QUOTED}|[^\]])*+\]|[^>])*+>"
_PROLOG = re.compile(rf"\s*+<\?xml\s|(?:\s|{_ASIDE})*+<!DOCTYPE", re.DOTALL)
_ROOT = re.compile(rf"(?:\s|{_ASIDE}|<!DOCTYPE[^>]*+>)*+<(?:[\w.-]++:)?([\w.-]++)", re.DOTALL)
_TOKEN = re.compile(
    rf"""(?P<text>[^<]++) | <!\[CDATA\[(?P<cdata>.*?)\]\]> | {_ASIDE} | {_DOCTYPE}
    | <(?P<closes>/)?(?P<name>[^\s/<>]++)(?:{_QUOTED}|[^<>])*+> | (?P<stray><)""",
    re.DOTALL | re.VERBOSE,
)
_ERROR = re.compile(r"&(?!#?[\w.:-]++;)|\]\]>")
_DECLARED, _REFERENCE = re.compile(r"<!ENTITY\s+([^\s%]+)"), re.compile(r"&([^\s&;<]++);")
_ENDS_CDATA = rf"(?<![^\]{SEEN}])>|(?<=\])\]"
_BETWEEN_SECTIONS = re.compile(r"\]\]>(&#\d+;)<!\[CDATA\[")


class Token(NamedTuple):
    """An empty element is a start, and then an end of no length."""

    kind: Literal["start", "end", "text", "cdata", "other"]
    name: str
    text: Traced  # as it is written; of CDATA, only what is inside
    place: Span

    @property
    def local_name(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def prose(self) -> Traced:
        """What it adds to a message, if it is no tag. A comment is a mark."""
        if self.kind == "other":
            return mark_at(POINT, self.place)
        return self.text if self.kind == "cdata" else tags.unescaped(self.text)


class Element(NamedTuple):
    start: Token
    children: list["Element | Token"]
    end: Token

    @property
    def name(self) -> str:
        return self.start.local_name

    @property
    def values(self) -> dict[str, str]:
        return tags.values(self.start.text)

    @property
    def place(self) -> Span:
        return self.start.place[0], self.end.place[1]

    @property
    def content(self) -> Span:
        return self.start.place[1], self.end.place[0]

    def elements(self, name: str) -> list["Element"]:
        return [x for x in self.children if isinstance(x, Element) and x.name == name]


def root_name(text: str) -> str:
    """Without its prefix. Empty if the text does not begin with an element."""
    return root[1] if (root := _ROOT.match(text)) else ""


def checked(file: Traced, reading: Reading) -> Reading:
    """Refuses a file that is not well formed before `reading` begins, and heeds its encoding."""
    yield from _validate(file.text)
    yield from reading if _is_unicode(file) else tags.in_ascii(reading)


def tokens(file: Traced) -> Iterator[Token]:
    depth = 0
    for found in _TOKEN.finditer(file.text):
        text, place, name = file[slice(*found.span())], file.locate(*found.span()), found["name"]
        if found["cdata"]:
            yield Token("cdata", "", file[slice(*found.span("cdata"))], place)
        elif not name:
            yield Token("text" if found["text"] else "other", "", text, place)
        elif found["closes"]:
            depth -= 1
            yield Token("end", name, text, place)
        elif depth == MAX_DEPTH:
            raise too_deep(line_at(file.text, found.start()))
        else:
            yield Token("start", name, text, place)
            if found[0].endswith("/>"):
                yield Token("end", name, text[:0], (place[1], place[1]))
            else:
                depth += 1


def mixed_elements(file: Traced) -> Steps[set[int]]:
    """Where each element starts that has text of its own. The file itself is -1."""
    mixed, opened = set[int](), [-1]
    for found in _TOKEN.finditer(file.text):  # Making tokens would take five times as long.
        text, _, closes, name, _ = found.groups()
        if closes:
            opened.pop()
            yield
        elif name and not found[0].endswith("/>"):
            opened.append(file.starts[found.start()])
        elif text and not text.isspace():
            mixed.add(opened[-1])
    return mixed


def element(start: Token, rest: Iterator[Token]) -> Steps[Element]:
    """Takes all of one element from the tokens that follow its start."""
    opened = [(start, list[Element | Token]())]
    while True:
        yield
        if (token := next(rest)).kind == "start":
            opened.append((token, []))
        elif token.kind != "end":
            opened[-1][1].append(token)
        elif len(opened) > 1:
            whole = Element(*opened.pop(), token)
            opened[-1][1].append(whole)
        else:
            return Element(*opened[0], token)


def reread(text: str) -> Reread:
    words, found, errors = [], [], 0
    for token in _TOKEN.finditer(text):
        errors += len(_ERROR.findall(token["text"] or "")) + bool(token["stray"])
        words.append(html.unescape(token["text"]) if token["text"] else GAP)
        if not token["text"]:
            name = "" if token[0].endswith("/>") else token["name"] or ""
            found.append(Tag(name, bool(token["closes"]), token[0]))
    return Reread("".join(words), nesting(found), errors)


SYNTAX = Syntax(tags.escaped, reread)


def cdata_syntax(file: Traced) -> Syntax:
    special = _ENDS_CDATA if _is_unicode(file) else f"{_ENDS_CDATA}|{tags.NOT_ASCII.pattern}"
    return Syntax(partial(_for_cdata, re.compile(special)), _reread_cdata)


def _for_cdata(special: re.Pattern[str], text: Traced) -> Traced:
    """It has no escapes, so such a character goes between two sections."""
    return text.sub(special, lambda x: f"]]>&#{ord(x[0])};<![CDATA[")


def _reread_cdata(text: str) -> Reread:
    errors = _BETWEEN_SECTIONS.sub(" ", text).count("]]>")
    return Reread(_BETWEEN_SECTIONS.sub(lambda x: html.unescape(x[1]), text), errors=errors)


def _is_unicode(file: Traced) -> bool:
    return tags.is_unicode(_ENCODING.match(file.text))


def _validate(text: str) -> Steps[None]:
    # expat is shown no reference to an entity that the file declares, so it can expand none.
    if declared := set(_DECLARED.findall(text)):
        text = _REFERENCE.sub(lambda x: "_" if x[1] in declared else x[0], text)
    if not _PROLOG.match(text):  # A part of a document may have no root.
        root = f"root{secrets.token_hex()}"
        text = f"<{root}>{text}</{root}>"
    parser = expat.ParserCreate()
    try:
        for at in range(0, len(text), _CHUNK):
            parser.Parse(text[at : at + _CHUNK], at + _CHUNK >= len(text))
            yield
    except expat.ExpatError as error:
        raise malformed("XML", error.lineno, expat.errors.messages[error.code]) from None
