"""What twenty adapters of t5-small cost beside their base, in memory and in throughput."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

import click

from benchmarks.corpora import T5, Corpus
from benchmarks.harness.adapters import write_adapters
from benchmarks.harness.server import Server
from benchmarks.ours import time_heedful
from benchmarks.speed import Entry, race
from benchmarks.work import Work
from heedful import Client

COUNT, RANK = 20, 8
NOISE = 0.01  # It changes some outputs, and leaves them translations of the same length.
_MODULES = {"q and v, PEFT's default": ["q", "v"], "every linear layer": "all-linear"}


def report_adapters(runner: asyncio.Runner, corpus: Corpus, rounds: int) -> None:
    work, names = Work(T5, corpus, clients=64, beams=1), [f"adapter-{n}" for n in range(COUNT)]
    for title, modules in _MODULES.items():
        with tempfile.TemporaryDirectory() as temporary:
            folders = [Path(temporary, name) for name in names]
            write_adapters(T5, folders, NOISE, r=RANK, target_modules=modules)
            flags = [f"--model={folder.name}={folder}" for folder in folders]
            with Server("--model", T5) as alone, Server("--model", T5, *flags) as shared:
                each = (_resident(shared) - _resident(alone)) / COUNT
                spread = partial(time_heedful, runner, shared, {"models": names}, work)
                entries = [
                    Entry("The base, served alone", partial(time_heedful, runner, alone, {}, work)),
                    Entry(f"Spread over {COUNT} adapters", spread),
                ]
                race(f"Rank-{RANK} adapters on {title}, 64 clients", work, entries, rounds)
        click.echo(f"\nEach adapter adds {each / 1e6:.1f} MB.")


def _resident(server: Server) -> int:
    """Once each of its models has answered."""
    with Client(server.target) as client:
        for model in client.models():
            client.generate("Warm up.", model=model.name)
    return sum(process.memory_info().rss for process in server.processes())
