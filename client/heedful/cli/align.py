"""`heedful align`."""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import click

from heedful.attention import Link, Span
from heedful.cli import flags, reading
from heedful.cli.lines import run_lines
from heedful.cli.pairs import parse_pair
from heedful.cli.report import Report
from heedful.cli.writing import open_output
from heedful.client import Client
from heedful.results import Result

# Other tools count words between ASCII spaces, so a no-break space stays inside its word.
_WORD = re.compile(r"\S+", re.ASCII)


@click.command()
@flags.source_flags
@flags.input_file("`source ||| target` lines.")
@flags.file_flags
@flags.concurrency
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
    file = reading.input_file(file, path)
    flags.default_priority(options, file)
    with open_output(path) as output:
        run_lines(
            file,
            encoding,
            Report(output, as_json=False),
            parse=parse_pair,
            send=lambda pairs: client.score_many(pairs, align=True, return_errors=True, **options),
            describe=_describe,
        )


def word_pairs(source: str, target: str, links: Iterable[Link]) -> list[tuple[int, int]]:
    """Links as the numbers of the words, between spaces, that they touch."""
    sources, targets = _WordIndex(source), _WordIndex(target)
    touched = (product(sources.at(link.source), targets.at(link.target)) for link in links)
    return sorted({pair for pairs in touched for pair in pairs})


class _WordIndex:
    def __init__(self, text: str) -> None:
        words = list(_WORD.finditer(text))
        self._starts, self._ends = [word.start() for word in words], [word.end() for word in words]

    def at(self, span: Span) -> range:
        return range(bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1]))


def _describe(pair: tuple[str, str], result: Result) -> str:
    return " ".join(f"{i}-{j}" for i, j in word_pairs(*pair, result.alignment or ()))
