"""Detects the language of a request's texts, in the light of the models that are served."""

import re
from collections.abc import Collection

from heedful_server.frontend.languages import sources_for
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.request import Request
from heedful_server.review import identifier
from heedful_server.review.identifier import Guess, identified_as

_READ = 1 << 16  # characters of a text, in which to look for words among its markup
_NOT_WORDS = re.compile(
    r"<(script|style)\b.*?(?:</\1|\Z)|<[^<>]*+>|&#?\w++;|\b\w{1,20}://\S+", re.DOTALL | re.I
)
_FEW = 4  # languages. Where more can be read, a text that could be in any is taken for English.
_LEAST_PROBABILITY = 0.01


def likeliest_languages(request: Request, models: Collection[ServedModel]) -> list[Guess]:
    """The likeliest first, whether or not a model has it."""
    served = _served_languages(models)
    expected = served | {"en"} if len(served) <= _FEW else {"en"}
    best, *others = _guesses(_sample(request), expected, identifier.languages())
    return [best, *(guess for guess in others if guess.probability >= _LEAST_PROBABILITY)]


def source_language(request: Request, models: Collection[ServedModel]) -> Guess:
    """It leans to a language that can be translated, since any other gets no translation."""
    sample, codes = _sample(request), sources_for(models, request.target_language)
    readable = identifier.languages() if "" in codes else set(map(identified_as, codes))
    expected = readable if len(readable) <= _FEW or "en" not in readable else {"en"}
    likely = readable | _served_languages(models)
    guess = _guesses(sample, expected, likely)[0]
    # Names may mislead, as in "Angela Merkel met Gerhard Schröder in München".
    others = " ".join(word for word in sample.split() if word.islower())
    if guess.language in readable or " " not in others:
        return guess
    second = _guesses(others, expected, likely)[0]
    is_misled = second.language in readable and not identifier.fits_best(others, guess.language)
    return second if is_misled else guess


def _served_languages(models: Collection[ServedModel]) -> set[str]:
    return {identified_as(code) for served in models for code in served.language_codes}


def _sample(request: Request) -> str:
    """A list is taken to be in one language, as LibreTranslate takes it."""
    joined = "\n".join(str(text)[:_READ] for text in request.sources)[:_READ]
    return " ".join(_NOT_WORDS.sub(" ", joined).split())[: identifier.SAMPLE]


def _guesses(sample: str, expected: Collection[str], likely: Collection[str]) -> list[Guess]:
    if any(map(str.isalpha, sample)):
        return identifier.guesses(sample, expected, likely)
    return [Guess("en" if "en" in expected else min(expected, default="en"), 0)]
