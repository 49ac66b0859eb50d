"""Finds an answer in its passage."""

import re
from collections.abc import Iterable, Iterator

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation, Finding
from heedful_server.review.evidence import Evidence, words_in
from heedful_server.review.question import Question

_YES_OR_NO = {"yes", "no", "true", "false"}
_OFFERS_CHOICES = re.compile(r"\bor\b|\(\w\)", re.IGNORECASE)
_STEM = 5  # letters, by which a word of the question is known in another form


def unfounded(evidence: Evidence, question: Question) -> Iterator[Finding]:
    """An answer may restate the question, but its other words must be in the passage."""
    target = evidence.target
    if not question.passage or _is_yes_or_no(evidence):
        return
    given = set[str]().union(*_sentences(evidence, question).values())
    new = [word for word in target.words if word.text not in given]
    if not target.words:
        yield Finding("omission", "the output has no answer", target=target.extent)
    elif len(new) < len(target.words) or _OFFERS_CHOICES.search(question.text):
        asked = words_in(question.text)
        new = [word for word in new if word.text not in asked]
    if new:
        span = new[0].span[0], new[-1].span[1]
        yield Finding("addition", f"{target.quote(span)} is not in the passage", target=span)


def cite_answer(evidence: Evidence, question: Question) -> Iterator[Citation]:
    """One citation, for the whole answer, of the sentence that has most of its words.

    Of equals, it is the one that the model looked at most, and that has most of the question.
    """
    if not evidence.target.text.strip():
        return
    sentences, stems = _sentences(evidence, question), _stems(words_in(question.text))
    answer = set() if _is_yes_or_no(evidence) else evidence.target.vocabulary

    def fit(span: Span) -> float:
        linked = sum(x.weight for x in evidence.links if span[0] <= x.source[0] < span[1])
        shared = sum(map(len, stems & _stems(sentences[span]))) / max(1, sum(map(len, stems)))
        return linked / max(1, len(evidence.target.words)) + shared

    found = {span: len(answer & words) for span, words in sentences.items()}
    most = max(found.values(), default=0)
    fullest = [span for span, count in found.items() if count == most and (most or not answer)]
    yield Citation(evidence.target.extent, [max(fullest, key=fit)] if fullest else [])


def _is_yes_or_no(evidence: Evidence) -> bool:
    return " ".join(word.text for word in evidence.target.words) in _YES_OR_NO


def _stems(words: Iterable[str]) -> set[str]:
    return {word[:_STEM] for word in words}


def _sentences(evidence: Evidence, question: Question) -> dict[Span, set[str]]:
    """The words of each sentence of the passage, without those that were cut off."""
    source = evidence.source
    spans = (x for x in question.passage if x[1] > source.extent[0] and x[0] < source.extent[1])
    return {span: set(words_in(source.text[slice(*span)])) for span in spans}
