"""Throughput over HTTP beside gRPC: the same server, sentences and number of calls in flight."""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click
import h11

from benchmarks import corpora
from benchmarks.corpora import DATA_HELP, FOLDER
from benchmarks.harness.server import Server
from heedful import AsyncClient

LEAST_SHARE = 0.85  # of gRPC's throughput

Caller = Callable[[Iterator[str]], Awaitable[None]]


async def over_grpc(client: AsyncClient, streams: bool, texts: Iterator[str]) -> None:
    for text in texts:
        if streams:
            assert [piece async for piece in client.stream(text)]
        else:
            assert (await client.generate(text)).text


async def over_http(url: str, path: str, field: str, texts: Iterator[str]) -> None:
    """One connection, kept alive. A full-featured client would take cores from the server."""
    address, http = urlsplit(url), h11.Connection(h11.CLIENT)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    with closing(writer):
        for text in texts:
            body, answer = json.dumps({field: text}).encode(), b""
            headers = [("host", address.netloc), ("content-length", str(len(body)))]
            head = http.send(h11.Request(method="POST", target=path, headers=headers))
            writer.write(head + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    http.receive_data(await reader.read(1 << 16))
                elif isinstance(event, h11.Data):
                    answer += event.data
            http.start_next_cycle()
            *_, last = [json.loads(x.removeprefix(b"data: ")) for x in answer.splitlines() if x]
            assert "error" not in last


async def measure(server: Server, texts: list[str], calls: int, rounds: int) -> bool:
    async def rate(caller: Caller) -> float:
        waiting, began = iter(texts), time.perf_counter()
        await asyncio.gather(*(caller(waiting) for _ in range(calls)))
        return len(texts) / (time.perf_counter() - began)

    async with AsyncClient(server.target) as client:
        http = partial(partial, over_http, server.url)
        ways: dict[str, tuple[Caller, str]] = {  # and what each is held to
            "Generate": (partial(over_grpc, client, False), ""),
            "/api/generate": (http("/api/generate", "text"), "Generate"),
            "/v1/completions": (http("/v1/completions", "prompt"), "Generate"),
            "StreamGenerate": (partial(over_grpc, client, True), ""),
            "/api/stream-generate": (http("/api/stream-generate", "text"), "StreamGenerate"),
        }
        await rate(ways["Generate"][0])  # to warm up
        found = [{name: await rate(way[0]) for name, way in ways.items()} for _ in range(rounds)]

    click.echo("| | Sentences/s | Of gRPC's |\n| --- | ---: | ---: |")
    shares = []
    for name, (_, rival) in ways.items():
        shares.append(statistics.median(one[name] / one[rival or name] for one in found))
        speed = statistics.median(one[name] for one in found)
        click.echo(f"| `{name}` | {speed:.1f} | {f'{shares[-1]:.0%}' if rival else ''} |")
    return min(shares) >= LEAST_SHARE


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, help=DATA_HELP)
@click.option("--lines", type=click.IntRange(1), default=384, show_default=True)
@click.option("--calls", type=click.IntRange(1), default=32, show_default=True, help="In flight.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(data: Path | None, lines: int, calls: int, rounds: int) -> None:
    texts = (corpora.sentences(data).sources * lines)[:lines]
    with Server("--http-port=0") as server:
        if not asyncio.run(measure(server, texts, calls, rounds)):
            raise click.ClickException(f"HTTP keeps under {LEAST_SHARE:.0%} of gRPC's throughput")


if __name__ == "__main__":
    main()
