"""Reads the CSV or TSV file of --glossary."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import click

from heedful.cli import reading
from heedful.cli.tables.delimited import Malformed, rows, value
from heedful.cli.writing import note

_Line: TypeAlias = tuple[int, list[str]]  # its number, and its cells up to the last full one

# The names that mark a row as a header. The first of each group stands for it.
_NAMES = (
    "source src term terms original from",
    "target tgt translation translations to",
    "ar arabic",
    "cs czech čeština",
    "da danish dansk",
    "de german deutsch",
    "en english englisch anglais inglés",
    "es spanish español",
    "fi finnish suomi",
    "fr french français",
    "hi hindi",
    "it italian italiano",
    "ja japanese 日本語",
    "ko korean 한국어",
    "nl dutch nederlands",
    "pl polish polski",
    "pt portuguese português",
    "ro romanian română",
    "ru russian русский",
    "sv swedish svenska",
    "tr turkish türkçe",
    "uk ukrainian українська",
    "zh chinese 中文",
)
_MEANINGS = {name: group.split()[0] for group in _NAMES for name in group.split()}
_QUALIFIER = re.compile(r"[ _-]*(terms?|text|language|\(.*\))$|(?<=^\w\w)[_-]\w{2,4}$")


def read_glossary(path: Path, options: dict[str, Any]) -> dict[str, str]:
    """The languages in `options` choose the columns, if a header names them."""
    try:
        lines = _lines(reading.whole(path.read_bytes(), None))
        return _terms(lines, options["source_language"] or "", options["target_language"] or "")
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


def _terms(lines: list[_Line], source_language: str, target_language: str) -> dict[str, str]:
    # Titles, which have one cell, may stand above a header.
    first = next((at for at, (_, cells) in enumerate(lines) if len(cells) > 1), None)
    columns, width = (0, 1), 2
    if first is not None:
        number, cells = lines[first]
        width = len(cells)
        if not _ends_in_codes(lines[first:]) and (
            named := _columns(cells, source_language, target_language)
        ):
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
    return all(re.fullmatch(r"\w\w,\w\w", ",".join(cells[2:])) for _, cells in lines)


def _columns(cells: list[str], source: str, target: str) -> tuple[int, int] | None:
    """Of the terms and of their translations, if the row is a header."""
    source, target = _bare(source), _bare(target)
    meanings = _MEANINGS | {code: code for code in (source, target) if code}
    named: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if meaning := meanings.get(_bare(cell)):
            named.setdefault(meaning, index)
    if len(named) < 2:
        return None
    right = named.pop(target if target in named else "target", None)
    left = named.pop(source if source in named else "source", None)
    rest = [*named.values()]
    left = rest.pop(0) if left is None else left
    if right is None and len(rest) > 1:
        raise click.ClickException("it has several languages; choose one with --target-language.")
    return left, rest[0] if right is None else right


def _bare(name: str) -> str:
    """Such as "source" for "Source term", and "de" for "de-DE"."""
    return _QUALIFIER.sub("", name.casefold()) or name.casefold()
