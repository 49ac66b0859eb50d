"""What the check of int8 finds in real checkpoints, and what it adds to their first start."""

import re
import tempfile
import time
from pathlib import Path

import click

from benchmarks.corpora import BART, FLAN_T5, T5
from benchmarks.harness.server import Server
from heedful_model.checkpoint.hub import locate

MODELS = T5, "google-t5/t5-base", "google/flan-t5-small", FLAN_T5, BART


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.argument("models", nargs=-1)
def main(rounds: int, models: tuple[str, ...]) -> None:
    click.echo("| Model | Error | Start, s | With the check | With it remembered |")
    click.echo("| --- |" + " ---: |" * 4)
    for model in models or MODELS:
        folder = locate(model).folder  # As a folder, it is not known to have been measured.
        starts = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as kept:
                starts.append([_start(folder, x, kept) for x in ("int8", "auto", "auto")])
        [error] = re.findall(r"off by ([\d.]+\d)", starts[0][1][1])
        # Noise only ever adds time, so the quickest start of each kind is compared.
        plain, first, again = (min(start[n][0] for start in starts) for n in range(3))
        ratios = f"×{first / plain:.2f} | ×{again / plain:.2f}"
        click.echo(f"| {model} | {error} | {plain:.1f} | {ratios} |")


def _start(folder: Path, precision: str, kept: str) -> tuple[float, str]:
    """Its seconds, and its log."""
    began = time.perf_counter()
    with Server(
        "--model", folder, "--precision", precision, env={"HF_ASSETS_CACHE": kept}
    ) as server:
        return time.perf_counter() - began, "".join(server.log)


if __name__ == "__main__":
    main()
