"""Throughput and latency beside the rivals, in alternating rounds."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.ceiling import Machine
from benchmarks.harness.server import Server
from benchmarks.ours import time_heedful
from benchmarks.rivals import Rival
from benchmarks.work import Timing, Work
from heedful import Client

_RIVALS = {
    "int8": "CTranslate2 int8",
    "float16": "CTranslate2 float16",
    "float32": "CTranslate2 float32",
    "transformers": "Transformers",
}


class Entry(NamedTuple):
    name: str
    run: Callable[[], Timing]
    precision: str = ""  # ours


class Track:
    """Starts each contender for one model when it is first entered."""

    def __init__(
        self,
        stack: ExitStack,
        runner: asyncio.Runner,
        cores: int,
        device: str,
        flags: Sequence[str],
    ) -> None:
        self._stack, self._runner, self._cores = stack, runner, cores
        self._device, self._flags = device, ("--device", device, *flags)
        self._servers: dict[str, Server] = {}
        self._rivals: dict[str, Rival] = {}

    def heedful(self, work: Work, note: str = "", precision: str = "int8", **options: Any) -> Entry:
        if precision not in self._servers:
            env = {} if self._device == "cpu" else {"HEEDFUL_ISA": ""}
            server = Server("--model", work.model, "--precision", precision, *self._flags, env=env)
            self._servers[precision] = self._stack.enter_context(server)
        run = partial(time_heedful, self._runner, self._servers[precision], options)
        run(replace(work, corpus=replace(work.corpus, sources=["Warm up."])))
        with Client(self._servers[precision].target) as client:
            (model,) = client.models()
        return Entry(f"Heedful {model.precision}{note}", partial(run, work), model.precision)

    def rival(self, work: Work, engine: str) -> Entry:
        if engine not in self._rivals:
            rival = Rival(engine, work.model, self._device)
            self._rivals[engine] = self._stack.enter_context(closing(rival))
        rival = self._rivals[engine]
        setting = rival.tune(work, self._cores)
        return Entry(f"{_RIVALS[engine]} ({setting})", partial(rival.time, work, setting))


@contextmanager
def track(
    runner: asyncio.Runner, cores: int, device: str = "cpu", flags: Sequence[str] = ()
) -> Iterator[Track]:
    """`flags` are for our server."""
    with ExitStack() as stack:
        yield Track(stack, runner, cores, device, flags)


def crowded(entry: Entry) -> Entry:
    """The same entry, while another process computes without a pause."""

    def run() -> Timing:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return entry.run()
            finally:
                neighbour.kill()

    return Entry(f"{entry.name}, beside a busy process", run)


def race(
    title: str, work: Work, entries: list[Entry], rounds: int, machine: Machine | None = None
) -> list[list[Timing]]:
    """Prints a table, and returns the timings. The first entry is the baseline, the second ours."""
    timings: dict[str, list[Timing]] = {entry.name: [] for entry in entries}
    for number in range(rounds):
        for entry in entries[:: -1 if number % 2 else 1]:
            timings[entry.name].append(entry.run())

    baseline, ours, *_ = timings.values()
    click.echo(f"\n### {title}, {len(work.corpus.sources)} sources\n")
    click.echo(f"| | Tokens/s | Ratio (range) | p50 ms | p99 ms | Peak MB | {work.corpus.metric} |")
    click.echo("| --- |" + " ---: |" * 6)
    for name, runs in timings.items():
        waits = [1000 * one.seconds for run in runs for one in run.answers if one.seconds]
        quality = work.corpus.judge([answer.text for answer in runs[0].answers])
        cells = [
            name,
            f"{median(run.rate for run in runs):.1f}",
            "1" if runs is baseline else ratio(runs, baseline),
            *(f"{np.percentile(waits, rank):.0f}" if waits else "" for rank in (50, 99)),
            f"{max(run.peak_bytes for run in runs) / 1e6:.0f}",
            "" if quality is None else f"{quality:.1f}",
        ]
        click.echo(f"| {' | '.join(cells)} |")
    if machine:
        ceiling = machine.ceiling(work, ours[0], entries[1].precision)
        headroom = ceiling / median(run.rate for run in baseline)
        click.echo(f"| Ceiling | {ceiling:.1f} | {headroom:.2f} | | | | |")
    return list(timings.values())


def ratio(runs: list[Timing], baseline: list[Timing]) -> str:
    """The median and range of the ratios within each round, since a machine's speed drifts."""
    ratios = [run.rate / base.rate for run, base in zip(runs, baseline, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
