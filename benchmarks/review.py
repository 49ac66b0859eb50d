"""How well `check` finds bad outputs, what `repair` gains, and whether `cite` is right."""

import json
import re
import string
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, TypeAlias

import click
import numpy as np
import sacrebleu
from numpy.typing import NDArray

from benchmarks import corpora
from benchmarks.harness.server import Server
from heedful import Client, Result
from heedful_server.review.evidence import sentence_spans

Verdicts: TypeAlias = Iterator[tuple[str, bool]]

_SERIOUS = {"omission", "addition", "repetition", "untranslated", "language"}
_PLAIN = {"unknown_output", "number", "untranslated"}
_BAD, _GOOD = 25, 55  # chrF
_ROUND = 250  # lines. The three ways take turns, since a machine's speed drifts.
_IN_FRENCH = 200  # lines
_MOSTLY = 0.6  # of an output sentence's words, in order, in one sentence of the source


def hallucinations(
    data: Path,
) -> Verdicts:
    rows = list(map(json.loads, corpora.read_lines(data / "hallucinations/deen.jsonl")))
    pairs = [(row["english"], row["german"]) for row in rows]  # T5 translates from English.
    with Server() as server, Client(server.target) as client:
        scored = client.score_many(pairs, target_language="de", check=True, concurrency=64)
        risks = np.array([result.risk for result in scored])
    for label, least in (("hallucination", 0.92), ("omission", 0.83)):
        is_bad = np.array([row[label] for row in rows])
        area = _area(risks[is_bad], risks[~is_bad])
        yield (
            f"risk ranks each {label} with an area under the ROC curve of {area:.3f}",
            area >= least,
        )


def news(data: Path) -> Verdicts:
    corpus = corpora.sentences(data)
    results: dict[str, list[Result]] = {"plain": [], "check": [], "repair": []}
    seconds = dict.fromkeys(results, 0.0)
    with Server() as server, Client(server.target) as client:
        client.generate(corpus.sources[0], check=True)  # This loads the language identifier.
        for at in range(0, len(corpus.sources), _ROUND):
            for way, found in results.items():
                options: dict[str, Any] = {} if way == "plain" else {way: True}
                began = time.perf_counter()
                found += client.generate_many(
                    corpus.sources[at : at + _ROUND], concurrency=64, **options
                )
                seconds[way] += time.perf_counter() - began
    plain, checked, repaired = results.values()
    yield "check changes no output", _texts(checked) == _texts(plain)
    kept = seconds["plain"] / seconds["check"]
    yield f"check keeps {kept:.0%} of throughput", kept >= 0.85
    yield from _warnings(checked, corpus.references)
    yield from _repairs(checked, repaired, corpus.references)
    times = seconds["repair"] / seconds["plain"]
    yield f"repair takes {times:.2f} times as long", times <= 1.6


def _warnings(results: list[Result], references: list[str]) -> Verdicts:
    risks, is_faulty = np.array([x.risk for x in results]), _warned(results, _PLAIN)
    area = _area(risks[is_faulty], risks[[not x.warnings for x in results]])
    yield (
        f"risk ranks the {is_faulty.sum()} outputs with a hole, a changed number or untranslated"
        f" text above those with no warning with an area of {area:.3f}",
        area >= 0.95,
    )
    judged = zip(_texts(results), references, strict=True)
    chrf = np.array([sacrebleu.sentence_chrf(text, [truth]).score for text, truth in judged])
    warned = _warned(results, _SERIOUS)
    bad, good = warned[chrf < _BAD], warned[chrf >= _GOOD]
    yield (
        f"{bad.mean():.1%} of the {len(bad)} with chrF under {_BAD} are warned of,"
        f" and {warned.mean():.1%} of all",
        bad.mean() >= 0.6,
    )
    yield f"{good.mean():.1%} of the {len(good)} with {_GOOD} or more are", good.mean() <= 0.03
    share = _warned(results, {"language"}).mean()
    yield f"language is given for {share:.2%}, so it is wrong in no more", share <= 0.003


def _repairs(first: list[Result], repaired: list[Result], references: list[str]) -> Verdicts:
    for name, metric in (("BLEU", sacrebleu.corpus_bleu), ("chrF", sacrebleu.corpus_chrf)):
        before, after = (metric(_texts(x), [references]).score for x in (first, repaired))
        yield f"repair takes {name} from {before:.2f} to {after:.2f}", after >= before
    methods = Counter(x.repair.method for x in repaired if x.repair)
    old, new = (np.array([x.risk for x in results]) for results in (first, repaired))
    yield (
        f"repair takes plain faults from {sum(old >= 0.6)} to {sum(new >= 0.6)} outputs, and raises"
        f" the risk of {sum(new > old)}: {dict(methods.most_common())}",
        not any(new > old),
    )


def languages(data: Path) -> Verdicts:
    """People's German is right by definition, and the model's French is wrong for German."""
    english, german = (corpora.read_lines(data / f"wmt14/newstest2014.{x}") for x in ("en", "de"))
    with Server() as server, Client(server.target) as client:
        french = _texts([*client.generate_many(english[:_IN_FRENCH], target_language="fr")])

        def share(targets: list[str]) -> float:
            pairs = list(zip(english, targets, strict=False))
            scored = client.score_many(pairs, target_language="de", check=True, concurrency=64)
            return float(_warned(list(scored), {"language"}).mean())

        wrongly, rightly = share(german), share(french)
    yield f"language is given for {wrongly:.2%} of the German references", wrongly <= 0.003
    yield f"language is given for {rightly:.1%} of {len(french)} French outputs", rightly >= 0.95


def answers(data: Path) -> Verdicts:
    rows = list(map(json.loads, corpora.read_lines(data / "xquad/en.jsonl")))
    sources = [f"question: {row['question']} context: {row['passage']}" for row in rows]
    with Server() as server, Client(server.target) as client:
        results = list(client.generate_many(sources, check=True, cite=True))
    is_right, is_cited = np.zeros((2, len(rows)), bool)
    for index, (row, source, result) in enumerate(zip(rows, sources, results, strict=True)):
        start = len(source) - len(row["passage"]) + row["start"]
        firsts = [span for citation in result.citations or () for span in citation.sources][:1]
        is_right[index] = _bare(result.text) == _bare(row["answer"])
        is_cited[index] = any(first <= start < last for first, last in firsts)
    share, risks = is_cited[is_right].mean(), np.array([x.risk for x in results])
    yield (
        f"of {is_right.sum()} right answers in {len(rows)}, {share:.1%} cite the gold sentence",
        share >= 0.95,
    )
    area = _area(risks[~is_right], risks[is_right])
    yield f"risk ranks wrong answers with an area of {area:.3f}", area >= 0.8


def citations(data: Path) -> Verdicts:
    right = []
    with Server("--model", corpora.BART) as server, Client(server.target, timeout=7200) as client:
        articles = corpora.articles(data).sources
        for result in client.generate_many(articles, cite=True, truncate=True, concurrency=4):
            source = result.source_text or ""
            spans = sentence_spans(source, (0, len(source)), "en")
            for citation in result.citations or ():
                output = result.text[slice(*citation.target)]
                shares = [_copied_share(output, source[slice(*span)]) for span in spans]
                origins = [x for x, share in zip(spans, shares, strict=True) if share >= _MOSTLY]
                if len(origins) == 1:
                    right.append([start for start, _ in citation.sources[:1]] == [origins[0][0]])
    share = float(np.mean(right))
    yield f"of {len(right)} copied sentences, {share:.1%} cite their origin first", share >= 0.95


def _copied_share(output: str, source: str) -> float:
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (output, source))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(1, len(ours))


def _bare(answer: str) -> list[str]:
    """Without case, punctuation and articles, as SQuAD compares answers."""
    words = answer.lower().translate(str.maketrans("", "", string.punctuation)).split()
    return [word for word in words if word not in ("a", "an", "the")]


def _texts(results: list[Result]) -> list[str]:
    return [result.text for result in results]


def _warned(results: list[Result], kinds: set[str]) -> NDArray[np.bool_]:
    return np.array([any(x.kind in kinds for x in result.warnings) for result in results])


def _area(bad: NDArray[Any], good: NDArray[Any]) -> float:
    """Under the ROC curve: how often a bad output has more risk than a good one."""
    return float((1 + np.sign(bad[:, None] - good).mean()) / 2)


_PARTS: dict[str, Callable[[Path], Verdicts]] = {
    part.__name__: part for part in (hallucinations, news, languages, answers, citations)
}


@click.command(help=__doc__)
@click.option("--data", type=corpora.FOLDER, required=True, help=corpora.DATA_HELP)
@click.option("--only", type=click.Choice(list(_PARTS)), multiple=True)
def main(data: Path, only: Sequence[str]) -> None:
    failed = False
    for name in only or _PARTS:
        for claim, holds in _PARTS[name](data):
            click.echo(f"- {'ok' if holds else 'FAILED'}: {claim}")
            failed |= not holds
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
