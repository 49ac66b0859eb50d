"""What HTML and the kinds of XML share: attributes, entities and escaping."""

import html
import re
from collections.abc import Iterator
from functools import partial

from heedful_server.documents.marks import KEPT, MARK, decoded
from heedful_server.documents.segments import Escape, Reading, Reread, Rewrite, Segment, Syntax
from heedful_server.documents.traced import Traced

SPACES = re.compile(r"[ \t\r\n\f]+")
NOT_ASCII = re.compile(rf"(?!{MARK.pattern})[^\x00-\x7f]")

_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")
_ENTITY = re.compile(r"&(?:#\d{1,10}|#[xX][\da-fA-F]{1,10}|[^\W\d][\w.:-]*+(?=;)|[A-Za-z]\w*);?")
_TEXT = re.compile(r"[&<>]|\](?=\])")
# A bar would end a cell, if the tag stands in one of Markdown's tables.
_VALUE = {'"': re.compile('[&<>"|]'), "'": re.compile("[&<>'|]"), "": re.compile("[&<>\"'=`| ]")}
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


def attributes(tag: Traced) -> dict[str, Traced]:
    """The values in a start tag, as they are written."""
    found = list(_ATTRIBUTE.finditer(tag.text, 1))[:0:-1]  # without the tag's own name
    return {x[1].lower(): tag[slice(*x.span(x.lastindex or 0))] for x in found if x.lastindex != 1}


def values(tag: Traced) -> dict[str, str]:
    return {name: value.text for name, value in attributes(tag).items()}


def set_attribute(tag: Traced, name: str, value: str) -> Rewrite:
    """`value` is escaped already. An attribute that the tag lacks goes after its last."""
    found = list(_ATTRIBUTE.finditer(tag.text, 1))
    if own := next((x for x in found[1:] if x[1].lower() == name.lower()), None):
        if own.lastindex in (2, 3) or (own.lastindex == 4 and " " not in value and value):
            return Rewrite(tag.locate(*own.span(own.lastindex)), [value])
        return Rewrite(tag.locate(*own.span()), [f'{own[1]}="{value}"'])
    at = tag.ends[found[-1].end() - 1]
    return Rewrite((at, at), [f' {name}="{value}"'])


def translates(values: dict[str, str]) -> bool | None:
    """Whether an element is to be translated, if its attributes say."""
    if "notranslate" in values.get("class", "").split():
        return False
    for name in ("translate", "its:translate", "translatable"):
        if name in values:
            return values[name].lower() not in ("no", "false")
    return None


def labels(tag: Traced, names: set[str]) -> Iterator[Segment]:
    """The prose in these attributes."""
    for value in (value for name, value in attributes(tag).items() if name in names and value):
        quote = tag.text[tag.find(*value.span)[0] - 1]
        quote = quote if quote in _VALUE else ""
        syntax = Syntax(partial(_escaped, _VALUE[quote]), partial(_reread_value, quote))
        yield Segment(unescaped(value).sub(SPACES, " "), syntax)


def unescaped(text: Traced) -> Traced:
    """An entity that only the file itself defines is kept, and is never expanded."""

    def character(entity: re.Match[str]) -> str:
        if (meaning := html.unescape(entity[0])) == entity[0]:
            return KEPT if meaning.endswith(";") else meaning
        return decoded(meaning)

    return text.sub(_ENTITY, character)


def escaped(text: Traced) -> Traced:
    return _escaped(_TEXT, text)


def is_unicode(declared: re.Match[str] | None) -> bool:
    return not declared or declared[1].lower().startswith("utf")


def in_ascii(reading: Reading) -> Reading:
    """For a file that declares an older encoding. ASCII is the same in all of them."""

    def escaped(escape: Escape, text: Traced) -> Traced:
        return _escaped(NOT_ASCII, escape(text))

    for item in reading:
        if isinstance(item, Segment):
            syntax = item.syntax._replace(escape=partial(escaped, item.syntax.escape))
            item = item._replace(syntax=syntax)
        yield item


def _escaped(special: re.Pattern[str], text: Traced) -> Traced:
    return text.sub(special, lambda x: _NAMED.get(x[0]) or f"&#{ord(x[0])};")


def _reread_value(quote: str, value: str) -> Reread:
    return Reread(html.unescape(value), errors=value.count(quote or " "))
