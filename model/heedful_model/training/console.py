"""A run as its user sees it: a progress bar, and a clean stop on Ctrl-C or SIGTERM."""

import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress

from heedful_model.training.run import TrainingRun

_SECONDS_BETWEEN_LINES = 30  # in a log, where a bar cannot be redrawn


def watch(run: TrainingRun, console: Console) -> int:
    """Trains until the run ends, or else saves it and returns the signal that stopped it."""
    losses: deque[float] = deque(maxlen=20)
    logged = time.monotonic()
    times = deque([logged], maxlen=200)  # of recent steps, since a machine's load changes
    bar = Progress(
        BarColumn(),
        "{task.description}",
        console=console,
        transient=True,
        disable=not console.is_interactive,
    )
    task = bar.add_task("", total=run.steps, completed=run.step)
    with bar, _deferred(signal.SIGINT, signal.SIGTERM) as signals:
        for loss in run.train():
            losses.append(loss)
            times.append(now := time.monotonic())
            pace = (now - times[0]) / (len(times) - 1)
            left = timedelta(seconds=round(pace * (run.steps - run.step)))
            status = f"Step {run.step:,} of {run.steps:,}: loss {fmean(losses):.3f}, {left} left"
            bar.update(task, completed=run.step, description=status)
            if bar.disable and now > logged + _SECONDS_BETWEEN_LINES:
                console.out(status)
                logged = now
            if signals and run.step < run.steps:
                run.save()
                return signals[0]
    return 0


@contextmanager
def _deferred(*numbers: signal.Signals) -> Iterator[list[int]]:
    """Lists the signals that arrive. A second of one kind ends the process at once."""
    arrived: list[int] = []

    def note(number: int, _: object) -> None:
        arrived.append(number)
        signal.signal(number, signal.SIG_DFL)

    heeded = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
    handlers = {number: signal.signal(number, note) for number in heeded}
    try:
        yield arrived
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
