"""Finds an answer in its passage."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation, Finding
from heedful_server.review.evidence import Evidence, words_in
from heedful_server.review.question import Question

_YES_OR_NO = {"yes", "no", "true", "false"}
_OFFERS_CHOICES = re.compile(r"\bor\b|\(\w\)", re.IGNORECASE)
_STEM = 5  # letters, by which a word of the question is known in another form


class _Support(NamedTuple):
    """How well one sentence of the passage bears an answer out. More is better."""

    found: float  # the share of the answer's words that it has, or 2 if it has them in a row
    fit: float  # how much the model looked at it, and how much of the question it has
    span: Span


def unfounded(evidence: Evidence, question: Question) -> Iterator[Finding]:
    """An answer may restate the question, but its other words must be in the passage."""
    target = evidence.target
    if not question.passage or " ".join(x.text for x in target.words) in _YES_OR_NO:
        return
    text, asked = evidence.source.text, set(words_in(question.text))
    given = {word for span in _read(evidence, question) for word in words_in(text[slice(*span)])}
    new = [word for word in target.words if word.text not in given]
    if not target.words:
        yield Finding("omission", "the output has no answer", target=target.extent)
    elif len(new) < len(target.words) or _OFFERS_CHOICES.search(question.text):
        new = [word for word in new if word.text not in asked]
    if new:
        span = new[0].span[0], new[-1].span[1]
        yield Finding("addition", f"{target.quote(span)} is not in the passage", target=span)


def cite_answer(evidence: Evidence, question: Question) -> Iterator[Citation]:
    """One citation, for the whole answer. It leads to the sentence that bears it out best."""
    if evidence.target.text.strip():
        best = max(_supports(evidence, question), default=None)
        is_decision = " ".join(x.text for x in evidence.target.words) in _YES_OR_NO
        is_founded = best and (best.found or is_decision)
        yield Citation(evidence.target.extent, [best.span] if best and is_founded else [])


def _supports(evidence: Evidence, question: Question) -> Iterator[_Support]:
    spans, answer = _read(evidence, question), [word.text for word in evidence.target.words]
    sentences = [words_in(evidence.source.text[slice(*span)]) for span in spans]
    fits = _question_shares(sentences, question)
    is_decision = " ".join(answer) in _YES_OR_NO
    for span, words, fit in zip(spans, sentences, fits, strict=True):
        found = len(set(answer).intersection(words)) / max(1, len(set(answer)))
        if answer and f" {' '.join(answer)} " in f" {' '.join(words)} ":
            found = 2
        linked = sum(x.weight for x in evidence.links if span[0] <= x.source[0] < span[1])
        yield _Support(0 if is_decision else found, fit + linked / max(1, len(answer)), span)


def _question_shares(sentences: list[list[str]], question: Question) -> list[float]:
    """How much of the question each sentence has. A word that few of them have counts for more."""
    asked = {word[:_STEM] for word in words_in(question.text)}
    shared = [asked.intersection(word[:_STEM] for word in words) for words in sentences]
    counts = Counter(stem for stems in shared for stem in stems)
    total = sum(map(len, asked)) or 1
    return [sum(len(stem) / counts[stem] for stem in stems) / total for stems in shared]


def _read(evidence: Evidence, question: Question) -> list[Span]:
    """The passage's sentences, without those that were cut off."""
    first, last = evidence.source.extent
    return [span for span in question.passage if span[1] > first and span[0] < last]
