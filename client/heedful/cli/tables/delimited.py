"""CSV and TSV. Cells are kept as they were written, which the `csv` module cannot do."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import click

SEPARATORS = ",\t;|"
_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)" *')


class Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]  # with their quotes and padding
    end: str  # its line end, if it has one


class Malformed(click.ClickException):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"line {line} has a cell that starts with a quotation mark and does not end with one."
            ' Put the whole cell in quotation marks, and write those inside it as "".'
        )


def rows(text: str, separator: str) -> Iterator[Row]:
    """As RFC 4180 has them. Between tabs, a quotation mark may also be mere text."""
    mark = re.escape(separator)
    quoted = rf"{_QUOTED.pattern}(?![^{mark}\r\n])|" * (
        not _has_a_row_on_each_line(text, separator)
    )
    bare = r'(?! *")' * (separator != "\t") + rf"[^{mark}\r\n]*"
    pattern = re.compile(rf"(?P<cell>{quoted}{bare})(?P<end>{mark}|\r\n?|\n|\Z)")
    line, at = 1, 0
    while at < len(text):
        start, cells, end = at, [], separator
        while end == separator:
            if not (match := pattern.match(text, at)):
                raise Malformed(line + len(_LINE_END.findall(text, start, at)))
            cells.append(match["cell"])
            at, end = match.end(), match["end"]
        yield Row(line, cells, end)
        line += len(_LINE_END.findall(text, start, at))


def _has_a_row_on_each_line(text: str, separator: str) -> bool:
    """In such TSV, a quotation that opens in one row and closes in another must not join them."""
    if separator != "\t":
        return False
    widths = {line.count("\t") for line in _LINE_END.split(text) if line.strip(" ")}
    return len(widths) == 1 and widths != {0}


def is_quoted(cell: str) -> bool:
    return bool(_QUOTED.fullmatch(cell))


def value(cell: str) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell.strip(" ")


def written(text: str, like: str, separator: str) -> str:
    """A cell with the padding of another, and in quotation marks if that is or if it must be."""
    is_bare = not is_quoted(like)
    if is_bare and separator == "\t":  # The file's reader may know nothing of quotation marks.
        text = re.sub("[\t\r\n]", " ", text)
        is_bare = like.lstrip(" ").startswith('"') or not text.lstrip(" ").startswith('"')
    elif is_bare:
        is_bare = not re.search(f'["\r\n{separator}]', text)
    if not is_bare:
        text = '"' + text.replace('"', '""') + '"'
    start = len(like) - len(like.lstrip(" "))
    # Few readers take spaces outside quotation marks, so they stay only where the file has such.
    is_padded = is_bare or is_quoted(like)
    return like[:start] + text + like[start + len(like.strip(" ")) :] if is_padded else text


def loosely(name: str) -> str:
    """A column's name without what people vary: case, spacing and the form of its accents."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
