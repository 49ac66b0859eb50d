"""The variables and references of shells, Qt, Lisp, i18next, Vue and Laravel."""

from heedful_server.documents.dialects.dialect import BOUNDS, Dialect, balanced

# One message inside another: i18next's $t(key, options) and Vue's @:key.
CALLS = Dialect(
    rf"""\$t{balanced("()", f"[^(){BOUNDS}]++")}
    | (?<!\w)@(?:\.\w++)?:(?:\([^(){BOUNDS}]*+\)|\{{[^{{}}{BOUNDS}]*+\}}|[\w-]++(?:[./][\w-]++)*+)
    | %[A-Z_][A-Z_\d]++% | %[a-z]{{2}}\w++%(?!\w)"""
)
USUAL = Dialect(
    rf"""\$\([^()\s{BOUNDS}]++\) | \$[A-Za-z_]\w*+\$? | \$[0-3](?![.,]?\d|\w|\s[bm]illion)
    | %L?\d++ | (?<![\w:]):[a-z][a-z\d_+-]*+:?(?!\w)"""
)
LISP = Dialect(r"~(?<text>~) | (?<ordered>~[\d,:@\#'v]*+\S)", escapes=(("~", "~~"),))

POSITIONAL = Dialect(r"\$\d(?![.,]?\d)")  # Without a $1 beside it, $5 is a price.
# Such as [count], [FILE] or [site:name], but not [Draft].
IN_BRACKETS = Dialect(r"(?<literal>\[(?![A-Z][a-z]++\])\w[\w:.-]*+\])(?![(\[])")

# Vue, Laravel, Symfony and Polyglot have all the plural forms in one message.
FORMS = Dialect(r"(?<gap>\|++)")
INTERVAL = r"[\[\]]\s*+-?\w++\s*+,\s*+[\w*+]++\s*+[\[\]]"
FORMS_WITH_RANGES = Dialect(rf"(?<gap>(?:^|\|)\s*+(?:\{{[\d,\ ]++\}}|{INTERVAL}))")
