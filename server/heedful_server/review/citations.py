"""The source's sentences behind each sentence of the output."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation
from heedful_server.review.evidence import Evidence, citable_spans, sentence_spans

_LEAST_SHARE = 0.15  # of a sentence's links, by weight and length. Less is a word found by chance.


def cite(evidence: Evidence, source_language: str, target_language: str) -> Iterator[Citation]:
    sources = citable_spans(evidence.source.text, evidence.source.extent, source_language)
    target, language = evidence.target, target_language or source_language
    targets = sentence_spans(target.text, target.extent, language)
    if not targets and target.text.strip():  # It has no words, but may be a figure.
        targets = [target.extent]
    drawn: list[dict[Span, float]] = [defaultdict(float) for _ in targets]
    for link in evidence.links if sources and targets else ():
        source, letters = sources[_index(sources, link.source)], link.target[1] - link.target[0]
        drawn[_index(targets, link.target)][source] += link.weight * letters
    for place, weights in zip(targets, drawn, strict=True):
        least = min(_LEAST_SHARE * sum(weights.values()), max(weights.values(), default=0))
        strongest = sorted(weights, key=weights.__getitem__, reverse=True)
        yield Citation(place, [span for span in strongest if weights[span] >= least])


def _index(spans: list[Span], word: Span) -> int:
    return max(0, bisect_right(spans, word[0], key=lambda span: span[0]) - 1)
