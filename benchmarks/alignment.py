"""The alignment error rate on the NAACL 2003 test sets, in percent."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.corpora import FOLDER, T5, read_lines
from benchmarks.harness.server import Server
from heedful import Client
from heedful.cli.align import word_pairs
from heedful_model.checkpoint.hub import locate

Pairs = set[tuple[int, int]]

# Each language's files, whether English is their second side, and the most error t5-small may make.
SETS = {"French": ("enfr", False, 8.0), "Romanian": ("roen", True, 25.5)}


class Judged(NamedTuple):
    found: Pairs
    sure: Pairs
    possible: Pairs  # the sure ones too


def error_rate(sentences: Sequence[Judged]) -> float:
    right = sum(len(found & sure) + len(found & possible) for found, sure, possible in sentences)
    return 100 * (1 - right / sum(len(found) + len(sure) for found, sure, _ in sentences))


def judge(client: Client, stem: Path, language: str, is_swapped: bool) -> list[Judged]:
    step = -1 if is_swapped else 1
    sides = [read_lines(stem.with_suffix(suffix)) for suffix in (".src", ".tgt")[::step]]
    pairs = list(zip(sides[0], sides[1], strict=True))
    results = client.score_many(pairs, prefix=f"translate English to {language}: ", align=True)
    judged = []
    for pair, result, gold in zip(
        pairs, results, read_lines(stem.with_suffix(".gold")), strict=True
    ):
        links = [link[::step] for link in re.findall(r"(\d+)([-p])(\d+)", gold)]
        possible = {(int(i) - 1, int(j) - 1) for i, _, j in links}
        sure = {(int(i) - 1, int(j) - 1) for i, kind, j in links if kind == "-"}
        judged.append(Judged(set(word_pairs(*pair, result.alignment or ())), sure, possible))
    return judged


@click.command(help=__doc__)
@click.option(
    "--data", type=FOLDER, required=True, help="A folder with align/{enfr,roen}.{src,tgt,gold}."
)
@click.option("--model", default=T5, show_default=True, help="One that takes T5's prefixes.")
@click.option("--uncalibrated", is_flag=True, help="Use the default heads.")
def main(data: Path, model: str, uncalibrated: bool) -> None:
    missed = []
    source = locate(model).folder if uncalibrated else model  # no calibration ships for a folder
    with Server("--model", source) as server, Client(server.target, timeout=3600) as client:
        for language, (stem, is_swapped, allowed) in SETS.items():
            judged = judge(client, data / "align" / stem, language, is_swapped)
            rate = error_rate(judged)
            click.echo(
                f"{model}, English-{language}: {rate:.1f} on all {len(judged)} pairs;"
                f" {error_rate(judged[::2]):.1f} on the odd lines, which set the thresholds,"
                f" and {error_rate(judged[1::2]):.1f} on the even ones"
            )
            if model == T5 and not uncalibrated and rate > allowed:
                missed.append(f"English-{language} is above {allowed}")
    if missed:
        raise click.ClickException("; ".join(missed))


if __name__ == "__main__":
    main()
