"""Cuts running text into sentences, and a sentence that is too long into clauses."""

import re
import unicodedata
from collections.abc import Iterator

import sentencex

from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.language_codes import short_code

_WINDOW = 4096  # characters. The segmenter holds the GIL, so it gets a little at a time.

# The segmenter never cuts inside quotes or brackets, but a long quotation must be cut too. So these
# marks are blanked out for it, and afterwards each joins the sentence that it touches.
_CLOSING, _OTHER = "”’»›)\\]}」』）》】", "\"'“‘„‚«‹(\\[{「『（《【"
_ENCLOSING = re.compile(rf"(?!(?<=\w)['’]\w)[{_CLOSING}{_OTHER}]")
_TRAILING = re.compile(rf"[{_CLOSING}{_OTHER}]++(?!\S)|\s?[{_CLOSING}]++(?!\S)|[{_CLOSING}]*")
# The segmenter cuts after these abbreviations, though what follows belongs to them.
_UNFINISHED = re.compile(
    r"(?:(?<=[\d\s][aApP]\.[mM]\.)\s+(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:\w{0,3}day|\w{0,2}\.|,)"
    r"|[A-Z]{1,3}T\b|UTC)"
    r"|(?:(?<=\bapprox\.)|(?<=\b(?:max|min|avg|est)\.)|(?<=\b(?:incl|excl)\.))\s+[\d$€£a-z])"
)
_GOES_ON = re.compile(r"\s*+(.)")

_PAUSES = [re.compile(pause) for pause in (r"[.!?;:]\s|[。；：]|\s[-–—]\s", r",\s|[，、،]", r"\s")]


def sentences(text: str, language: str) -> Iterator[Span]:
    """The spans cover all of the text but the space between sentences.

    `language` picks the abbreviations. It is any family's code: de, de_DE, deu_Latn, or empty.
    """
    start = 0
    for end in _ends(_ENCLOSING.sub(" ", text), short_code(language) or "en"):
        if _UNFINISHED.match(text, end):
            continue
        trailing = _TRAILING.match(text, end)
        assert trailing
        following = _GOES_ON.match(text, trailing.end())
        # As in: "Why?" she asked.
        if trailing[0] and following and (following[1].islower() or following[1] in ",;.とっ"):
            continue
        yield from _trimmed(text, start, trailing.end())
        start = max(start, trailing.end())
    yield from _trimmed(text, start, len(text))


def halves(text: str, start: int, end: int) -> list[Span]:
    """Cuts at the strongest pause that is not near an end, or else between two characters."""
    middle, margin = (start + end) // 2, (end - start) // 5
    for pause in _PAUSES:
        cuts = [match.end() for match in pause.finditer(text, start + margin, end - margin)]
        if cuts := [cut for cut in cuts if cut < end]:
            middle = min(cuts, key=lambda cut: abs(2 * cut - start - end))
            break
    else:
        while middle < end - margin - 1 and unicodedata.category(text[middle]).startswith("M"):
            middle += 1
    return [*_trimmed(text, start, middle), *_trimmed(text, middle, end)]


def _ends(text: str, language: str) -> Iterator[int]:
    """Where each sentence but the last ends."""
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW]
        found = sentencex.get_sentence_boundaries(language, window)[:-1]
        ends = [len(window[: sentence["end_index"]].rstrip()) for sentence in found]
        yield from (start + end for end in ends if end)
        if start + _WINDOW >= len(text):
            return
        start += max(ends, default=0) or _WINDOW // 2


def _trimmed(text: str, start: int, end: int) -> Iterator[Span]:
    part = text[start:end]
    if stripped := part.strip():
        start += len(part) - len(part.lstrip())
        yield start, start + len(stripped)
