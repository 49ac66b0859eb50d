"""Tells which language a text is in."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from threading import Condition
from typing import NamedTuple

import langcodes
from cachetools import cached
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from heedful_model.tokenizer.language_codes import short_code

SAMPLE = 2000  # characters, which are all that is read of a text
# A short text fits many languages. These are the odds against one that the text is only likely to
# be in, and against any other, before it is read.
_ODDS_AGAINST_LIKELY, _ODDS_AGAINST_OTHER = 9, 55
_LONGEST_WORD = 24
_NO_LANGUAGE = "zxx"
# Older codes, and varieties for which a short text in the standard language is often taken.
_SAME = {"no": "nb", "tl": "fil", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}
_NEAR = 14  # in CLDR's distance, as Bosnian is from Croatian, and Malay from Indonesian

_loaded: dict[object, LanguageIdentifier] = {}


class Guess(NamedTuple):
    language: str  # as a short code
    probability: float


async def load() -> None:
    """Loads the identifier on a thread. That takes most of a second, so it waits until needed."""
    if not _loaded:
        await asyncio.to_thread(_identifier)


def guesses(text: str, expected: Collection[str], likely: Collection[str]) -> list[Guess]:
    """The likeliest first. The languages are given as short codes."""
    ranked = _identifier().rank(text[:SAMPLE])
    power = 2 if len(text) <= _LONGEST_WORD and " " not in text else 1  # One word says still less.
    odds = dict.fromkeys(likely, _ODDS_AGAINST_LIKELY) | dict.fromkeys(expected, 1)
    weights = defaultdict[str, float](float)
    for label, probability in ranked:
        if (code := _code(label)) != _NO_LANGUAGE:
            weights[code] += probability / odds.get(code, _ODDS_AGAINST_OTHER) ** power
    total = sum(weights.values()) or 1
    likeliest = sorted(weights, key=weights.__getitem__, reverse=True)[:3]
    return [Guess(code, weights[code] / total) for code in likeliest]


def fits_best(text: str, language: str) -> bool:
    """Whether no other language fits the text better. It is quicker than `guesses`."""
    return _code(_identifier().classify(text[:SAMPLE])[0]) == language


@lru_cache(maxsize=1)
def languages() -> frozenset[str]:
    """Those that it knows."""
    return frozenset(map(_code, _identifier().labels)) - {_NO_LANGUAGE}


@lru_cache(maxsize=1024)
def are_near(one: str, other: str) -> bool:
    """Whether two languages are too much alike to be told apart in a sentence."""
    pairs = (one, other), (other, one)
    return any(langcodes.tag_distance(*pair, ignore_script=True) <= _NEAR for pair in pairs)


@lru_cache(maxsize=1024)
def identified_as(code: str) -> str:
    """The code that guesses have for a model's language: "nb" for "no", "nb" and "nob_Latn"."""
    return _code(short_code(code.replace("-", "_")))


@lru_cache(maxsize=1024)
def _code(label: str) -> str:
    return _SAME.get(label, short_code(label))


@cached(_loaded, condition=Condition())
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
