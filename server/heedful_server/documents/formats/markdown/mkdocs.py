"""The blocks of MkDocs, and the fenced ones of Docusaurus and VitePress."""

import re
from collections.abc import Iterator

from heedful_server.documents.marks import KEPT
from heedful_server.documents.traced import Edit, Traced

# To the parser, a line that is no prose becomes a rule. One whose body is indented by four
# becomes a list's item too, since the body is then the item's own and is not taken for code.
RULE, CONTAINER = "***", "-   ***"

_LINE = re.compile(
    r"""^[ \t>]*+(?:
        (?P<container>(?:!!!|\?\?\?\+?)[ \t]*+[\w"][^\r\n]*+|===[!+]*+[ \t]++"[^\r\n]*+)
        | (?P<rule>(?::{3,}+|/{3,}+(?![^\s])|-++8<-++|<<<\ |\*\[[^\]\r\n]++\]:)[^\r\n]*+
            |\[TOC\][ \t]*+\r?$)
        | (?P<definition>:(?=[ \t]))
    )""",
    re.MULTILINE | re.VERBOSE,
)
_TITLE = re.compile(
    r"""(?:!!!|\?\?\?|===)[^"]*+"(.+)"\s*+$
    | :{3,}+\w++(?:\[(.+)\]|[ ]++([^{]+?))(?:\{.*\})?\s*+$
    | :{3,}+[ ]++(?:tip|info|note|warning|danger|details)[ ]++([^{]+?)\s*+$
    | /{3,}+[^|]*+\|\s*+(.+?)\s*+$ | \*\[[^\]]++\]:\s*+(.+?)\s*+$""",
    re.VERBOSE,
)
# MathJax's brackets are also CommonMark's escapes, so it takes a sign of mathematics to tell.
_FORMULA = re.compile(
    r"\\\((?:[^\\`\n]|\\[^()\n])*+\\\)|\\\[(?:[^\\`\n]|\\[^][\n]|\n(?!\s*\n))*+\\\]"
)
_MATHEMATICS = re.compile(r"[=+^_]|\\[A-Za-z]|^\s*\w\s*$")
_LONGEST_TITLE = 300  # characters


def blocks(text: str) -> Iterator[Edit]:
    """These change nothing inside code, where they may occur as well."""
    for line in _LINE.finditer(text):
        kind = line.lastgroup or ""
        yield *line.span(kind), {"container": CONTAINER, "rule": RULE, "definition": "-"}[kind]


def formulas(text: str) -> Iterator[Edit]:
    found = (x for x in _FORMULA.finditer(text) if _MATHEMATICS.search(x[0][2:-2]))
    return ((*formula.span(), KEPT) for formula in found)


def title(line: Traced) -> Traced | None:
    """Of an admonition or a tab, from the line that opens it."""
    found = len(line) < _LONGEST_TITLE and _TITLE.match(line.text)
    return line[slice(*found.span(found.lastindex or 0))] if found else None
