"""Reads lines from files as people save them, and from pipes as they arrive."""

import codecs
import io
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import cast

import click

from heedful.cli.writing import is_same_file

_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it begins with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# UTF-16 with no mark. Fewer characters would not do: 가 in one byte order is ¬ in the other.
_FOUR_LATIN = {rb"([^\0]\0){4}": "utf-16-le", rb"(\0[^\0]){4}": "utf-16-be"}

# Bad bytes decode to this, which no text holds, so that they can be found in their line.
_BAD = "\udcff"
codecs.register_error("heedful.mark", lambda error: (_BAD, error.end))


class EncodingError(click.ClickException):
    def __init__(self, line: int, suspect: str, encoding: str) -> None:
        if suspect == "\0":
            fault, examples = "has a NUL byte", "utf-16-le, or utf-8 if the NUL belongs there"
        else:
            fault, examples = f"is not {encoding} text", "cp1252, cp949 or utf-16-le"
        super().__init__(
            f"line {line} {fault}. Name its encoding with --encoding, such as {examples}."
        )


def text_encoding(name: str) -> str:
    """Checks the value of --encoding."""
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; try utf-8 or cp1252") from None
    return name


def text_or_file(
    text: str | None, file: io.BufferedReader | None, output: Path | None
) -> str | io.BufferedReader:
    """A command's input: TEXT, --input, or else standard input."""
    if text is not None and file is not None:
        raise click.UsageError("Give TEXT or --input, not both.")
    if text is not None and text != "-":
        return text
    file = file or cast(io.BufferedReader, sys.stdin.buffer)
    if is_same_file(output, file):
        raise click.UsageError("--output is the input file; name another.")
    return file


def chunks(file: io.BufferedReader) -> Iterator[bytes]:
    """What the file has ready, a piece at a time, waiting only when it has nothing."""
    return iter(lambda: file.read1(2**20), b"")


def count_lines(file: io.BufferedReader, encoding: str | None) -> int:
    """Reads a file through, so that a wrong encoding is found before any work. 0 for a pipe."""
    if not file.seekable() or file.isatty():
        return 0
    start = file.tell()
    count = sum(map(len, bursts(chunks(file), encoding)))
    file.seek(start)
    return count


def bursts(data: Iterable[bytes], encoding: str | None) -> Iterator[list[str]]:
    r"""Yields the lines that each piece of data completes. Only \n, \r\n and \r end a line.

    A byte-order mark outranks `encoding`. With neither, the data must be UTF-8 or plainly UTF-16.
    """
    data = iter(data)
    head = _head(data)
    known = _marked(head) or encoding
    encoding = known or _guess(head)
    # NUL is valid UTF-8, but far more often a sign of a wider encoding.
    suspect = re.compile(_BAD if known else f"[{_BAD}\0]")
    number = 1
    for lines in _split(_decode(chain([head], data), encoding)):
        for i, line in enumerate(lines):
            if found := suspect.search(line):
                yield lines[:i]
                raise EncodingError(number + i, found[0], encoding)
        number += len(lines)
        yield lines


def whole(file: io.BufferedReader, encoding: str | None) -> str:
    """All of a file's text, decoded as its lines would be, but with their ends as they are."""
    data = file.read()
    for _ in bursts([data], encoding):  # It names the first line that cannot be read.
        pass
    return data.decode(_marked(data) or encoding or _guess(data)).lstrip("\ufeff")


def _head(data: Iterator[bytes]) -> bytes:
    """Enough of the data to tell whether it starts with a byte-order mark."""
    head = b""
    for chunk in data:
        head += chunk
        if not any(bom.startswith(head) and bom != head for bom in _BOMS):
            break
    return head


def _marked(head: bytes) -> str | None:
    return next((name for bom, name in _BOMS.items() if head.startswith(bom)), None)


def _guess(head: bytes) -> str:
    return next((name for start, name in _FOUR_LATIN.items() if re.match(start, head)), "utf-8")


def _decode(data: Iterable[bytes], encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)("heedful.mark")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    try:
        for chunk in data:
            yield newlines.decode(chunk)
        yield newlines.decode(b"", final=True)
    except UnicodeError:  # "utf-16" and its kin refuse data that has no byte-order mark.
        yield _BAD


def _split(texts: Iterable[str]) -> Iterator[list[str]]:
    # Marks are dropped from every line, since files that were joined have one where each began.
    rest = ""
    for text in texts:
        *lines, rest = (rest + text).split("\n")
        yield [line.lstrip("\ufeff") for line in lines]
    if last := rest.lstrip("\ufeff"):
        yield [last]
