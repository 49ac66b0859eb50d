"""MDX: JavaScript's imports and exports, JSX components, and expressions in braces."""

import re
from collections.abc import Iterator

from heedful_server.documents.dialects.dialect import balanced
from heedful_server.documents.formats.elements import BLOCKS, VOID
from heedful_server.documents.marks import GAP, KEPT, POINT
from heedful_server.documents.traced import Edit

LABELS = {"alt", "caption", "description", "header", "heading", "label", "subtitle", "title"}

_IN_A_LINE, _IN_A_BLOCK = balanced("{}", r"[^{}`\r\n]"), balanced("{}", r"(?!```|~~~)[^{}]")
_COMPONENT = r"[A-Z][a-z\d][\w.]*+"
_PROPERTY = rf""""[^"\r\n]*+"|'[^'\r\n]*+'|{_IN_A_BLOCK}|[^<>"'{{}}`~]"""
_TAG = rf"</?>|</?{_COMPONENT}(?:{_PROPERTY})*+>"
_BLOCK = re.compile(
    rf"^[ \t>]*+(?:(?P<tags>(?:(?:{_TAG})[ \t]*+)++)|(?P<code>{_IN_A_BLOCK})[ \t]*+)\r?$",
    re.MULTILINE,
)
_INLINE = re.compile(rf"(?<![\\])(?P<braces>{_IN_A_LINE})|</?(?=(?P<name>{_COMPONENT})[\s/>])")
# Python-Markdown's and kramdown's attributes, such as {: .wide }, {#id} and { width="3" }.
_ATTRIBUTES = re.compile(r"\{\s*+(?::|[.#][\w-]|[\w-]++=[^=>])")
_MODULE = re.compile(
    r"""(?://.*\n){0,20}+(?:
    import\s++(?:['"{*]|(?:type\s++)?(?:\{|[\w$]++(?:\s*+,\s*+[{*]|\s++from\s*+['"])))
    | export\s++(?:[{*]|default\s++(?:function|async|class|[A-Z({\[]|[\w$]++;?[ \t]*+\r?$)
        |(?:const|let|var|type)\s++(?:[{\[]|[\w$]++\s*+[=:<])|(?:async\s++)?function\b[\s\w$*]*+\(
        |(?:class|interface|enum)\s++[\w$]++\s*+(?:[{<]|extends)))""",
    re.VERBOSE | re.MULTILINE,
)
_BLANK_LINES = re.compile(r"\n(?:[ \t\r]*+\n)++")
_IN_BRACKETS = re.compile(r"[ \t)\]}]")


def blocks(text: str) -> Iterator[Edit]:
    """A component's children are indented at will, so its line becomes an item that holds them."""
    for line in _BLOCK.finditer(text):
        if line["tags"]:
            yield *line.span("tags"), "- ***"
        elif "\n" in line["code"]:
            yield *line.span("code"), GAP


def inlines(text: str) -> Iterator[Edit]:
    for found in _INLINE.finditer(text):
        start, end = found.span()
        if found["name"]:
            if found["name"].lower() in BLOCKS | VOID:  # <Link> is not HTML's <link>.
                yield end, end + 1, f"x-{text[end]}"
        elif found[0].startswith("{..."):
            yield start, end, "x"  # in a tag, where it is then an attribute
        elif _ATTRIBUTES.match(found[0]) or found[0].startswith("{/*"):
            is_attached = text[start - 1 : start] in tuple(")]*_`")
            ends_line = not text[end : end + 20].partition("\n")[0].strip(" \t\r#")
            yield start, end, GAP if ends_line and not is_attached else POINT
        else:
            yield start, end, KEPT


def module_end(text: str, start: int) -> int | None:
    """Where the import or export ends that begins a paragraph here. None for prose."""
    if not _MODULE.match(text, start):
        return None
    depth, at = 0, start
    while blank := _BLANK_LINES.search(text, at):
        depth += sum(text.count(x, at, blank.start()) for x in "([{")
        depth -= sum(text.count(x, at, blank.start()) for x in ")]}")
        if depth <= 0 or not _IN_BRACKETS.match(text, at := blank.end()):
            return blank.start()
    return len(text)
