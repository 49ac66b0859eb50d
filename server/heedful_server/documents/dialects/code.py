"""Code among the words of a sentence."""

from heedful_server.documents.dialects.addresses import START, TAIL
from heedful_server.documents.dialects.dialect import BOUNDS, Dialect
from heedful_server.review.prose import DATE_PATTERN

_FLAG = rf"--?[A-Za-z][\w-]*+(?:={TAIL})?"
_HANDLE = r"[@\#][^\W\d][\w-]*+(?:[:/][\w.-]*\w)*+"  # a mention, a hashtag, or @string/name
_NAME = r"\w++(?:::\w++)++(?:\(\))? | \w++\(\) | \.?_*+[^\W_]++(?:_++[^\W_]++)++_*+ | __\w+__"
# No word of any language has an operator inside it.
_EXPRESSION = rf"""[\w-]++=(?:"[^"{BOUNDS}]*+"|{TAIL}) | \w++(?:(?:[-=]>|[+^~])\w++[~^]?)++
    | \w++\[(?!\d++\])[\w'"]*+\](?![(\[]) | \+\+[\w+-]+\+\+"""

QUOTED = Dialect(rf"(?<literal>`[^`'{BOUNDS}]++`)")
WORDS = Dialect(
    rf"{START}(?<literal>{_FLAG} | {_HANDLE} | {_NAME} | {_EXPRESSION} | {DATE_PATTERN})"
)
