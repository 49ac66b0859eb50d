"""Reads the CSV or TSV file of --glossary."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import click

from heedful.cli import reading
from heedful.cli.glossary_header import columns_named
from heedful.cli.languages import Direction, is_same_language
from heedful.cli.tables.delimited import Malformed, rows, value
from heedful.cli.writing import note

_Line: TypeAlias = tuple[int, list[str]]  # its number, and its cells up to the last full one

_TWO_CODES = re.compile(r"[a-z]{2}(?:-\w+)?,[a-z]{2}(?:-\w+)?", re.IGNORECASE)


def read_glossary(path: Path, direction: Callable[[], Direction]) -> dict[str, str]:
    """`direction` is asked only if the file names languages."""
    try:
        return _terms(_lines(reading.whole(path.read_bytes(), None)), direction)
    except reading.EncodingError as error:
        cause = f"{error.fault}. Save it as CSV in UTF-8."
    except click.ClickException as error:
        cause = error.message
    raise click.ClickException(f"cannot use --glossary: {cause}")


def _lines(text: str) -> list[_Line]:
    """Without blank lines and comments."""
    found = []
    for row in rows(text, max("\t;,|", key=lambda separator: _rows_split(text, separator))):
        cells = [" ".join(value(cell).split()) for cell in row.cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not re.match(r"#( |$)|sep=", cells[0]):
            found.append((row.line, cells))
    return found


def _rows_split(text: str, separator: str) -> int:
    count = 0
    with suppress(Malformed):
        for row in islice(rows(text, separator), 1000):
            count += len(row.cells) > 1
    return count


def _terms(lines: list[_Line], direction: Callable[[], Direction]) -> dict[str, str]:
    # Titles, which have one cell, may stand above a header.
    first = next((at for at, (_, cells) in enumerate(lines) if len(cells) > 1), None)
    columns, width = (0, 1), 2
    if first is not None:
        number, cells = lines[first]
        width = len(cells)
        if _ends_in_codes(lines[first:]):
            lines = _in_direction(lines[first:], direction())
        elif named := columns_named(cells, direction):
            columns, lines = named, lines[first + 1 :]
            names = " to ".join(repr(cells[i]) for i in named)
            note(f"Note: line {number} of the glossary is its header, read as {names}.")
    terms, first_lines = dict[str, str](), dict[str, int]()
    for number, cells in lines:
        term, translation = (cells[i] if i < len(cells) else "" for i in columns)
        if len(cells) > width:
            raise click.ClickException(
                f"line {number} has {len(cells)} cells, but the first row has {width}. Put a term"
                " with a separator in it in quotation marks, or name each column in a header."
            )
        if not (term and translation):
            raise click.ClickException(
                f"line {number} needs a term and its translation, but has only {cells[-1][:60]!r}."
                " To leave a term as it is, give it twice."
            )
        if terms.setdefault(term, translation) != translation:
            raise click.ClickException(
                f"lines {first_lines[term]} and {number} give {term[:60]!r} two translations."
            )
        first_lines.setdefault(term, number)
    if not terms:
        raise click.ClickException("it has no terms.")
    return terms


def _ends_in_codes(lines: list[_Line]) -> bool:
    """Whether every row has its two languages after its terms, as in a glossary for DeepL."""
    return all(_TWO_CODES.fullmatch(",".join(cells[2:])) for _, cells in lines)


def _in_direction(lines: list[_Line], wanted: Direction) -> list[_Line]:
    """The rows whose two codes are those of this run."""

    def fits(codes: list[str]) -> bool:
        return all(not x or is_same_language(x, y) for x, y in zip(wanted, codes, strict=True))

    if found := [line for line in lines if fits(line[1][2:])]:
        return found
    has = " to ".join(map(repr, lines[0][1][2:]))
    raise click.ClickException(f"its terms are from {has}, which are not this run's languages.")
