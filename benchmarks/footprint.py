"""What a t5-small server costs when it is starting, idle, or given a long source."""

import time
from statistics import median

import click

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
        processes = server.processes()
        pids = [process.pid for process in processes]
        client.generate([5, 1], max_new_tokens=1)
        sum(process.cpu_percent() for process in processes)
        time.sleep(5)
        click.echo(f"- Idle: {sum(process.cpu_percent() for process in processes):.1f}% of a core.")

        resident = [process.memory_info().rss for process in processes]
        click.echo(f"- A front end takes {resident[1] / 1e6:.0f} MB.")
        at_rest, growth = sum(resident), []
        for length in (512, 1024, 2048, 4096):
            reset_peak(*pids)
            client.generate([*range(5, 4 + length), 1], max_new_tokens=8)
            growth.append(f"{(sum(map(peak_bytes, pids)) - at_rest) / 1e6:.0f} MB for {length}")
        click.echo(
            f"- Peak over {at_rest / 1e6:.0f} MB at rest: {', '.join(growth)} source tokens."
        )
