"""Writes results so that a failed run loses neither the old file nor its own finished lines."""

import io
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, TextIO, TypeGuard

import click

from heedful._display.terminal import CONTROLS, printable
from heedful._shared import atomic

_ONE_LINE = str.maketrans("\r\n", "  ")


def note(message: str) -> None:
    """Tells the user something, on standard error."""
    print(printable(message), file=sys.stderr)


def as_line(text: str) -> str:
    """Line breaks in the text become spaces, to keep output lines level with input lines."""
    return text.translate(_ONE_LINE) + "\n"


def to_json(value: object, *, ensure_ascii: bool = False, **options: Any) -> str:
    """JSON leaves some control codes bare. Escaped, they are as harmless as they are exact."""
    text = json.dumps(value, ensure_ascii=ensure_ascii, **options)
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class Output:
    """Results, flushed as they come so that a pipe's reader need not wait."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.is_terminal = file.isatty()
        self.results = 0
        self.failures = 0

    def write(self, text: str, end: str = "\n") -> None:
        """As one line, or a part of one."""
        self.write_exactly(text.translate(_ONE_LINE) + end)

    def write_exactly(self, text: str) -> None:
        """A terminal alone does not get the text as it is."""
        if self.is_terminal:
            lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).read().split("\n")
            text = "\n".join(map(printable, lines))
        self._file.write(text)
        self._file.flush()

    def check(self) -> None:
        if self.failures:
            lines = self.failures + self.results
            raise click.ClickException(f"{self.failures} of {lines} lines failed.")


class _Unbuffered(io.TextIOWrapper):
    """Never writes a record in pieces, between which the process could be killed."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, "utf-8")
        self._binary = file

    def write(self, text: str) -> int:
        atomic.append(self._binary, text.encode())
        return len(text)


class Partial(NamedTuple):
    """The file that takes the output until it is whole."""

    path: Path
    size: int = 0  # the bytes to keep of an earlier run


def is_same_file(one: Path | IO[Any] | None, other: IO[Any]) -> bool:
    """Whether they are the same regular file, under any names."""
    if one is None or (isinstance(one, Path) and not one.is_file()):
        return False
    try:
        found = one.stat() if isinstance(one, Path) else os.fstat(one.fileno())
        return stat.S_ISREG(found.st_mode) and os.path.samestat(found, os.fstat(other.fileno()))
    except io.UnsupportedOperation:  # a stream in memory
        return False


def is_replaceable(path: Path | None) -> TypeGuard[Path]:
    """Standard output, a device and a named pipe are not."""
    return not is_standard_output(path) and bool(path and (path.is_file() or not path.exists()))


def is_standard_output(path: Path | None) -> bool:
    return path is None or str(path) == "-" or is_same_file(path, sys.stdout)


@contextmanager
def open_output(path: Path | None, partial: Partial | None = None) -> Iterator[Output]:
    """Standard output, or a file. If any line failed, the block ends in an error that says so."""
    with ExitStack() as stack:
        if is_replaceable(path):
            path = path.resolve()
            output = stack.enter_context(_replacing(path, partial or create_partial(path)))
        elif path and not is_standard_output(path):
            output = Output(stack.enter_context(path.open("w", encoding="utf-8", newline="")))
        else:
            output = Output(sys.stdout)
        yield output
    output.check()


@contextmanager
def _replacing(path: Path, partial: Partial) -> Iterator[Output]:
    """Replaces `path` only after a whole run, and only if something came of that run."""
    output = None

    def keep_finished_lines() -> bool:
        if finished := bool(partial.size or (output and output.results)):
            note(f"Stopped early. The finished lines are in {partial.path}")
        elif not isinstance(sys.exception(), Exception):  # a signal
            note(f"Stopped before anything was finished, so {path} is unchanged.")
        return finished

    with atomic.replacing(path, partial.path, keep_finished_lines, partial.size) as file:
        yield (output := Output(_Unbuffered(file)))
        if not output.results and path.exists():
            if output.failures:
                note(f"Nothing succeeded, so {path} is unchanged.")
                output.check()
            if path.stat().st_size:
                raise click.ClickException(f"the input has no text, so {path} is unchanged.")


def create_partial(path: Path) -> Partial:
    """A new empty file. An earlier run's partial file holds finished lines, so it is left alone."""
    names = (path.with_name(f"{path.name}.partial{n if n > 1 else ''}") for n in count(1))
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise click.ClickException(f"cannot write in {path.parent}: {error.strerror}") from None
    return Partial(partial)
