"""Reads a line that has a source and a target."""

import re

from heedful._wire.values import invalid
from heedful.errors import HeedfulError

_SEPARATOR = re.compile(r"(?<!\S)\|\|\|(?!\S)")


def parse_pair(line: str, allow_no_target: bool = False) -> tuple[str, str] | HeedfulError | None:
    sides = _SEPARATOR.split(line)
    if len(sides) == 1:  # Also accept `a|||b`, or the first two columns of tab-separated text.
        sides = line.split("|||") if "|||" in line else line.split("\t")[:2]
    if len(sides) != 2 and line.strip():
        return invalid(f"expected `source ||| target`, but found {len(sides)} parts")
    if not all(map(str.strip, sides[:1] if allow_no_target else sides)):
        return None
    return sides[0].strip(" \t"), sides[1].strip(" \t")
