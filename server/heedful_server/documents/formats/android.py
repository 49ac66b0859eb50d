"""Android's string resources. aapt reads a value as XML first, and then by escapes of its own."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.dialects import printf
from heedful_server.documents.formats import messages, tags, xml_tokens
from heedful_server.documents.formats.xml_tokens import Element, Token
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import CLOSE, GAP, KEPT, OPEN, POINT, decoded, mark_at
from heedful_server.documents.segments import (
    Escape,
    Reading,
    Reread,
    Rewrite,
    Syntax,
    Written,
    malformed,
)
from heedful_server.documents.traced import Traced

_RESOURCE = re.compile(
    r"<string[\s>]|<(?:[\w-]*array|plurals|color|dimen|style|bool|integer|attr|drawable)\s+name\b"
)
_REFERENCE = re.compile(r"\s*+[@?]")  # as in @string/name and ?attr/name
_ESCAPE = re.compile(r'\\(?:u[\da-fA-F]{4}|.)|"', re.DOTALL)
_SPECIAL = re.compile(r"""['"\\]|^[@?]""")
_ERROR = re.compile(r"'|^[@?]|\\u?")  # among what is left once the escapes are taken out
_BLOCKS = "br", "li", "p", "ul", "div"


def is_android(file: str) -> bool:
    """Other kinds of XML have a root of this name too."""
    return xml_tokens.root_name(file) == "resources" and bool(_RESOURCE.search(file))


def read(file: Traced, languages: Languages) -> Reading:
    if file.text.strip() and xml_tokens.root_name(file.text) != "resources":
        raise malformed("Android resources", 1, "the root element is not resources")
    return xml_tokens.checked(file, _read(file, languages))


def _read(file: Traced, languages: Languages) -> Reading:
    tokens = xml_tokens.tokens(file)
    for token in (token for token in tokens if token.kind == "start"):
        if token.local_name != "resources":
            yield from _resource(file, (yield from xml_tokens.element(token, tokens)))
        elif languages.target and "tools:locale" in tags.values(token.text):
            yield tags.set_attribute(token.text, "tools:locale", languages.target)


def _resource(file: Traced, resource: Element) -> Reading:
    """Colours, sizes, styles and the other kinds of resource have no prose."""
    if tags.translates(resource.values) is False:
        return
    kind = resource.values.get("type") if resource.name == "item" else resource.name
    values = resource.elements("item") if kind in ("plurals", "string-array") else []
    values = [resource] if kind == "string" else values
    # Every form of a plural is given the count, even one that does not show it.
    is_counted = kind == "plurals" and printf.is_formatted(file.at(resource.content).text)
    unformatted: list[Span] = []
    for value in values:
        text = file.at(value.content).text
        if _REFERENCE.match(text) or tags.translates(value.values) is False:
            continue
        is_formatted = is_counted or printf.is_formatted(text)
        dialects = (printf.JAVA, printf.STRICT) if is_formatted else ()
        for is_cdata, run in groupby(_inline(value), key=lambda part: isinstance(part, Token)):
            texts = (part.text if isinstance(part, Token) else part for part in run)
            base = xml_tokens.cdata_syntax(file) if is_cdata else xml_tokens.SYNTAX
            syntax = Syntax(partial(_escaped, base.escape), partial(_reread, base.reread), dialects)
            for message in texts if is_cdata else [Traced.join(texts)]:
                yield from messages.segments(_unescaped(message), syntax, is_known=True)
        unformatted += [value.content] * (not is_formatted and text.count("%") < 2)
    if unformatted and "formatted" not in resource.values:
        yield partial(_mark_unformatted, resource, unformatted)


def _inline(element: Element) -> Iterator[Traced | Token]:
    """The texts and marks. A token is CDATA."""
    for child in element.children:
        if isinstance(child, Token):
            yield child if child.kind == "cdata" else child.prose
        elif child.name == "g":  # xliff:g
            yield mark_at(KEPT, child.place)
        else:
            yield mark_at(GAP if child.name in _BLOCKS else OPEN, child.start.place)
            yield from _inline(child)
            yield mark_at(GAP if child.name in _BLOCKS else CLOSE, child.end.place)


def _unescaped(text: Traced) -> Traced:
    """A quotation mark with no backslash is not shown. Between two, white space is as written."""
    first, last = len(text) - len(text.text.lstrip()), len(text.text.rstrip())

    def character(escape: re.Match[str]) -> str:
        if escape[0] == '"':
            return POINT if first < escape.start() and escape.end() < last else GAP
        meaning = _meaning(escape[0])
        return GAP if meaning in "\n\t" else decoded(meaning)

    is_quoted = '"' in _ESCAPE.findall(text.text)
    return (text if is_quoted else text.sub(tags.SPACES, " ")).sub(_ESCAPE, character)


def _meaning(escape: str) -> str:
    if len(escape) > 2:
        return chr(int(escape[2:], 16))
    return {"\\n": "\n", "\\t": "\t", '"': GAP}.get(escape, escape[-1])


def _escaped(for_xml: Escape, text: Traced) -> Traced:
    return for_xml(text.sub(_SPECIAL, lambda x: "\\" + x[0]))


def _reread(as_xml: Callable[[str], Reread], text: str) -> Reread:
    words, structure, errors = as_xml(text)
    quotes = _ESCAPE.findall(words).count('"')
    errors += len(_ERROR.findall(_ESCAPE.sub(lambda x: x[0] if x[0] == "\\u" else " ", words)))
    return Reread(_ESCAPE.sub(lambda x: _meaning(x[0]), words), (structure, quotes), errors)


def _mark_unformatted(resource: Element, values: list[Span], written: Written) -> Iterator[Rewrite]:
    """aapt takes two percent signs for placeholders with no numbers, unless it is told."""
    if any(written.text(value).count("%") > 1 for value in values):
        yield tags.set_attribute(resource.start.text, "formatted", "false")
