"""Finds an answer in its passage."""

import re
from collections.abc import Iterable, Iterator

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation, Finding
from heedful_server.review.evidence import Evidence
from heedful_server.review.question import Question

_WORD = re.compile(r"\d++(?:[.,]\d++)*+|[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]++")
_YES_OR_NO = {"yes", "no", "true", "false"}
_OFFERS_CHOICES = re.compile(r"\bor\b|\(\w\)", re.IGNORECASE)
_STEM = 5  # letters, by which a word of the question is known in another form


def unfounded(evidence: Evidence, question: Question) -> Iterator[Finding]:
    """An answer may restate the question, but its other words must be in the passage."""
    target, answer = evidence.target, _words(evidence.target.text)
    if not question.passage or _is_yes_or_no(answer):
        return
    given = set[str]().union(*_sentences(evidence, question).values())
    new = answer.keys() - given
    if not answer:
        yield Finding("omission", "the output has no answer", target=target.extent)
    elif len(new) < len(answer) or question.has_options or _OFFERS_CHOICES.search(question.text):
        new -= _words(question.text).keys()
    if places := sorted(answer[word] for word in new):
        span = places[0][0], places[-1][1]
        yield Finding("addition", f"{target.quote(span)} is not in the passage", target=span)


def cite_answer(evidence: Evidence, question: Question) -> Iterator[Citation]:
    """One citation, for the whole answer, of the sentence that has most of its words.

    Of equals, it is the one that the model looked at most, and that has most of the question.
    """
    if not evidence.target.text.strip():
        return
    sentences, stems = _sentences(evidence, question), _stems(_words(question.text))
    said = _words(evidence.target.text)
    answer = set() if _is_yes_or_no(said) else set(said)

    def fit(span: Span) -> float:
        linked = sum(x.weight for x in evidence.links if span[0] <= x.source[0] < span[1])
        shared = sum(map(len, stems & _stems(sentences[span]))) / max(1, sum(map(len, stems)))
        return linked / max(1, len(said)) + shared

    found = {span: len(answer & words) for span, words in sentences.items()}
    most = max(found.values(), default=0)
    fullest = [span for span, count in found.items() if count == most and (most or not answer)]
    yield Citation(evidence.target.extent, [max(fullest, key=fit)] if fullest else [])


def _words(text: str) -> dict[str, Span]:
    """Each in lower case, with its place. A figure stays whole, so that 3.5 is not 5.3."""
    return {x[0].lower().replace(",", ""): x.span() for x in _WORD.finditer(text)}


def _is_yes_or_no(answer: Iterable[str]) -> bool:
    return " ".join(answer) in _YES_OR_NO


def _stems(words: Iterable[str]) -> set[str]:
    return {word[:_STEM] for word in words}


def _sentences(evidence: Evidence, question: Question) -> dict[Span, set[str]]:
    """The words of each sentence of the passage."""
    return {span: set(_words(evidence.source.text[slice(*span)])) for span in question.passage}
