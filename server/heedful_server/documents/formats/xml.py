"""XML, whole or in part, checked by expat. An element is inline if its parent has text too."""

import re
import secrets
from collections.abc import Iterator
from functools import partial
from xml.parsers import expat

from heedful_server.documents.formats import html, strings, tags
from heedful_server.documents.formats.elements import Elements, Role
from heedful_server.documents.segments import (
    GAP,
    MAX_DEPTH,
    POINT,
    SEEN,
    Escape,
    Reading,
    Segment,
    Steps,
    line_at,
    malformed,
    too_deep,
)
from heedful_server.documents.traced import Traced

# The names that XHTML, DITA, DocBook and XLIFF have for these.
_CODE = html.CODE | {"codeph", "command", "computeroutput", "envar", "filename", "function"}
_CODE |= {"cmdname", "constant", "literal", "option", "parameter", "xliff:g"}
_LISTINGS = html.LISTINGS | {"codeblock", "literallayout", "programlisting", "screen", "synopsis"}
_BLOCKS = {"br", "dd", "div", "dl", "dt", "li", "ol", "p", "table", "td", "th", "title", "tr", "ul"}
_BLOCKS |= {"itemizedlist", "listitem", "note", "orderedlist", "para"} | _LISTINGS
_FOOTNOTES = {"fn", "footnote", "indexterm"}

_CHUNK = 65536  # characters
_ENCODING = re.compile(r"""<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
_ASIDE, _QUOTED = r"<!--(?>.*?-->)|<\?(?>.*?\?>)", r""""[^"]*+"|'[^']*+'"""
_PROLOG = re.compile(rf"\s*+<\?xml\s|(?:\s|{_ASIDE})*+<!DOCTYPE", re.DOTALL)
_PART = re.compile(  # of a file that is known to be well formed
    rf"""(?P<text>[^<]++) | <!\[CDATA\[(?P<cdata>.*?)\]\]> | {_ASIDE}
    | <!DOCTYPE(?:{_QUOTED}|\[(?:{_ASIDE}|{_QUOTED}|[^\]])*+\]|[^>])*+>
    | <(?P<closes>/)?(?P<name>[^\s/>]++)(?:{_QUOTED}|[^>])*+>""",
    re.DOTALL | re.VERBOSE,
)
_DECLARED, _REFERENCE = re.compile(r"<!ENTITY\s+([^\s%]+)"), re.compile(r"&([^\s&;<]++);")
_ENDS_CDATA = rf"(?<![^\]{SEEN}])>|(?<=\])\]"
_BACKSLASHED, _APOSTROPHES = re.compile(r"\\[n'\"@?]"), re.compile(r"['\"\\]|^[@?]")


def read(file: Traced) -> Reading:
    yield from _validate(file.text)
    mixed = yield from _mixed(file.text)
    is_unicode = tags.is_unicode(_ENCODING.match(file.text))
    reading = _read(file, mixed, is_unicode)
    yield from reading if is_unicode else tags.in_ascii(reading)


def _read(file: Traced, mixed: set[int], is_unicode: bool) -> Reading:
    elements, is_among_text, is_android = Elements(file, tags.escaped), [-1 in mixed], False
    for part in _PART.finditer(file.text):
        (start, end), name = part.span(), part["name"]
        if part["text"]:
            if not (strings.is_setting(part[0]) and _fills_element(file.text, start, end)):
                elements.text(_from_android(tags.unescaped(file[start:end]), is_android))
        elif part["cdata"] and elements.is_prose:
            escape: Escape = partial(_for_cdata, is_unicode)
            text = _from_android(file[slice(*part.span("cdata"))], is_android)
            yield from strings.segments(
                text, partial(_for_android, escape) if is_android else escape
            )
            elements.mark(GAP, (start, end))
        elif not name:
            elements.mark(POINT, (start, end))
        elif part["closes"]:
            elements.end(name, (start, end))
            is_among_text.pop()
        else:
            if len(is_among_text) == 1 and name == "resources":
                is_android, elements.escape = True, partial(_for_android, tags.escaped)
            role = _role(name, is_among_text[-1])
            yield from _start(elements, file[start:end], name, role, (start, end))
            if part[0].endswith("/>"):
                elements.end(name, (end, end))
            else:
                is_among_text.append(start in mixed or role is Role.INLINE)
        yield from elements.take()
    yield from elements.end_all()


def _role(name: str, is_among_text: bool) -> Role:
    if not is_among_text or name in _BLOCKS:
        return Role.BLOCK
    return Role.OBJECT if name in _FOOTNOTES else Role.INLINE


def _start(
    elements: Elements, tag: Traced, name: str, role: Role, span: tuple[int, int]
) -> Iterator[Segment]:
    values = tags.attributes(tag)
    is_prose = tags.translates(values)
    if elements.is_prose if is_prose is None else is_prose:
        yield from tags.labels(tag, values, {"alt", "title"})
    is_code = name in _LISTINGS or (name in _CODE and (role is Role.INLINE or name in html.CODE))
    if tag.text.endswith("/>") and role is Role.INLINE:  # A reference or a variable is a word.
        role = Role.OBJECT if name in ("img", "image", "anchor") or not values else Role.WORD
    elements.start(name, span, role, False if is_code and not is_prose else is_prose)


def _fills_element(text: str, start: int, end: int) -> bool:
    return text.startswith("</", end) and text[text.rfind("<", 0, start) + 1] != "/"


def _for_cdata(is_unicode: bool, text: Traced) -> Traced:
    """It has no escapes, so such a character goes between two sections."""
    special = _ENDS_CDATA if is_unicode else f"{_ENDS_CDATA}|{tags.NOT_ASCII.pattern}"
    return text.sub(re.compile(special), lambda x: f"]]>&#{ord(x[0])};<![CDATA[")


def _from_android(text: Traced, is_android: bool) -> Traced:
    """Its string resources have escapes of their own."""
    return text.sub(_BACKSLASHED, lambda x: x[0][1].replace("n", GAP)) if is_android else text


def _for_android(escape: Escape, text: Traced) -> Traced:
    return escape(text.sub(_APOSTROPHES, lambda x: "\\" + x[0]))


def _mixed(text: str) -> Steps[set[int]]:
    """Where each element starts that has text of its own. The file itself is -1."""
    mixed, opened = set[int](), [-1]
    for part in _PART.finditer(text):
        if part["closes"]:
            opened.pop()
        elif part["name"] and not part[0].endswith("/>"):
            opened.append(part.start())
            if len(opened) > MAX_DEPTH + 1:
                raise too_deep(line_at(text, part.start()))
        elif part["text"] and part[0].strip():
            mixed.add(opened[-1])
        yield
    return mixed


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
