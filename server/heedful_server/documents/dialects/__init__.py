"""The small languages that stand inside prose: placeholders, templates, addresses and code.

Few files say which they have, so every text is searched for the `USUAL` ones. A format that knows
better puts its own first, and those also say how an output must be escaped.
"""

from heedful_server.documents.dialects import (
    addresses,
    braces,
    code,
    inline,
    printf,
    templates,
    variables,
)

PLACEHOLDERS = (
    inline.INSTRUCTIONS,
    templates.SCRIPTS,
    templates.TEMPLATES,
    variables.CALLS,
    inline.TAGS,
    braces.USUAL,
    printf.USUAL,
    variables.USUAL,
)
LITERALS = (
    inline.RESTRUCTURED_TEXT,
    code.QUOTED,
    addresses.ADDRESSES,
    code.WORDS,
    inline.DELIMITERS,
)
USUAL = PLACEHOLDERS + LITERALS
