"""Latency against offered load, with requests that arrive at random."""

import asyncio
import random
import time
from itertools import accumulate, cycle
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness.server import Server
from heedful import AsyncClient

_SHARES = (0.2, 0.4, 0.6, 0.75, 0.9, 1.0)  # of capacity
_REQUESTS = 512


async def report_load(sources: list[str], plot: Path) -> None:
    with Server() as server:
        async with AsyncClient(server.target) as client:
            texts = [text for text, _ in zip(cycle(sources), range(_REQUESTS), strict=False)]
            began = time.perf_counter()
            await asyncio.gather(*map(client.generate, texts))
            capacity = _REQUESTS / (time.perf_counter() - began)
            rates = [share * capacity for share in _SHARES]
            waits = [await _offer(client, texts, rate) for rate in rates]

    p50, p99 = 1000 * np.percentile(waits, [50, 99], axis=1)
    click.echo(
        f"\n### Latency against load, t5-small, greedy (capacity {capacity:.1f} requests/s)\n"
    )
    click.echo("| Requests/s | p50 ms | p99 ms |\n| ---: | ---: | ---: |")
    for row in zip(rates, p50, p99, strict=True):
        click.echo("| {:.1f} | {:.0f} | {:.0f} |".format(*row))

    figure = Figure(figsize=(6.4, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(rates, p99, "o-", label="p99")
    axes.plot(rates, p50, "o-", label="p50")
    axes.axvline(capacity, color="grey", linestyle=":", label="capacity")
    axes.set(xlabel="Offered load (sentences/s)", ylabel="Latency (ms)", xlim=0, ylim=0)
    axes.set_title("t5-small, int8, greedy, random arrivals")
    axes.grid(alpha=0.3)
    axes.legend()
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot)
    click.echo(f"\nThe plot is in {plot}.")


async def _offer(client: AsyncClient, texts: list[str], rate: float) -> list[float]:
    """Counts from when each request was due, so that a late client cannot hide a slow server."""
    rng, start = random.Random(0), time.perf_counter()

    async def send(text: str, due: float) -> float:
        await asyncio.sleep(due - time.perf_counter())
        await client.generate(text)
        return time.perf_counter() - due

    arrivals = accumulate((rng.expovariate(rate) for _ in texts), initial=start)
    return await asyncio.gather(*map(send, texts, arrivals))
