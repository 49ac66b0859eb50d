"""Finds the sentences of a translation that are not in the language that was asked for."""

import re
from collections.abc import Iterator

from heedful_server.frontend.languages import language_name
from heedful_server.frontend.results import Finding
from heedful_server.review import identifier
from heedful_server.review.evidence import Evidence, is_code, sentence_spans
from heedful_server.review.task import Expectation

_WORD = re.compile(r"\w+")
_SEVERAL_SENTENCES = re.compile(r"[.!?。\n]\W*\w")
_SURE_OF_NAME = 0.8  # It is easier to tell that a text is not German than to tell what it is.


def wrong_language(evidence: Evidence, expected: Expectation) -> Iterator[Finding]:
    wanted, target = expected.language, evidence.target
    if expected.may_be_copied or wanted not in identifier.languages():
        return
    spans = [target.extent]
    if _SEVERAL_SENTENCES.search(target.text):
        spans = sentence_spans(target.text, target.extent, wanted)
    for span in spans:
        own = _without_names(target.text[slice(*span)], evidence.source.vocabulary)
        if not own or identifier.fits_best(own, wanted):
            continue
        found, probability = identifier.guesses(own, [wanted], expected.likely_languages)[0]
        if not identifier.are_near(found, wanted):
            instead = f"in {language_name(found)}, " * (probability >= _SURE_OF_NAME)
            message = f"{target.quote(span)} is {instead}not in {language_name(wanted)}"
            yield Finding("language", message, target=span)


def _without_names(text: str, source: set[str]) -> str:
    """Code, and words that were copied with a capital or a digit, say nothing of the language."""

    def is_name(word: str) -> bool:
        return all(x.lower() in source and not x.islower() for x in _WORD.findall(word))

    words = (word for word in text.split() if word.islower() or not is_name(word))
    return " ".join(word for word in words if word.isalpha() or not is_code(word))
