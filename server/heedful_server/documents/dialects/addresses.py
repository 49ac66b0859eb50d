"""URLs, e-mail addresses, hosts, paths and the names of files."""

from heedful_server.documents.dialects.dialect import Dialect
from heedful_server.documents.marks import UNSEEN

START = r"(?<![\w.+/\\-])"
_PART = rf"[^\s<>\"`“”„«»{UNSEEN}\u3000-\u303f\uff00-\uffef]"
# The rest of an address, without the punctuation of the sentence that it ends.
TAIL = rf"(?:{_PART}*(?:(?![.,;:!?'’()\[\]*]){_PART}|\({_PART}*?\)))"
_NAME = r"[\w.+~@%*$-]"

_URL = rf"(?:[A-Za-z][A-Za-z\d+.-]*+://|(?:mailto|tel|urn|doi|data):|www\.){TAIL}"
_EMAIL = rf"[\w.+%'-]++@[\w-]++(?:\.[\w-]++)*+(?::{TAIL})?"
_WINDOWS_PATH = rf"(?:[A-Za-z]:|\\|\.\.?|\w++)\\(?:{_NAME}++(?:\ [A-Z(]{_PART}*?)*\\)*+{TAIL}?"
_ROOTED_PATH = rf"(?:~|\.\.?)?/[\w.$~{{]{TAIL}?"
_RELATIVE_PATH = rf"""(?:{_NAME}++/)++(?:{_NAME}*\.[A-Za-z]\w*+|(?<=[a-z]/)(?=[\s,.]|$))
    | (?:[a-z_][\w.-]*+/){{2,}}+[\w-]++"""
# A host, a file or a dotted name. One letter before the dot is an abbreviation.
_DOTTED = rf"""(?:[\w*-]{{2,}}+|\*)?(?:\.[A-Za-z_\d][\w-]*+(?=\.\w))*+\.[a-z_][\w-]*+
    (?:\(\)|(?::\d++)?(?:[/?]{TAIL})?)"""
_HOST = rf"\d++(?:\.\d++){{3}}(?::\d++)? | localhost:\d++(?:/{TAIL})?"

ADDRESSES = Dialect(
    rf"""{START}(?<literal>{_URL} | {_EMAIL} | {_WINDOWS_PATH} | {_ROOTED_PATH} | {_RELATIVE_PATH}
    | {_DOTTED} | {_HOST})"""
)
