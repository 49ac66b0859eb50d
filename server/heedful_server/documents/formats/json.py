"""JSON string tables, flat or nested. Keys stay, and each value that is a string is a message."""

import json
import re

from heedful_server.documents.formats import messages
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import decoded
from heedful_server.documents.segments import (
    MAX_DEPTH,
    Reading,
    Reread,
    Rewrite,
    Syntax,
    line_at,
    malformed,
    too_deep,
)
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+("\s*+:|"|\\?\Z)|[\[\]{}]', re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_SPECIAL = re.compile(r'["\\]')
_LANGUAGE_KEY = re.compile(r"[@_]*(?:lang|language|locale)(?:_?code)?", re.IGNORECASE)
_LANGUAGE_TAG = re.compile(r"[a-z]{2}|[a-z]{2,3}(?:[-_][A-Z\d]\w+)+")
_MNEMONIC = re.compile(r'["\s]&[A-Za-z]++(?!;)')  # Few tables of strings have them, and many an &.
# Under these keys, one word in lower case names something for the program.
_NAMING_KEY = re.compile(
    r"(?:\w*_)?(?:id|key|type|kind|icon|class|classname|slug|variant|code|format|role|align)",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z][a-z\d_-]*")


def read(file: Traced, languages: Languages) -> Reading:
    yield from _validate(file.text)
    is_about = [False]  # for each open value: whether it only describes, as @key and $schema do
    key, signs = "", "&" * bool(_MNEMONIC.search(file.text))
    for token in _TOKEN.finditer(file.text):
        yield None
        if token[0] in "]}":
            is_about.pop()
        elif token[0].endswith(":"):
            key = token[0][1 : token[0].rindex('"')]
            continue
        elif token[0] in "[{":
            is_about.append(is_about[-1] or key.startswith(("@", "$")))
        else:
            value = file[token.start() + 1 : token.end() - 1]
            if _LANGUAGE_KEY.fullmatch(key) and _LANGUAGE_TAG.fullmatch(value.text):
                # Deeper in the file, it is the language of something else.
                is_own = len(is_about) == 2 and languages.is_outdated(value.text)
                if is_own or (key == "@@locale" and languages.target):
                    joint = "_" if key == "@@locale" or "_" in value.text else "-"
                    yield Rewrite(value.span, [languages.target.replace("-", joint)])
            elif not (is_about[-1] or key.startswith(("@", "$")) or _is_name(key, value.text)):
                message = value.sub(_ESCAPE, lambda x: decoded(json.loads(f'"{x[0]}"')))
                yield from messages.segments(message, Syntax(_escaped, _reread), mnemonics=signs)
        key = ""


def _is_name(key: str, value: str) -> bool:
    return bool(_NAMING_KEY.fullmatch(key) and _NAME.fullmatch(value))


def _validate(text: str) -> Steps[None]:
    depth = 0
    for token in _TOKEN.finditer(text):  # The parser calls itself for each level.
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            raise too_deep(line_at(text, token.start()))
        yield
    try:
        json.loads(text if text.strip() else "0", parse_int=len, parse_float=len)
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise malformed("JSON", line_at(text, error.pos), fault[0].lower() + fault[1:]) from None


def _escaped(text: Traced) -> Traced:
    return text.sub(_SPECIAL, lambda x: "\\" + x[0])


def _reread(text: str) -> Reread:
    try:
        return Reread(json.loads(f'"{text}"'))
    except json.JSONDecodeError:
        return Reread("", errors=1)
