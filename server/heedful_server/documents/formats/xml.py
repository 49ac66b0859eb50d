"""XML of any vocabulary, whole or in part. An element is inline if its parent has text too."""

from collections.abc import Iterator

from heedful_model.errors import InputError
from heedful_server.documents.formats import html, messages, tags, xml_tokens
from heedful_server.documents.formats.elements import Elements, Role
from heedful_server.documents.formats.language_labels import LanguageLabels
from heedful_server.documents.formats.xml_tokens import Token
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import GAP, KEPT, POINT
from heedful_server.documents.segments import Reading, Rewrite, Segment
from heedful_server.documents.traced import Traced

# The names that XHTML, DITA and DocBook have for these.
_CODE = html.CODE | {"codeph", "command", "computeroutput", "envar", "filename", "function"}
_CODE |= {"cmdname", "constant", "literal", "option", "parameter", "xliff:g"}
_LISTINGS = html.LISTINGS | {"codeblock", "literallayout", "programlisting", "screen", "synopsis"}
_BLOCKS = {"br", "dd", "div", "dl", "dt", "li", "ol", "p", "table", "td", "th", "title", "tr", "ul"}
_BLOCKS |= {"itemizedlist", "listitem", "note", "orderedlist", "para"} | _LISTINGS
_FOOTNOTES = {"fn", "footnote", "indexterm"}
# These hold sources or keys as text, which must stay. By root element: a tool that makes XLIFF.
_CATALOGUES = {"TS": "Qt's lconvert", "tmx": "Okapi's Tikal", "plist": "Xcode"}


def read(file: Traced, languages: Languages) -> Reading:
    if tool := _CATALOGUES.get(root := xml_tokens.root_name(file.text)):
        message = f"the root element is {root}, a format that is not read; make XLIFF with {tool}"
        raise InputError("MALFORMED_DOCUMENT", message)
    return xml_tokens.checked(file, _read(file, LanguageLabels(languages)))


def _read(file: Traced, labels: LanguageLabels) -> Reading:
    mixed = yield from xml_tokens.mixed_elements(file)
    elements, cdata = Elements(file, xml_tokens.SYNTAX), xml_tokens.cdata_syntax(file)
    is_among_text, last = [-1 in mixed], ""
    for token in xml_tokens.tokens(file):
        if token.kind == "start":
            role = _role(token, is_among_text[-1])
            is_root = len(is_among_text) == 1 and role is Role.BLOCK
            yield from _start(elements, labels, token, role, is_root)
            is_among_text.append(token.place[0] in mixed or role is Role.INLINE)
        elif token.kind == "end":
            elements.end(token.name, token.place)
            is_among_text.pop()
        elif token.kind == "text":
            is_value = last == "start" and file.text.startswith("</", file.find(*token.place)[1])
            if is_value and messages.is_setting(token.text.text):
                elements.mark(KEPT, token.place)
            else:
                elements.text(tags.unescaped(token.text))
        elif token.kind == "cdata" and elements.is_prose:
            yield from messages.segments(token.text, cdata)
            elements.mark(GAP, token.place)
        else:
            elements.mark(POINT, token.place)
        last = token.kind
        yield from elements.take()
    yield from elements.end_all()


def _role(token: Token, is_among_text: bool) -> Role:
    if not is_among_text or token.name in _BLOCKS:
        return Role.BLOCK
    return Role.OBJECT if token.name in _FOOTNOTES else Role.INLINE


def _start(
    elements: Elements, labels: LanguageLabels, token: Token, role: Role, is_root: bool
) -> Iterator[Segment | Rewrite]:
    name, tag, values = token.name, token.text, tags.values(token.text)
    is_prose = tags.translates(values)
    if not is_prose and labels.is_foreign(values, is_root=is_root):
        is_prose = False
    if elements.is_prose if is_prose is None else is_prose:
        yield from labels.rewrites(tag, name, values)
        yield from tags.labels(tag, {"alt", "title"})
    is_code = name in _LISTINGS or (name in _CODE and (role is Role.INLINE or name in html.CODE))
    if tag.text.endswith("/>") and role is Role.INLINE:  # A reference or a variable is a word.
        role = Role.OBJECT if name in ("img", "image", "anchor") or not values else Role.WORD
    elements.start(name, token.place, role, False if is_code and not is_prose else is_prose)
