"""What HTML and XML share: attributes, entities and escaping."""

import html
import re
from collections.abc import Iterator
from functools import partial

from heedful_server.documents.segments import KEPT, MARK, Escape, Reading, Segment, decoded
from heedful_server.documents.traced import Traced

_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")
_ENTITY = re.compile(r"&(?:#\d{1,10}|#[xX][\da-fA-F]{1,10}|[^\W\d][\w.:-]*+(?=;)|[A-Za-z]\w*);?")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_TEXT = re.compile(r"[&<>]|\](?=\])")
_VALUE = {'"': re.compile('[&<>"]'), "'": re.compile("[&<>']"), "": re.compile("[&<>\"'=` ]")}
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
NOT_ASCII = re.compile(rf"(?!{MARK.pattern})[^\x00-\x7f]")


def attributes(tag: Traced) -> dict[str, Traced]:
    """The values in a start tag, as they are written."""
    found = list(_ATTRIBUTE.finditer(tag.text, 1))[:0:-1]  # without the tag's own name
    return {x[1].lower(): tag[slice(*x.span(x.lastindex or 0))] for x in found if x.lastindex != 1}


def translates(values: dict[str, Traced]) -> bool | None:
    """Whether an element is to be translated, if its attributes say."""
    if "class" in values and "notranslate" in values["class"].text.split():
        return False
    for name in ("translate", "its:translate", "translatable"):
        if name in values:
            return values[name].text.lower() not in ("no", "false")
    return None


def labels(tag: Traced, values: dict[str, Traced], names: set[str]) -> Iterator[Segment]:
    """The prose in these attributes."""
    for value in (value for name, value in values.items() if name in names and value):
        quote = tag.text[tag.find(*value.span)[0] - 1]
        escape = partial(_escaped, _VALUE.get(quote, _VALUE[""]))
        yield Segment(unescaped(value).sub(_SPACES, " "), escape)


def unescaped(text: Traced) -> Traced:
    """An entity that only the file itself defines is kept, and is never expanded."""

    def character(entity: re.Match[str]) -> str:
        if (meaning := html.unescape(entity[0])) == entity[0]:
            return KEPT if meaning.endswith(";") else meaning
        return decoded(meaning)

    return text.sub(_ENTITY, character)


def escaped(text: Traced) -> Traced:
    return _escaped(_TEXT, text)


def _escaped(special: re.Pattern[str], text: Traced) -> Traced:
    return text.sub(special, lambda x: _NAMED.get(x[0]) or f"&#{ord(x[0])};")


def is_unicode(declared: re.Match[str] | None) -> bool:
    return not declared or declared[1].lower().startswith("utf")


def in_ascii(reading: Reading) -> Reading:
    """For a file that declares an older encoding. ASCII is the same in all of them."""

    def escaped(escape: Escape, text: Traced) -> Traced:
        return _escaped(NOT_ASCII, escape(text))

    for item in reading:
        if isinstance(item, Segment) and item.escape:
            item = item._replace(escape=partial(escaped, item.escape))
        yield item
