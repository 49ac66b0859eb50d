"""The time that `rank` takes for twenty short labels on a long source, beside that for one."""

import time
from statistics import median

import click

from benchmarks import corpora
from benchmarks.harness.server import Server
from heedful import Client

LABELS = (
    "politics, business, sport, science, health, travel, weather, crime, education, technology,"
    " art and music, real estate, food and drink, religion, the environment, fashion, cars,"
    " world news, local news, opinion"
)
SOURCE_TOKENS = 512
ALLOWED_RATIO = 3


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=15, show_default=True)
def main(rounds: int) -> None:
    labels, text = LABELS.split(", "), " ".join(corpora.sentences(None).sources * 20)
    with Server(f"--max-source-tokens={SOURCE_TOKENS}") as server, Client(server.target) as client:
        source = client.tokenize(text, truncate=True)

        def seconds(candidates: list[str]) -> float:
            began = time.perf_counter()
            client.rank(source, candidates)
            return time.perf_counter() - began

        seconds(labels)  # to warm up
        times = [(seconds(labels[:1]), seconds(labels)) for _ in range(rounds)]
    ratios = [many / one for one, many in times]  # within a round, since a machine's speed drifts
    one, many = (1000 * median(column) for column in zip(*times, strict=True))
    click.echo(f"{len(source)} tokens: 1 label {one:.0f} ms, {len(labels)} labels {many:.0f} ms")
    click.echo(f"{median(ratios):.2f} times ({min(ratios):.2f}–{max(ratios):.2f})")
    if median(ratios) > ALLOWED_RATIO:
        raise click.ClickException(f"that is more than {ALLOWED_RATIO} times")


if __name__ == "__main__":
    main()
