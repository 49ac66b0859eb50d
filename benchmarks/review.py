"""How well `check` finds bad outputs, what `repair` gains, and whether `cite` is right."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, TypeAlias

import click
import numpy as np
import sacrebleu

from benchmarks import corpora
from benchmarks.harness.server import Server
from heedful import Client, Result
from heedful_server.review.evidence import sentence_spans

Verdicts: TypeAlias = Iterator[tuple[str, bool]]

_SERIOUS = {"omission", "addition", "repetition", "untranslated"}
_BAD, _GOOD = 25, 55  # chrF
_ROUND = 125  # lines. The three ways take turns, since a machine's speed drifts.
_MOSTLY = 0.6  # of an output sentence's words, in order, in one sentence of the source


def hallucinations(data: Path, lines: int) -> Verdicts:
    rows = list(map(json.loads, corpora.read_lines(data / "hallucinations/deen.jsonl")))
    pairs = [(row["english"], row["german"]) for row in rows]  # T5 translates from English.
    with Server() as server, Client(server.target) as client:
        scored = client.score_many(pairs, target_language="de", check=True, concurrency=64)
        risks = np.array([result.risk for result in scored])
    for label, least in (("hallucination", 0.92), ("omission", 0.83)):
        is_bad = np.array([row[label] for row in rows])
        area = (1 + np.sign(risks[is_bad, None] - risks[~is_bad]).mean()) / 2
        yield (
            f"risk ranks each {label} with an area under the ROC curve of {area:.3f}",
            area >= least,
        )


def news(data: Path, lines: int) -> Verdicts:
    corpus = corpora.sentences(data).first(lines)
    results: dict[str, list[Result]] = {"plain": [], "check": [], "repair": []}
    seconds = dict.fromkeys(results, 0.0)
    with Server() as server, Client(server.target) as client:
        for at in range(0, lines, _ROUND):
            for way, found in results.items():
                options: dict[str, Any] = {"concurrency": 64} | (
                    {} if way == "plain" else {way: True}
                )
                began = time.perf_counter()
                found += client.generate_many(corpus.sources[at : at + _ROUND], **options)
                seconds[way] += time.perf_counter() - began

    texts = {way: [result.text for result in found] for way, found in results.items()}
    yield "check changes no output", texts["check"] == texts["plain"]
    judged = zip(texts["plain"], corpus.references, strict=True)
    chrf = np.array([sacrebleu.sentence_chrf(text, [truth]).score for text, truth in judged])
    warned = np.array([any(x.kind in _SERIOUS for x in one.warnings) for one in results["check"]])
    bad, good = warned[chrf < _BAD], warned[chrf >= _GOOD]
    yield (
        f"{bad.mean():.0%} of the {len(bad)} with chrF under {_BAD} are warned of",
        bad.mean() >= 0.6,
    )
    yield f"{good.mean():.1%} of the {len(good)} with {_GOOD} or more are", good.mean() <= 0.03
    kept = seconds["plain"] / seconds["check"]
    yield (
        f"check warns of {warned.mean():.0%} of all, and keeps {kept:.0%} of throughput",
        kept >= 0.85,
    )

    before, after = (corpus.judge(texts[way]) or 0 for way in ("plain", "repair"))
    methods = Counter(result.repair.method for result in results["repair"] if result.repair)
    yield (
        f"repair takes BLEU from {before:.2f} to {after:.2f}: {dict(methods)}",
        after >= before + 0.7,
    )
    times = seconds["repair"] / seconds["plain"]
    yield f"repair takes {times:.2f} times as long", times <= 1.6


def citations(data: Path, lines: int) -> Verdicts:
    right = []
    with Server("--model", corpora.BART) as server, Client(server.target, timeout=7200) as client:
        articles = corpora.articles(data).sources
        for result in client.generate_many(articles, cite=True, truncate=True, concurrency=4):
            source = result.source_text or ""
            spans = sentence_spans(source, (0, len(source)), "en")
            for citation in result.citations or ():
                output = result.text[slice(*citation.target)]
                shares = [_copied_share(output, source[slice(*span)]) for span in spans]
                if (
                    len(
                        origins := [
                            x for x, share in zip(spans, shares, strict=True) if share >= _MOSTLY
                        ]
                    )
                    == 1
                ):
                    right.append([start for start, _ in citation.sources[:1]] == [origins[0][0]])
    share = float(np.mean(right))
    yield f"of {len(right)} copied sentences, {share:.1%} cite their origin first", share >= 0.95


def _copied_share(output: str, source: str) -> float:
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (output, source))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(1, len(ours))


_PARTS: dict[str, Callable[[Path, int], Verdicts]] = {
    part.__name__: part for part in (hallucinations, news, citations)
}


@click.command(help=__doc__)
@click.option("--data", type=corpora.FOLDER, required=True, help=corpora.DATA_HELP)
@click.option("--lines", type=click.IntRange(1), default=1000, show_default=True, help="Of news.")
@click.option("--only", type=click.Choice(list(_PARTS)), multiple=True)
def main(data: Path, lines: int, only: Sequence[str]) -> None:
    failed = False
    for name in only or _PARTS:
        for claim, holds in _PARTS[name](data, lines):
            click.echo(f"- {'ok' if holds else 'FAILED'}: {claim}")
            failed |= not holds
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
