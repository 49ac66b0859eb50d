"""The source's sentences behind each sentence of the output."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from heedful_model.segmentation.layout import passages
from heedful_model.segmentation.sentences import sentences
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation
from heedful_server.review.evidence import Evidence

_LEAST_SHARE = 0.15  # of a sentence's links, by weight and length. Less is a word found by chance.


def cite(evidence: Evidence, source_language: str, target_language: str) -> Iterator[Citation]:
    sources = sentence_spans(evidence.source.text, evidence.source.extent, source_language)
    targets = sentence_spans(
        evidence.target.text, evidence.target.extent, target_language or source_language
    )
    drawn: list[dict[Span, float]] = [defaultdict(float) for _ in targets]
    for link in evidence.links if sources and targets else ():
        source, letters = sources[_index(sources, link.source)], link.target[1] - link.target[0]
        drawn[_index(targets, link.target)][source] += link.weight * letters
    for target, weights in zip(targets, drawn, strict=True):
        least = min(_LEAST_SHARE * sum(weights.values()), max(weights.values(), default=0))
        strongest = sorted(weights, key=weights.__getitem__, reverse=True)
        yield Citation(target, [span for span in strongest if weights[span] >= least])


def sentence_spans(text: str, extent: Span, language: str) -> list[Span]:
    first, last = extent
    found = (
        passage.locate(*span)
        for passage in passages(text[first:last])
        for span in sentences(passage.text, language)
    )
    return [(first + start, first + end) for start, end in found]


def _index(spans: list[Span], word: Span) -> int:
    return max(0, bisect_right(spans, word[0], key=lambda span: span[0]) - 1)
