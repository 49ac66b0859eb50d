"""What a t5-small server costs when it is starting, idle, or given a long source."""

import time
from statistics import median

import click
import psutil

from benchmarks.harness.server import Server
from benchmarks.work import peak_bytes, reset_peak
from heedful import Client


def report_footprint() -> None:
    click.echo("\n### Footprint, t5-small\n")
    starts = []
    for _ in range(3):
        began = time.perf_counter()
        with Server():
            starts.append(time.perf_counter() - began)
    click.echo(f"- Ready in {median(starts):.1f} s.")

    with Server() as server, Client(server.target) as client:
        process = psutil.Process(server.process.pid)
        client.generate([5, 1], max_new_tokens=1)
        process.cpu_percent()
        time.sleep(5)
        click.echo(f"- Idle: {process.cpu_percent():.1f}% of a core.")

        at_rest, growth = process.memory_info().rss, []
        for length in (512, 1024, 2048, 4096):
            reset_peak(process.pid)
            client.generate([*range(5, 4 + length), 1], max_new_tokens=8)
            growth.append(f"{(peak_bytes(process.pid) - at_rest) / 1e6:.0f} MB for {length}")
        click.echo(
            f"- Peak over {at_rest / 1e6:.0f} MB at rest: {', '.join(growth)} source tokens."
        )
