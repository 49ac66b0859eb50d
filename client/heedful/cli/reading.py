"""Reads lines from files as people save them, and from pipes as they arrive."""

import codecs
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import cast

import click

from heedful._shared.encoding import encoding_of
from heedful.cli.writing import is_same_file, is_standard_output

_BAD = "\udcff"  # stands for undecodable bytes, so that their line can be found; no text holds it


class EncodingError(click.ClickException):
    """The bytes are not text. `fault` is the message without its advice."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault}. {advice}.")
        self.fault = fault


def _unreadable(line: int, suspect: str, codec: str) -> EncodingError:
    fault, examples = f"is not {codec.removesuffix('-sig')} text", "cp1252, cp949 or utf-16-le"
    if suspect == "\0":
        fault, examples = "has a NUL byte", "utf-16-le, or utf-8 if the NUL belongs there"
    return EncodingError(
        f"line {line} {fault}", f"Name its encoding with --encoding, such as {examples}"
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
    return input_file(file, output) if text is None or text == "-" else text


def input_file(file: io.BufferedReader | None, output: Path | None) -> io.BufferedReader:
    file = file or cast(io.BufferedReader, sys.stdin.buffer)
    if is_same_file(output, file):
        raise click.UsageError("--output is the input file; name another.")
    # What the command appended to its own input, it would read in turn, for ever.
    if is_same_file(file, sys.stderr) or (
        is_standard_output(output) and is_same_file(file, sys.stdout)
    ):
        raise click.UsageError("The output is redirected to the input file; name another.")
    return file


def chunks(file: io.BufferedReader) -> Iterator[bytes]:
    """What the file has ready, a piece at a time, waiting only when it has nothing."""
    return iter(lambda: file.read1(2**20), b"")


def is_regular(file: io.BufferedReader) -> bool:
    """Whether it has an end and can be read again, unlike a pipe or a device."""
    try:
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except io.UnsupportedOperation:  # a stream in memory
        return False


def extension(file: io.BufferedReader) -> str:
    """Such as "csv". Standard input has none."""
    return Path(str(getattr(file, "name", ""))).suffix.lower()[1:]


def count_lines(file: io.BufferedReader, encoding: str | None) -> int:
    """Reads a file through, so that a wrong encoding is found before any work. 0 for a pipe."""
    if not is_regular(file):
        return 0
    start = file.tell()
    count = sum(map(len, bursts(chunks(file), encoding)))
    file.seek(start)
    return count


def bursts(data: Iterable[bytes], encoding: str | None) -> Iterator[list[str]]:
    r"""Yields the lines that each piece of data completes. Only \n, \r\n and \r end a line."""
    data, head = iter(data), b""
    # Read enough to tell the encoding, but never past a line whose writer may await its answer.
    while len(head) < 16 and b"\n" not in head and (chunk := next(data, b"")):
        head += chunk
    if head.startswith(b"PK\x03\x04"):
        raise EncodingError(
            "the file is a ZIP archive, as .xlsx and .docx are", "Save it as CSV or text"
        )
    codec = encoding_of(head, encoding)
    # NUL is valid UTF-8, but where that is only the default it is a sign of a wider encoding.
    suspect = re.compile(f"[{_BAD}\0]" if codec == "utf-8" and not encoding else _BAD)
    number = 1
    for lines in _split(_decode(chain([head], data), codec)):
        for i, line in enumerate(lines):
            if found := suspect.search(line):
                yield lines[:i]
                raise _unreadable(number + i, found[0], codec)
        number += len(lines)
        yield lines


def whole(data: bytes, encoding: str | None) -> str:
    """All of a file's text, decoded as its lines would be, but with their ends as they are."""
    for _ in bursts([data], encoding):  # raises for the first line that cannot be read
        pass
    return data.decode(encoding_of(data, encoding)).lstrip("\ufeff")


def mark_for(data: bytes, encoding: str | None) -> str:
    """A byte-order mark, unless `data` is bare UTF-8, to tell a program that the output is."""
    return "" if codecs.lookup(encoding_of(data, encoding)).name == "utf-8" else "\ufeff"


def _decode(data: Iterable[bytes], codec: str) -> Iterator[str]:
    """The text, up to the first byte that is not valid, and then `_BAD`."""
    decoder = codecs.getincrementaldecoder(codec)()
    try:
        for chunk in data:
            state = decoder.getstate()
            try:
                yield decoder.decode(chunk)
            except UnicodeDecodeError as error:
                decoder.setstate(state)
                yield decoder.decode(chunk[: error.start - len(error.object)])
                raise
        yield decoder.decode(b"", final=True)
    except UnicodeError:  # also from "utf-16" and "utf-32", for data with no byte-order mark
        yield _BAD


def _split(texts: Iterable[str]) -> Iterator[list[str]]:
    # Marks are dropped from every line, since files that were joined have one where each began.
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    for text in texts:
        *lines, rest = newlines.decode(text).split("\n")
        if lines:
            lines[0], unfinished = "".join(unfinished) + lines[0], []
        unfinished.append(rest)
        yield [line.lstrip("\ufeff") for line in lines]
    if last := "".join(unfinished).lstrip("\ufeff") + newlines.decode("", final=True):
        yield [last.removesuffix("\n")]
