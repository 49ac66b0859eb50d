"""JSON Lines. Only the one value is written again, so all else keeps its spelling."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import click

from heedful._wire.values import invalid
from heedful.cli.lines import Record
from heedful.cli.writing import to_json
from heedful.errors import HeedfulError

_DECODER = json.JSONDecoder(parse_int=float)  # Python refuses an integer of many digits.
_PUNCTUATION = re.compile(r"[ \t]*[{:,][ \t]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class _Member(NamedTuple):
    value: Any
    start: int  # of the value, in the line
    end: int
    colon: str  # with the spaces around it


class JsonLines:
    """A field is a key, or keys with dots between them for one in a nested object.

    Outputs are written as strings, or with `outputs_are_json` as the values that they spell.
    """

    def __init__(
        self, text: str, field: str, output_field: str | None, outputs_are_json: bool = False
    ) -> None:
        self._outputs_are_json = outputs_are_json
        self._text, self._field, self._output_field = text, field, output_field or field
        if field.startswith(f"{output_field}."):
            raise click.ClickException(
                f"--output-field would replace the object that has {field!r}."
            )
        self._escapes = text.isascii() and "\\u" in text  # as json.dumps writes by default
        if not any(isinstance(record.source, str) for record in self):
            for line, error, _ in self:
                if error:
                    hint = "; for a whole JSON file, use --document" * text.lstrip().startswith("[")
                    raise click.ClickException(f"no line can be used. Line {line}: {error}{hint}")

    def has_output_field(self) -> bool:
        for line in io.StringIO(self._text, newline=""):
            if "{" in line and not isinstance(self._source(line), HeedfulError):
                members, key = _holder(line, self._output_field)
                if key in members:
                    return True
        return False

    def __iter__(self) -> Iterator[Record[str]]:
        for number, line in enumerate(io.StringIO(self._text, newline=""), 1):
            yield Record(number, self._source(line), partial(self._filled, line))

    def _source(self, line: str) -> str | HeedfulError | None:
        if not (bare := line.lstrip("\ufeff")).strip():
            return None
        try:
            if not isinstance(_DECODER.decode(bare), dict):
                return invalid("expected a JSON object")
            members, key = _holder(line, self._field)
        except json.JSONDecodeError as error:
            return invalid(f"expected a whole JSON object: {error.msg} at column {error.pos + 1}")
        except RecursionError:
            return invalid("the object is nested too deeply")
        if key not in members:
            return invalid(f"there is no field {key!r}, only {', '.join(map(repr, members))[:300]}")
        if not isinstance(text := members[key].value, str | None):
            return invalid(f"the field {key!r} is not a string")
        return text if text and text.strip() else None

    def _filled(self, line: str, output: str | None) -> str:
        if output is None and (self._source(line) or "{" not in line):  # It failed, or is blank.
            return line
        members, key = _holder(line, self._field)
        source = members[key]
        members, key = _holder(line, self._output_field)
        old = members.get(key)
        if old and (output is None or (output == old.value and not self._outputs_are_json)):
            return line
        if self._outputs_are_json:
            text = "null" if output is None else self._as_value(output)
        else:  # A new field is as empty as its source, so that every line has it.
            text = to_json(source.value if output is None else output, ensure_ascii=self._escapes)
        if old:
            return line[: old.start] + text + line[old.end :]
        end = max(member.end for member in members.values())
        comma = ", " if source.colon.endswith(" ") else ","
        name = to_json(key, ensure_ascii=self._escapes)
        return f"{line[:end]}{comma}{name}{source.colon}{text}{line[end:]}"

    def _as_value(self, output: str) -> str:
        """JSON on one line. Its strings are escaped as the file's are, and its numbers are kept."""
        text = re.sub("[\r\n]", " ", output)
        return _STRING.sub(lambda x: to_json(json.loads(x[0]), ensure_ascii=self._escapes), text)


def _holder(line: str, field: str, start: int | None = None) -> tuple[dict[str, _Member], str]:
    """The members of the innermost object on the field's path, and the field's key in it."""
    members = dict(_members(line, line.index("{") if start is None else start))
    outer, _, inner = field.partition(".")
    parent = members.get(outer)
    if field not in members and parent and isinstance(parent.value, dict) and parent.value:
        return _holder(line, inner, parent.start)
    return members, field


def _members(line: str, at: int) -> Iterator[tuple[str, _Member]]:
    """Of the valid object that starts at `at`."""
    while (opening := _PUNCTUATION.match(line, at)) and line[opening.end()] == '"':
        key, at = _DECODER.raw_decode(line, opening.end())
        colon = _PUNCTUATION.match(line, at)
        assert colon
        value, at = _DECODER.raw_decode(line, colon.end())
        yield key, _Member(value, colon.end(), at, colon[0])
