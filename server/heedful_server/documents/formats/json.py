"""JSON string tables, flat or nested. Keys stay, and each value that is a string is a message."""

import json
import re

from heedful_server.documents.formats import strings
from heedful_server.documents.segments import (
    MAX_DEPTH,
    Reading,
    Steps,
    decoded,
    line_at,
    malformed,
    too_deep,
)
from heedful_server.documents.traced import Traced

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+("\s*+:|"|\\?\Z)|[\[\]{}]', re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_SPECIAL = re.compile(r'["\\{}]')
_SPELLINGS = {'"': '\\"', "\\": "\\\\", "{": "(", "}": ")"}  # A brace would begin a placeholder.


def read(file: Traced) -> Reading:
    yield from _validate(file.text)
    is_about = [False]  # for each open value: whether it only describes, as @key and $schema do
    key = ""
    for token in _TOKEN.finditer(file.text):
        yield None
        if token[0] in "]}":
            is_about.pop()
        elif token[0].endswith(":"):
            key = token[0]
            continue
        elif token[0] in "[{":
            is_about.append(is_about[-1] or key.startswith(('"@', '"$')))
        elif not (is_about[-1] or key.startswith(('"@', '"$'))):
            value = file[token.start() + 1 : token.end() - 1]
            if not strings.is_setting(value.text):
                message = value.sub(_ESCAPE, lambda x: decoded(json.loads(f'"{x[0]}"')))
                yield from strings.segments(message, _escaped)
        key = ""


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
    return text.sub(_SPECIAL, lambda x: _SPELLINGS[x[0]])
