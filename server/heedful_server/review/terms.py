"""Finds a glossary's terms in a source, and their translations in an output."""

import re
from collections.abc import Iterator, Mapping
from threading import Condition
from typing import NamedTuple
from unicodedata import normalize

import regex
from cachetools import LRUCache, cached

from heedful_model.decoding.options import invalid_option
from heedful_model.segmentation.scripts import is_unspaced
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.request import MAX_TERMS, Terms
from heedful_server.review.evidence import quote

LONGEST_TERM = 200  # characters

_UNIT = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\S", regex.V1)
_PLURAL = re.compile(r"(?<=\w{3})(?:(?<=[sxh])es|(?<!s)s)$")
_STEM = 5  # letters. A shorter word may stand inside another by chance.


class Term(NamedTuple):
    span: Span  # in the source
    translation: str
    is_name: bool  # It is mapped to itself, so it must keep its case and its form.

    def uses(self, output: str) -> list[Span]:
        """A word may take an ending, and a long one may be part of a compound."""
        word, pattern = self.translation, r"\s".join(map(re.escape, self.translation.split()))
        is_short = len(word) < _STEM
        if (self.is_name or is_short) and not is_unspaced(word[0]):
            pattern = rf"(?<![^\W_]){pattern}(?={'s?' if self.is_name else '.{0,2}?'}(?![^\W_]))"
        flags = re.NOFLAG if self.is_name or word.isupper() else re.IGNORECASE
        return [found.span() for found in re.finditer(pattern, output, flags)]


class Glossary:
    """The time to search a text does not depend on the number of terms."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms = terms
        # Sorted, since a map's order is arbitrary and two terms may have the same key.
        spellings = sorted(terms)
        self._by_key = dict(zip(map(_key, spellings), spellings, strict=True))
        # As a text may have it, with each accent a character of its own.
        self._longest = max(len(normalize("NFD", term)) for term in spellings)
        if "" in self._by_key or max(map(len, spellings)) > LONGEST_TERM:
            raise invalid_option(
                f"glossary has a term that is blank, or of over {LONGEST_TERM} characters"
            )

    def find(self, text: str, start: int = 0) -> Iterator[Term]:
        """From left to right. Of terms that begin at one word, the longest wins."""
        units = [found.span() for found in _UNIT.finditer(text, start)]
        for first, (at, _) in enumerate(units):
            ends = [end for _, end in units[first : first + self._longest]]
            for end in reversed(ends) if at >= start else ():
                if end - at <= self._longest + 2 and (term := self._term(text, (at, end))):
                    start = end
                    yield term
                    break

    def _term(self, text: str, span: Span) -> Term | None:
        found = _tidy(text[slice(*span)])
        for form in (found, _PLURAL.sub("", found), re.sub("ies$", "y", found)):
            if (term := form if form in self.terms else self._by_key.get(_key(form))) is None:
                continue
            spelled, translation = _tidy(term), _tidy(self.terms[term])
            if not 0 < len(translation) <= LONGEST_TERM:
                fault = f"is blank, or has over {LONGEST_TERM} characters"
                raise invalid_option(f"glossary[{quote(term)}] {fault}")
            if translation == spelled and (form == spelled or spelled.islower()):
                return Term(span, form, is_name=True)
            # "Windows" as a name, and "US", are not "windows" and "us".
            if form == spelled or not (translation == spelled or spelled.isupper()):
                return Term(span, translation, is_name=False)
        return None


@cached(
    LRUCache(4 * MAX_TERMS, getsizeof=lambda glossary: len(glossary.terms)),
    key=lambda terms: terms.digest,
    condition=Condition(),  # Calls that bring the same new glossary wait for the first.
)
def compiled(terms: Terms) -> Glossary:
    return Glossary(terms.read())


def _tidy(text: str) -> str:
    return normalize("NFC", " ".join(text.split()))


def _key(term: str) -> str:
    return _tidy(term).lower().replace("’", "'")
