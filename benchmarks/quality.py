"""What int8 costs against our own float32: in BLEU or ROUGE-L, and in KL divergence."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks import corpora
from benchmarks.corpora import BART, BUILD, DATA_HELP, FLAN_T5, FOLDER, T5, Corpus
from benchmarks.harness.server import Server
from heedful import Client


class Case(NamedTuple):
    counts: tuple[int, ...]  # it is judged on the first so many sources, for each of these
    allowed: float  # the points that it may lose
    sampled: int  # sources, for the divergence


CASES = {
    T5: Case((3003,), 0.3, 300),
    FLAN_T5: Case((1000, 3003), 0.5, 300),
    BART: Case((35,), 1.5, 16),
}
_MANY: dict[str, Any] = {"truncate": True, "concurrency": 64, "progress": True}


@contextmanager
def serving(model: str, precision: str) -> Iterator[Client]:
    flags = ("--model", model, "--precision", precision, "--cache-mib", 8192)
    with Server(*flags) as server, Client(server.target, timeout=3600) as client:
        yield client


def texts(client: Client, sources: list[str]) -> Iterator[str]:
    return (result.text for result in client.generate_many(sources, **_MANY))


def samples(client: Client, sources: list[str]) -> Iterator[tuple[list[int], list[float]]]:
    """For each source, tokens drawn from the model's own distribution, and their logprobs."""
    unedited: dict[str, Any] = {"num_beams": 1, "no_repeat_ngram_size": 0, "min_new_tokens": 0}

    def draw(source: str) -> tuple[list[int], list[float]]:
        result = client.generate(
            source,
            do_sample=True,
            top_k=0,
            seed=zlib.crc32(source.encode()),
            max_new_tokens=64,
            logprobs=True,
            truncate=True,
            **unedited,
        )
        return list(result.token_ids), list(result.logprobs or ())

    with ThreadPoolExecutor(32) as pool:  # Each needs a seed of its own, so each is a call.
        yield from pool.map(draw, sources)


def in_float32(
    model: str, make: Callable[[Client, list[str]], Iterable[Any]], sources: list[str]
) -> list[Any]:
    """These are slow to make, and change by rounding at most, so they are kept under build/."""
    path = BUILD / f"{model.replace('/', '--')}.float32-{make.__name__}.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    if missing := [source for source in sources if source not in kept]:
        with serving(model, "float32") as client:
            kept |= dict(zip(missing, make(client, missing), strict=True))
        BUILD.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(kept))
    return [kept[source] for source in sources]


def divergence(client: Client, sources: list[str], drawn: list[Any]) -> float:
    """KL(float32 ‖ the client's precision), in nats a token, from float32's `samples`.

    With r the ratio of a drawn token's two probabilities, -log r has that mean. Adding r - 1,
    whose mean is zero, takes away nearly all of its variance.
    """
    tokens, exact = zip(*drawn, strict=True)
    scored = client.score_many(zip(sources, tokens, strict=True), **_MANY)
    log_ratio = np.concatenate([result.logprobs or () for result in scored]) - np.concatenate(exact)
    return float(np.mean(np.expm1(log_ratio) - log_ratio))


def loss(model: str, corpus: Corpus, exact: list[str], fast: list[str]) -> float:
    before, after = corpus.judge(exact), corpus.judge(fast)
    assert before is not None
    assert after is not None
    same = sum(a == b for a, b in zip(exact, fast, strict=True)) / len(exact)
    click.echo(
        f"{model}, {len(exact)} sources: {corpus.metric} {before:.2f} in float32 and"
        f" {after:.2f} in int8; {same:.1%} of outputs are identical"
    )
    return before - after


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, required=True, help=DATA_HELP)
@click.option(
    "--model", "models", type=click.Choice(list(CASES)), multiple=True, default=list(CASES)
)
def main(data: Path, models: tuple[str, ...]) -> None:
    missed = []
    for model in models:
        counts, allowed, sampled = CASES[model]
        corpus = corpora.articles(data) if model == BART else corpora.sentences(data)
        sources = corpus.sources[: max(counts)]
        exact = in_float32(model, texts, sources)
        drawn = in_float32(model, samples, sources[:sampled])
        with serving(model, "int8") as client:
            fast = list(texts(client, sources))
            click.echo(f"{model}: KL {divergence(client, sources[:sampled], drawn):.5f} a token")
        for count in counts:
            if loss(model, corpus.first(count), exact[:count], fast[:count]) > allowed:
                missed.append(f"{model} loses more than {allowed} on {count} sources")
    if missed:
        raise click.ClickException("; ".join(missed))


if __name__ == "__main__":
    main()
