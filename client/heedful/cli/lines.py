"""Sends each line of a file or pipe to the server, and reports the outcomes in order."""

import io
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

from heedful._display.terminal import progress_bar
from heedful.cli import reading
from heedful.cli.report import Report
from heedful.errors import (
    DeadlineExceededError,
    HeedfulError,
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from heedful.results import Result

T = TypeVar("T")

# These can be specific to one line. Any other error would hit every line, and ends the run.
LINE_ERRORS = (InvalidArgumentError, DeadlineExceededError, ResourceExhaustedError, InternalError)


def run_lines(
    file: io.BufferedReader,
    encoding: str | None,
    report: Report,
    parse: Callable[[str], T | HeedfulError | None],
    send: Callable[[list[T]], Generator[Result | HeedfulError, None, None]],
    write: Callable[[T, Result, int], None],
    show_bar: bool = True,
) -> None:
    """`parse` gives a line's input, its error, or None for a blank. `write` takes each success."""
    total, number = reading.count_lines(file, encoding), 0
    # A bar would get in the way of typing, and of results that scroll by on the same terminal.
    show_bar &= sys.stderr.isatty() and not report.output.is_terminal and not file.isatty()
    with progress_bar(total, show_bar) as advance:
        # Each burst is finished before reading on, since a pipe's writer may await its answers.
        for lines in reading.bursts(reading.chunks(file), encoding):
            parsed = list(map(parse, lines))
            inputs = [x for x in parsed if x is not None and not isinstance(x, HeedfulError)]
            with closing(send(inputs)) as outcomes:
                for item in parsed:
                    number += 1
                    if item is None:
                        report.blank(number)
                    elif isinstance(item, HeedfulError):
                        report.failure(item, number)
                    elif not isinstance(outcome := next(outcomes), HeedfulError):
                        write(item, outcome, number)
                    elif isinstance(outcome, LINE_ERRORS):
                        report.failure(outcome, number)
                    else:
                        raise outcome
                    advance()
