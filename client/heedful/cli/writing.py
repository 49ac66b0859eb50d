"""Writes results without putting at risk either an existing file or finished work."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import click

from heedful._display.terminal import printable

_ONE_LINE = str.maketrans("\r\n", "  ")


def note(message: str) -> None:
    """Tells the user something, on standard error."""
    print(printable(message), file=sys.stderr)


class Output:
    """Lines of results, flushed as they come so that a pipe's reader need not wait."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.is_terminal = file.isatty()
        self.results = 0
        self.failures = 0

    def write(self, text: str, end: str = "\n") -> None:
        """Whatever the text holds, only `end` ends a line."""
        text = text.translate(_ONE_LINE)
        self._file.write((printable(text) if self.is_terminal else text) + end)
        self._file.flush()

    def write_document(self, text: str) -> None:
        """A file gets the text exactly as it is."""
        if self.is_terminal:
            for line in io.StringIO(text, newline=None):
                self.write(line.removesuffix("\n"))
        else:
            self._file.write(text)
            self._file.flush()


def is_same_file(path: Path | None, file: IO[Any]) -> bool:
    """Whether `path` is a regular file that is open as `file`, under any name."""
    if path is None or not path.is_file():
        return False
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except io.UnsupportedOperation:  # a stream in memory
        return False


@contextmanager
def open_output(path: Path | None) -> Iterator[Output]:
    if path is None or str(path) == "-" or is_same_file(path, sys.stdout):
        yield Output(sys.stdout)
    elif path.exists() and not path.is_file():  # A device or a named pipe cannot be replaced.
        with path.open("w", encoding="utf-8") as file:
            yield Output(file)
    else:
        with _replacing(path.resolve()) as output:
            yield output


@contextmanager
def _replacing(path: Path) -> Iterator[Output]:
    """Writes beside `path`, and takes its place only after a whole run that did some good."""
    partial = _create_partial(path)
    with partial.open("w", encoding="utf-8") as file:
        output = Output(file)
        try:
            if path.exists():
                shutil.copymode(path, partial)
            yield output
            os.fsync(file.fileno())
        except BaseException:
            if output.results:
                note(f"Stopped early. The finished lines are in {partial}")
            else:
                file.close()
                partial.unlink()
            raise
    if output.failures and not output.results and path.exists():
        partial.unlink()
        note(f"Nothing succeeded, so {path} is unchanged.")
    else:
        partial.replace(path)


def _create_partial(path: Path) -> Path:
    """A new empty file. An earlier run's partial file is finished work too, so it is left alone."""
    partial, attempt = path.with_name(f"{path.name}.partial"), 1
    while True:
        try:
            partial.touch(exist_ok=False)
        except FileExistsError:
            attempt += 1
            partial = path.with_name(f"{path.name}.partial{attempt}")
        except OSError as error:
            raise click.ClickException(f"cannot write in {path.parent}: {error.strerror}") from None
        else:
            return partial
