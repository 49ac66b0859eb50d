"""C's format strings, and those of the languages that took them up."""

import regex

from heedful_server.documents.dialects.dialect import Dialect

_ARGUMENT = r"(?:\(\w++\)|\d++\$|\[\d++\]|\d++:|<\w++>(?=[-+\d.]*+[a-z]))"  # by name or by number
_SIZE = r"(?:\d++|\*(?:\d++\$)?)"
_REST = rf"{_SIZE}?(?:\.{_SIZE})?(?:<PRI\w+>|(?:hh?|ll?|[LqjzwtTEO])?[a-zA-Z@])"
_NAMED = rf"%{_ARGUMENT}[-+0\#',]*+{_REST} | %\#@\w++@"
# Prose has 50% off, 5%-Hürde and %ish too.
_UNNAMED = rf"(?!(?<=\d)%[-']?\p{{L}}{{2}}|%,\D\p{{L}})%[-+0\#',]*+{_REST}"

USUAL = Dialect(rf"%% | {_NAMED} | (?<ordered>{_UNNAMED})")
# For a text that is known to be formatted, where any percent sign begins a directive.
STRICT = Dialect(
    rf"""%(?<text>%) | {_NAMED} | %\{{\w++\}} | %<\w++>
    | (?<ordered>%[-+\ 0\#',(<I]*+{_REST}) | (?<stray>%)""",
    escapes=(("%", "%%"),),
)
JAVA = Dialect(r"(?<gap>%n)")
GCC = Dialect(r"(?<name>%)(?:<|(?<closes>>)) | %'")  # quotation marks
BOOST = Dialect(r"%\d++% | (?<ordered>%\|[^|]*+\|)")
NUMBERED = Dialect(r"%(?<text>%) | %\d", escapes=(("%", "%%"),))  # Smalltalk's and YCP's

_DIRECTIVE = regex.compile(rf"%% | {_NAMED} | {_UNNAMED}", regex.VERBOSE)


def is_formatted(text: str) -> bool:
    """Whether it has directives, and no percent sign that is not one."""
    return "%" in text and "%" not in _DIRECTIVE.sub("", text)
