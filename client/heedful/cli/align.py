"""`heedful align`."""

import io
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, cast

import click

from heedful._display.terminal import progress_bar
from heedful._wire.values import invalid
from heedful.attention import Link, Span
from heedful.cli import flags, reading
from heedful.cli.generate import LINE_ERRORS
from heedful.cli.writing import Output, note, open_output
from heedful.client import Client
from heedful.errors import HeedfulError

_SEPARATOR = re.compile(r"(?<!\S)\|\|\|(?!\S)")
# Other tools count words between ASCII spaces, so a no-break space stays inside its word.
_WORD = re.compile(r"\S+", re.ASCII)


@click.command()
@flags.source_flags
@click.option(
    "--input", "file", type=click.File("rb"), metavar="FILE", help="`source ||| target` lines."
)
@flags.file_flags
@click.option(
    "--concurrency", type=click.IntRange(1), default=32, metavar="N", help="Lines in flight."
)
@click.pass_obj
def align(
    client: Client,
    /,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    **options: Any,
) -> None:
    """Align the words of each `source ||| target` line of --input or standard input.

    Writes a line of `i-j` pairs for each, as fast_align does: source word i goes with target
    word j. Words are what lies between spaces, counted from 0.
    """
    file = cast(io.BufferedReader, reading.text_or_file(None, file, path))
    total = reading.count_lines(file, encoding)
    with open_output(path) as output:
        show_bar = sys.stderr.isatty() and not output.is_terminal and not file.isatty()
        with progress_bar(total, show_bar) as advance:
            bursts = reading.bursts(reading.chunks(file), encoding)
            for number, outcome in enumerate(_outcomes(client, bursts, options), 1):
                _write(output, number, outcome)
                advance()
    if output.failures:
        lines = output.failures + output.results
        raise click.ClickException(f"{output.failures} of {lines} lines failed.")


def word_pairs(source: str, target: str, links: Iterable[Link]) -> list[tuple[int, int]]:
    """Links as the numbers of the words, between spaces, that they touch."""
    sources, targets = _Words(source), _Words(target)
    touched = (product(sources.at(link.source), targets.at(link.target)) for link in links)
    return sorted({pair for pairs in touched for pair in pairs})


class _Words:
    def __init__(self, text: str) -> None:
        words = list(_WORD.finditer(text))
        self._starts, self._ends = [word.start() for word in words], [word.end() for word in words]

    def at(self, span: Span) -> range:
        return range(bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1]))


def _outcomes(
    client: Client, bursts: Iterable[list[str]], options: dict[str, Any]
) -> Iterator[str | HeedfulError | None]:
    """For each line: its pairs, or its error, or None if there is nothing to align."""
    for lines in bursts:
        parsed = [_parse(line) for line in lines]
        pairs = [pair for pair in parsed if isinstance(pair, tuple)]
        scored = client.score_many(pairs, align=True, return_errors=True, **options)
        with closing(scored) as results:
            for pair in parsed:
                if not isinstance(pair, tuple):
                    yield pair
                elif not isinstance(result := next(results), HeedfulError):
                    yield " ".join(f"{i}-{j}" for i, j in word_pairs(*pair, result.alignment or ()))
                elif isinstance(result, LINE_ERRORS):
                    yield result
                else:
                    raise result


def _parse(line: str) -> tuple[str, str] | HeedfulError | None:
    sides = _SEPARATOR.split(line)
    if len(sides) == 1:  # Without spaces around it, or a tab in its place, the meaning is as plain.
        sides = line.split("|||" if "|||" in line else "\t")
    if len(sides) != 2 and line.strip():
        return invalid(f"expected `source ||| target`, but found {len(sides)} parts")
    if not all(map(str.strip, sides)):
        return None
    return sides[0].strip(" \t"), sides[1].strip(" \t")


def _write(output: Output, number: int, outcome: str | HeedfulError | None) -> None:
    if isinstance(outcome, HeedfulError):
        output.failures += 1
        note(f"Error: line {number}: {outcome}")
    elif outcome is not None:
        output.results += 1
    output.write(outcome if isinstance(outcome, str) else "")
