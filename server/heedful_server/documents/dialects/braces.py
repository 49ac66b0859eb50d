"""Placeholders in braces: Python's, .NET's, Rust's, Java's and ICU's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.dialects.dialect import BOUNDS, Dialect, balanced
from heedful_server.documents.marks import CLOSE, OPEN, SEEN

_UNNAMED = rf"(?<ordered>\{{(?:[:!][^{{}}\s{BOUNDS}]*+)?\}})"
_BALANCED = balanced("{}", f"[^{{}}{BOUNDS}]++")

USUAL = Dialect(rf"{_UNNAMED} | [$\#%@]?{_BALANCED} | (?<stray>[{{}}])")
# A brace is written twice to stand for itself. A model would not know one, so it gets a mark.
DOUBLED = Dialect(
    rf"""\{{\{{ | \}}\}} | {_UNNAMED}
    | \{{(?:[^{{}}{BOUNDS}]|\{{[^{{}}{BOUNDS}]*+\}})++\}} | (?<stray>[{{}}])""",
    escapes=((r"\{", "{{"), (r"\}", "}}")),
)
# In MessageFormat, one apostrophe begins a quotation, in which no placeholder is filled in.
JAVA = Dialect(
    rf"'(?<text>') | '[{{}}][^'{BOUNDS}]*+' | (?<stray>'|\}}|\{{(?!\d))", escapes=(("'", "''"),)
)
# Where the dialect is not known, an apostrophe that could begin a quotation is a typographer's.
MAYBE_JAVA = Dialect("(?!)", escapes=(("'", "’"),))
MAYBE_ICU = Dialect("(?!)", escapes=((f"'(?=['{SEEN}{OPEN}{CLOSE}]|$)", "’"),))
ICU_FORM = Dialect(r"\#")

_CHOICE = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")
_BRACE = re.compile("[{}]")


class Choice(NamedTuple):
    """One of ICU's plurals or selects."""

    place: Span
    forms: list[Span]  # without their braces


def choices(text: str) -> Iterator[Choice]:
    """The outermost ones. None follows one that has no end."""
    at = 0
    while opening := _CHOICE.search(text, at):
        depth, forms, start = 1, list[Span](), 0
        for brace in _BRACE.finditer(text, opening.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 2 and brace[0] == "{":
                start = brace.end()
            elif depth == 1:
                forms.append((start, brace.start()))
            elif depth == 0:
                yield Choice((opening.start(), at := brace.end()), forms)
                break
        else:
            return
