"""The output projection alone, on random weights, for small and for multilingual vocabularies."""

import timeit
from functools import partial

import click
import torch

from heedful_model import _native
from heedful_model.backends.batch import BatchBuilder, Queries, Query
from heedful_model.backends.native import NativeOps, choose

_SIZES = {"t5-small": (32_128, 512), "mT5-small": (250_112, 512), "NLLB-600M": (256_206, 1024)}
_ROWS = (1, 4, 64)
_SCREENED, _UNSCREENED = 8, 17  # candidates. A query for more than 16 starts from 8-bit weights.


def report_screen(isa: str, cores: int) -> None:
    click.echo("\n### The output projection in int8: µs a row, and the same without the screen\n")
    click.echo(f"| Size | {' | '.join(f'{rows} at once' for rows in _ROWS)} |")
    click.echo("| --- |" + " ---: |" * len(_ROWS))
    for name, (vocabulary, width) in _SIZES.items():
        runtime = _native.Runtime(isa, cores, _native.Precision.int8)
        ops = NativeOps(runtime, _native.Cache(runtime, 1, 1, 1, 0))
        decoder = ops.embedding(torch.randn(max(_ROWS), width), 3 / width**0.5, None, None)
        network = ops.output(torch.randn(vocabulary, width), None)
        answer = partial(choose, network, decoder(_native.Program(runtime, 0)).program)
        cells = []
        for rows in _ROWS:
            batch = BatchBuilder().add(range(rows), range(rows)).build()
            calls = [
                partial(answer, batch, Queries.of([Query(row, k) for row in range(rows)]))
                for k in (_SCREENED, _UNSCREENED)
            ]
            rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(15)]
            cells.append(
                ", ".join(f"{1e6 * min(x) / rows:,.0f}" for x in zip(*rounds, strict=True))
            )
        click.echo(f"| {name}: {vocabulary:,} × {width} | {' | '.join(cells)} |")
