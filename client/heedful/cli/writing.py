"""Writes results so that a failed run loses neither the old file nor its own finished lines."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any, TextIO

import click

from heedful._display.terminal import printable
from heedful._shared import atomic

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
        """Line breaks in the text become spaces, to keep output lines level with input lines."""
        text = text.translate(_ONE_LINE)
        self._file.write((printable(text) if self.is_terminal else text) + end)
        self._file.flush()

    def write_document(self, text: str) -> None:
        """A file gets the text exactly as it is."""
        if self.is_terminal:
            for line in io.StringIO(text, newline=None):
                self.write(line.removesuffix("\n"))
        else:
            print(text, end="", file=self._file, flush=True)

    def check(self) -> None:
        if self.failures:
            lines = self.failures + self.results
            raise click.ClickException(f"{self.failures} of {lines} lines failed.")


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
    """Standard output, or a file. If any line failed, the block ends in an error that says so."""
    with ExitStack() as stack:
        if path is None or str(path) == "-" or is_same_file(path, sys.stdout):
            output = Output(sys.stdout)
        elif path.exists() and not path.is_file():  # A device or a named pipe cannot be replaced.
            output = Output(stack.enter_context(path.open("w", encoding="utf-8")))
        else:
            output = stack.enter_context(_replacing(path.resolve()))
        yield output
    output.check()


@contextmanager
def _replacing(path: Path) -> Iterator[Output]:
    """Replaces `path` only after a whole run, and not if every line of that run failed."""
    partial, output = _create_partial(path), None

    def keep_finished_lines() -> bool:
        if finished := bool(output and output.results):
            note(f"Stopped early. The finished lines are in {partial}")
        return finished

    with atomic.replacing(path, partial, keep_finished_lines) as file:
        yield (output := Output(io.TextIOWrapper(file, "utf-8")))
        if output.failures and not output.results and path.exists():
            note(f"Nothing succeeded, so {path} is unchanged.")
            output.check()


def _create_partial(path: Path) -> Path:
    """A new empty file. An earlier run's partial file holds finished lines, so it is left alone."""
    names = (path.with_name(f"{path.name}.partial{n if n > 1 else ''}") for n in count(1))
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise click.ClickException(f"cannot write in {path.parent}: {error.strerror}") from None
    return partial
