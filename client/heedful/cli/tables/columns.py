"""Finds a column of CSV or TSV by its header, and writes outputs into it or into another."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeAlias

import click

from heedful._wire.values import invalid
from heedful.cli.lines import Record
from heedful.cli.tables.delimited import SEPARATORS, Malformed, Row, loosely, rows, value, written

_Tops: TypeAlias = dict[str, list[Row]]  # the first rows, as each separator would divide them

_HEADER_WITHIN = 20  # rows, since titles and notes may stand above it
_FORMULA = re.compile(r"=[^\s=>]")  # but not "=> next" or "== Title =="
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+")
_SIGNS = tuple("=+-@＝＋－＠")
_CALL = re.compile(r"=|\w *\(|\|")  # a formula, a function, or through DDE a program


class Columns:
    """`mark` goes before the first row. `labels` are the user's own, and are never escaped."""

    def __init__(
        self,
        text: str,
        field: str,
        output_field: str | None,
        usual: str = ",",
        mark: str = "",
        labels: Collection[str] = (),
    ) -> None:
        self._text, self._mark, self._labels = text, mark, set(labels)
        self._separator, self._header = _find_header(text, field, usual)
        self._width = len(self._header.cells)
        self._source = _index(self._header, field)
        self._target = self._source
        if output_field and output_field != field:
            self._target = _output_index(self._header, output_field, self._source)
        self._name = output_field or field

    def has_output_field(self) -> bool:
        return self._target < self._width

    def __iter__(self) -> Iterator[Record[str]]:
        for row in rows(self._text, self._separator):
            if row.line == self._header.line and self._target == self._width:
                yield Record(row.line, None, partial(self._with_name, row))
            elif row.line <= self._header.line or len(row.cells) <= self._source:
                yield Record(row.line, None, partial(self._copied, row))
            elif any(map(value, row.cells[self._width :])):
                error = invalid(
                    f"the row has {len(row.cells)} cells, but the header has {self._width}; a cell"
                    f" with {self._separator!r} in it must be in quotation marks"
                )
                yield Record(row.line, error, partial(self._copied, row))
            else:
                text = value(row.cells[self._source])
                is_prose = text.strip() and not _FORMULA.match(text)
                yield Record(row.line, text if is_prose else None, partial(self._filled, row))

    def _copied(self, row: Row, _: object = None) -> str:
        return self._mark * (row.line == 1) + self._separator.join(row.cells) + row.end

    def _with_name(self, header: Row, _: object) -> str:
        name = written(self._name, header.cells[self._source], self._separator)
        return self._copied(header._replace(cells=[*header.cells, name]))

    def _filled(self, row: Row, output: str | None) -> str:
        cells, like = row.cells.copy(), row.cells[self._source]
        is_blank_line = len(cells) == 1 and not like.strip()
        if self._target == self._width and not is_blank_line:
            cells.insert(self._width, "")
            cells += [""] * (self._width + 1 - len(cells))
        if output is not None and (self._target != self._source or output != value(like)):
            cells += [""] * (self._target + 1 - len(cells))
            text = output if output in self._labels else _inert(output, value(like))
            cells[self._target] = written(text, like, self._separator)
        return self._copied(row._replace(cells=cells))


def _inert(output: str, source: str) -> str:
    """With an apostrophe before it, if a spreadsheet would take it for a formula.

    A number may have its sign, and a phone number or a mention may be a copy of its source.
    """
    start = re.sub(r'^[\s"]+', "", output)  # In TSV, a reader may drop the quotation marks.
    if not start.startswith(_SIGNS) or _SIGNED_NUMBER.fullmatch(output):
        return output
    return output if output == source and not _CALL.search(output) else f"'{output}"


def _find_header(text: str, field: str, usual: str) -> tuple[str, Row]:
    """The header, and the separator that gives it the most cells."""
    found, widest = list[tuple[str, Row]](), list[str]()
    tops = {
        separator: [*_first_rows(text, separator)]
        for separator in dict.fromkeys(usual + SEPARATORS)
    }
    for separator, top in tops.items():
        for row in top:
            if loosely(field) in map(loosely, _names(row)):
                found.append((separator, row))
            widest = max(widest, _names(row), key=len)
    if not found:
        next(rows(text, usual), None)  # The header itself may be malformed.
        has = f"Its first full row has {_shown(widest)}" if widest else "It is empty"
        raise click.ClickException(f"the table has no column named {field!r}. {has}.")
    found.sort(key=lambda x: (x[1].line, -len(x[1].cells)))
    separator, header = _below_titles(tops, found, field)
    if len(header.cells) == 1:  # A lone column shows no separator, so take one that splits no row.
        lone = (x for x, row in found if row.line == header.line and _is_one_column(text, x))
        separator = next(lone, separator)
    return separator, header


def _below_titles(tops: _Tops, found: list[tuple[str, Row]], field: str) -> tuple[str, Row]:
    """Of the rows that have the field, the header. A title or a cell of data may have it too."""
    separator, first = found[0]
    width, is_exact = len(_names(first)), field in _names(first)
    for later in (x for x in found if x[1].line > first.line):
        names = _names(later[1])
        between = (x for x in tops[later[0]] if first.line < x.line < later[1].line)
        if any(len(_names(row)) >= len(names) > 1 for row in between):
            continue  # A header comes before any row as full as it is, so this is data.
        if width == 1 and len(names) > 1 and value(first.cells[0]):
            return _below_titles(tops, found[found.index(later) :], field)
        is_rival = later[0] == separator and len(names) >= width + is_exact
        if is_rival and field in names:
            if len(names) > width and not is_exact:
                return later
            raise click.ClickException(
                f"lines {first.line} and {later[1].line} could each be the header with {field!r}."
                " Give --field as the header spells it, and delete any lines above the header."
            )
    if width == 1 and not is_exact and (below := _table_below(tops, first)):
        raise click.ClickException(
            f"line {first.line} looks like a title, and the header on line {below.line} has no"
            f" column named {field!r}, only {_shown(_names(below))}."
        )
    return separator, first


def _table_below(tops: _Tops, title: Row) -> Row | None:
    """The header, if a table of several columns begins below this line."""
    for separator in SEPARATORS if value(title.cells[0]) else ():
        below = [x for x in tops[separator] if x.line > title.line and _names(x)]
        widths = {len(row.cells) for row in below}
        if len(below) > 1 and len(widths) == 1 and len(_names(below[0])) > 1:
            return below[0]
    return None


def _first_rows(text: str, separator: str) -> Iterator[Row]:
    with suppress(Malformed):
        yield from islice(rows(text, separator), _HEADER_WITHIN)


def _names(row: Row) -> list[str]:
    return [name for name in map(value, row.cells) if name]


def _shown(names: list[str]) -> str:
    return ", ".join(map(repr, names))[:300]


def _is_one_column(text: str, separator: str) -> bool:
    with suppress(Malformed):
        return all(len(row.cells) == 1 for row in rows(text, separator))
    return False


def _index(header: Row, name: str, spelling: Callable[[str], str] = loosely) -> int:
    """One past the last column, if none has the name."""
    names = list(map(value, header.cells))
    found = [i for i, x in enumerate(names) if x == name]
    found = found or [i for i, x in enumerate(names) if spelling(x) == spelling(name)]
    if len(found) > 1:
        raise click.ClickException(f"line {header.line} has {len(found)} columns named {name!r}.")
    return found[0] if found else len(names)


def _output_index(header: Row, name: str, source: int) -> int:
    """A column is overwritten only under its exact name."""
    index = _index(header, name, partial(unicodedata.normalize, "NFC"))
    if index == source:
        raise click.ClickException(
            f"--output-field {name!r} is the column that --field reads. Name another, or leave the"
            " flag out to replace that column."
        )
    return index
