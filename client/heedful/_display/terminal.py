"""Showing things on a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What a terminal would obey rather than show: control codes other than tab, line and paragraph
# separators, and direction overrides.
CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spells out control codes, so that text from a user or a model cannot drive the terminal."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def progress_bar(total: int, show: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that counts one item on a bar on standard error. 0 is an unknown total."""
    if not show:
        yield lambda: None
        return

    # Most programs never show a bar, and should not wait for these imports.
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        # rich prints standard output above the bar, which would divert it from a file or pipe.
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total or None)
        yield lambda: bar.advance(task)
