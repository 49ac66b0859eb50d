"""Sends each line or row of a file to the server, and reports the outcomes in order."""

import io
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import count
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from heedful._display.terminal import progress_bar
from heedful.cli import reading
from heedful.cli.writing import Output, as_line
from heedful.errors import HeedfulError, InvalidArgumentError, ResourceExhaustedError
from heedful.results import Document, Encoding, Result

T = TypeVar("T")
R = TypeVar("R", bound=Result | Document | Encoding)
Send: TypeAlias = Callable[[list[T]], Generator[R | HeedfulError, None, None]]

_FAULTS_OF_OPTIONS = "INVALID_OPTION", "INVALID_ATTENTION", "INVALID_CONSTRAINT", "UNKNOWN_LANGUAGE"
_FAULTS_OF_PASSES = "NON_FINITE_LOGITS", "OUT_OF_DEVICE_MEMORY"  # which the line had to itself


def is_own_fault(error: HeedfulError) -> bool:
    """Whether it lies in the line, which would then fail at any time, while others would not.

    Any other error must end the run, or it would cost lines that have nothing wrong with them.
    """
    if isinstance(error, InvalidArgumentError):
        return error.reason not in _FAULTS_OF_OPTIONS
    if isinstance(error, ResourceExhaustedError):  # gRPC gives no reason, and only these words.
        return not error.reason and "larger than max" in str(error)
    return error.reason in _FAULTS_OF_PASSES


class Sink(Protocol):
    """What takes the outcomes in turn, as a `Report` does."""

    output: Output
    resumed: int  # how many outcomes it has from an earlier run

    def add(self, outcome: Any, line: int, text: str, /) -> None:
        """`outcome` is what `send` gave for the line, or an error, or None if it was blank."""


class Record(NamedTuple, Generic[T]):
    """A line, or a row of a table."""

    line: int
    source: T | HeedfulError | None  # what to send, or why that cannot be done, or None if blank
    fill: Callable[[str | None], str]  # from its output, if it got one, to all that is written


def run_lines(
    file: io.BufferedReader,
    encoding: str | None,
    report: Sink,
    parse: Callable[[str], T | HeedfulError | None],
    send: Send[T, R],
    describe: Callable[[T, R], str],
    show_bar: bool = True,
) -> None:
    """`parse` gives a line's `Record.source`, and `describe` the line to write for its result."""
    total, numbers = reading.count_lines(file, encoding), count(1)
    bursts = (
        [Record(next(numbers), parse(line), _fill_line) for line in lines]
        for lines in reading.bursts(reading.chunks(file), encoding)
    )
    run_records(bursts, total, report, send, describe, show_bar and not file.isatty())


def _fill_line(text: str | None) -> str:
    return as_line(text or "")


def run_records(
    bursts: Iterable[list[Record[T]]],
    total: int,
    report: Sink,
    send: Send[T, R],
    describe: Callable[[T, R], str],
    show_bar: bool,
) -> None:
    """Each burst is finished before the next is read, since a pipe's writer may await answers."""
    # A bar would get in the way of results that scroll by on the same terminal.
    show_bar &= sys.stderr.isatty() and not report.output.is_terminal
    skip = report.resumed
    with progress_bar(total - skip, show_bar) as advance:
        for burst in bursts:
            records, skip = burst[skip:], max(0, skip - len(burst))
            sources = [record.source for record in records]
            inputs = [x for x in sources if x is not None and not isinstance(x, HeedfulError)]
            with closing(send(inputs)) as outcomes:
                for line, source, fill in records:
                    if source is None or isinstance(source, HeedfulError):
                        report.add(source, line, fill(None))
                    elif not isinstance(outcome := next(outcomes), HeedfulError):
                        report.add(outcome, line, fill(describe(source, outcome)))
                    elif is_own_fault(outcome):
                        report.add(outcome, line, fill(None))
                    else:
                        raise outcome
                    advance()
