"""What int8 costs in BLEU or ROUGE-L, against our own float32."""

import json
from pathlib import Path

import click

from benchmarks import corpora
from benchmarks.corpora import BART, BUILD, DATA_HELP, FOLDER, T5, Corpus
from benchmarks.harness.server import Server
from heedful import Client

# How many sources each model gets, and how many points it may lose.
CASES = {T5: (3003, 0.3), "google/flan-t5-base": (1000, 0.5), BART: (35, 1.5)}


def outputs(model: str, precision: str, corpus: Corpus) -> list[str]:
    flags = ("--model", model, "--precision", precision, "--cache-mib", 8192)
    with Server(*flags) as server, Client(server.target, timeout=3600) as client:
        results = client.generate_many(corpus.sources, truncate=True, concurrency=64, progress=True)
        return [result.text for result in results]


def float32_outputs(model: str, corpus: Corpus) -> list[str]:
    """These are slow to make and no kernel changes them, so they are kept under build/."""
    path = BUILD / f"{model.replace('/', '--')}.float32.json"
    kept: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
    if not kept.keys() >= set(corpus.sources):
        kept |= dict(zip(corpus.sources, outputs(model, "float32", corpus), strict=True))
        BUILD.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(kept))
    return [kept[source] for source in corpus.sources]


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, required=True, help=DATA_HELP)
@click.option(
    "--model", "models", type=click.Choice(list(CASES)), multiple=True, default=list(CASES)
)
def main(data: Path, models: tuple[str, ...]) -> None:
    missed = []
    for model in models:
        count, allowed = CASES[model]
        corpus = (corpora.articles(data) if model == BART else corpora.sentences(data)).first(count)
        exact, fast = float32_outputs(model, corpus), outputs(model, "int8", corpus)
        before, after = corpus.judge(exact), corpus.judge(fast)
        assert before is not None
        assert after is not None
        same = sum(a == b for a, b in zip(exact, fast, strict=True)) / len(exact)
        click.echo(
            f"{model}, {len(exact)} sources: {corpus.metric} {before:.2f} in float32 and"
            f" {after:.2f} in int8; {same:.1%} of outputs are identical"
        )
        if after < before - allowed:
            missed.append(f"{model} loses more than {allowed}")
    if missed:
        raise click.ClickException("; ".join(missed))


if __name__ == "__main__":
    main()
