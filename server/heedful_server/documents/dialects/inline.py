"""Markup in a text whose format does not have it, such as a tag or a link in a message."""

from heedful_server.documents.dialects.dialect import BOUNDS, Dialect
from heedful_server.documents.marks import GAP, POINT

_ATTRIBUTES = (
    rf"""(?:\s++[\w:@.-]++(?:=(?:"[^"{BOUNDS}]*+"|'[^'{BOUNDS}]*+'|[^\s<>{BOUNDS}]++))?)*+\s*+"""
)
_NAME = r"(?:[A-Za-z][\w:.-]*+|\d++)"
_ALWAYS_BLOCKS = "br|hr|li|ol|p|td|th|tr|ul|div|h[1-6]|blockquote|nl|para"
_DESTINATION = rf"\((?:[^()\s{BOUNDS}]|\([^()\s{BOUNDS}]*+\))*+(?:\ \"[^\"{BOUNDS}]*+\")?\)"

INSTRUCTIONS = Dialect(r"(?<text>>>\w++<<)")  # Marian's >>fr<<, which the model must read
# A tag with no partner is a word, as <file> is, unless it is plainly HTML.
TAGS = Dialect(
    rf"""(?<gap></?(?i:{_ALWAYS_BLOCKS}){_ATTRIBUTES}/?>)
    | (?<point><(?i:img|input|wbr)\b{_ATTRIBUTES}/?>)
    | <{_NAME}{_ATTRIBUTES}/>
    | <(?<point>(?<closes>/))?(?<name>{_NAME})(?=(?<point>\s++[\w:@.-]++=))?{_ATTRIBUTES}>
    | &(?:[A-Za-z]\w*+|\#\w++); | \\[nrt](?![a-z]) | (?<point>\x1b\[[\d;]*+[A-Za-z])
    | (?<gap>(?<=\s)[|·•](?=\s))"""
)
# A message that is shown as HTML may have these entities inside its words.
TYPOGRAPHY = Dialect(r"(?<entity>&(?:\#821[1267]|\#822[01]|\#8230|[lr][sd]quo|[mn]dash|hellip);)")
# As Sphinx puts it into a catalogue.
RESTRUCTURED_TEXT = Dialect(
    rf"""(?<literal>(?::[\w.-]++)++:`[^`{BOUNDS}]++` | ``[^`{BOUNDS}]++``
    | `[^`{BOUNDS}]++`__? | (?<!\S)\|\w[\w-]*+\|(?!\w) | \[[\w\#*]++\]_)
    | (?<gap>\s?::\s*+\Z)"""
)
_INSIDE = rf"[^\[\]{GAP}]{{0,300}}"
_LINK_END = rf"(?<closes>(?<name>\]))(?:{_DESTINATION}|\[[^\[\]{BOUNDS}]*+\]){POINT}?"
# Those of a link, and those around a whole text. A model reads any others well, as it does ().
_BRACKETS = rf"""!?(?<name>\[)(?={_INSIDE}\][(\[]) | {_LINK_END}
    | (?<![^{GAP}])(?<name>\[)(?={_INSIDE}\](?![^{GAP}]))
    | (?<closes>(?<name>\]))(?![^{GAP}])(?<=(?<![^{GAP}])\[{_INSIDE}\])"""
_EMPHASIS = r"""(?<![\w*])(?<name>\*{1,3}+|_{1,2}+|==|\^\^)(?=[^\s*_=^])
    | (?<=[^\s*_=^])(?<closes>(?<name>\*{1,3}+|_{1,2}+|==|\^\^))(?![\w*=])"""
_WHOLE = rf"\[\[[^\[\]{BOUNDS}]++\]\] | \[[\^!@][^\[\]\s{BOUNDS}]++\]"  # [[page]], [^note], [@cite]
# Markdown's links and emphasis, and BBCode. Every match is a `literal`, since prose has them too.
DELIMITERS = Dialect(
    rf"""(?<literal>{_WHOLE}
    | \[(?<closes>/)?(?<name>[bius]|url|color|size|quote)(?:=[^\]{BOUNDS}]*+)?\]
    | (?<point>{_BRACKETS} | {_EMPHASIS}))"""
)
# In Markdown, a bracket may mean something to an extension, so each stays as it was written.
ALL_BRACKETS = Dialect(
    rf"(?<literal>{_WHOLE} | (?<point>!?(?<name>\[) | {_LINK_END} | (?<closes>(?<name>\]))))"
)
