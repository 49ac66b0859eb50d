"""Marks what must come through a translation unchanged: placeholders, addresses and symbols."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterator
from functools import cache, partial

import regex

from heedful_model.tokenizer import Tokenizer
from heedful_server.documents import dialects
from heedful_server.documents.dialects.dialect import find, marked, search
from heedful_server.documents.marks import FOREIGN, KEPT, ORDERED, POINT, SEEN, UNSEEN
from heedful_server.documents.segments import Segment
from heedful_server.documents.steps import Steps, edited
from heedful_server.documents.traced import Edit, Traced
from heedful_server.frontend.results import Finding, Gravity
from heedful_server.review.evidence import quote

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{Nd}}]--[{_UNSPACED}]]"
_UNUSUAL = regex.compile(
    rf"""
    (?<instruction> >>\w++<< )
    | (?<emoji> (?:(?=\p{{Extended_Pictographic}}|\p{{Regional_Indicator}}|.\ufe0f?\u20e3)\X)++ )
    | (?<!{_LETTER})[A-Za-z]*+(?![\x00-\x7f])(?<word>{_LETTER}++)
    | (?![\sA-Za-z0-9.,\p{{Cf}}{UNSEEN}{SEEN}])\X
    """,
    regex.VERBOSE | regex.V1,
)
_LATIN = regex.compile(r"[\p{Latin}\p{M}\d]+")
# Marks with nothing to translate between them are one, and take in a unit or an ending: m², %dth.
_STUCK = r"(?:\d*+(?:[A-Za-z]{1,2}+(?![A-Za-z]))?+)"
_CLUSTER = regex.compile(
    rf"(?:(?<![^\W_])(?:\d++|[A-Za-z]{{1,2}}+))?[{SEEN}]{_STUCK}"
    rf"(?:(?:[-/:.=_@|+*]{{0,3}}+[{SEEN}]|(?<={FOREIGN})[,\s]++{FOREIGN}){_STUCK})*+"
)


def protect(
    segment: Segment, is_lacking: Callable[[str], bool], terms: Container[str]
) -> Steps[Traced]:
    """The segment's prose with these marks added. `terms` are left for a glossary."""

    def unusual(found: regex.Match[str]) -> str:
        text, (start, end) = found.string, found.span()
        if found["emoji"]:
            return (
                KEPT
                if text[start - 1 : start].isalpha() and text[end : end + 1].isalpha()
                else POINT
            )
        if found["instruction"] or found[0] in terms or not is_lacking(found[0]):
            return found[0]
        return FOREIGN if any(map(str.isalpha, found[0])) else KEPT

    def cluster(found: regex.Match[str]) -> str:
        return ORDERED if ORDERED in found[0] else FOREIGN if FOREIGN in found[0] else KEPT

    matches = find(segment.prose.text, segment.syntax.dialects + dialects.USUAL)
    prose = yield from marked(segment.prose, matches, terms)
    prose = yield from _replaced(prose, _UNUSUAL, unusual)
    return (yield from _replaced(prose, _CLUSTER, cluster))


def foreign_words(marked: Traced, file: str) -> Iterator[Finding]:
    for found in re.finditer(FOREIGN, marked.text):
        span = marked.locate(*found.span())
        message = f"the model's vocabulary lacks {quote(file[slice(*span)])}, which was copied"
        yield Finding("unknown_source", message, span, gravity=Gravity.NOTE)


def lacking_in(tokenizer: Tokenizer) -> Callable[[str], bool]:
    """Remembers its answers, so make one for each document."""
    return cache(partial(_is_lacking, tokenizer))


def _is_lacking(tokenizer: Tokenizer, text: str) -> bool:
    """Whether the model could not carry this word or symbol over."""

    def is_unknown(text: str) -> bool:
        return bool(tokenizer.encode_source(text).unknown_spans)

    if _LATIN.fullmatch(text):  # An ordinary word is better translated, even with a letter lost.
        return not text.islower() and is_unknown(text)
    if text.islower():  # T5 has some small Cyrillic letters, but no capital and no word.
        return is_unknown(text) or all(map(is_unknown, text[:8].upper()))
    if (category := unicodedata.category(text[0]))[0] == "S" or category == "No":
        runs = tokenizer.word_runs(text)  # Normalising would turn x² into x2.
        return not runs or tokenizer.decode(runs[0]).strip() != text
    return is_unknown(text)


def _replaced(
    prose: Traced, pattern: regex.Pattern[str], by: Callable[[regex.Match[str]], str]
) -> Steps[Traced]:
    edits: list[Edit] = []
    for found in search(prose.text, pattern):
        if found:
            edits.append((*found.span(), by(found)))
        yield
    return (yield from edited(prose, edits))
