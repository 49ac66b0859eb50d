"""Reads a line that has a source and a target."""

import re

from heedful._wire.values import invalid
from heedful.cli.tables.delimited import value
from heedful.errors import HeedfulError

_SEPARATOR = re.compile(r"(?<!\S)\|\|\|(?!\S)")


def parse_pair(line: str, allow_no_target: bool = False) -> tuple[str, str] | HeedfulError | None:
    sides = _SEPARATOR.split(line)
    if len(sides) == 1:  # Also accept `a|||b`, or the first two columns of tab-separated text.
        sides = line.split("|||") if "|||" in line else [*map(_unquoted, line.split("\t")[:2])]
    if len(sides) == 1 and line.strip():
        return invalid("expected `source ||| target`, or a tab between them, but found neither")
    if len(sides) != 2 and line.strip():
        return invalid(f"expected `source ||| target`, but found {len(sides)} parts")
    if not all(map(str.strip, sides[:1] if allow_no_target else sides)):
        return None
    return sides[0].strip(" \t"), sides[1].strip(" \t")


def _unquoted(cell: str) -> str:
    """As a spreadsheet saves a cell that has quotation marks. Undoubled ones are the text's own."""
    return value(cell) if '""' in cell[1:-1] else cell
