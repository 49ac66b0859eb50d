"""Groups tokens into words. Punctuation is a word of its own."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from heedful_model.segmentation.scripts import is_unspaced
from heedful_model.tokenizer.codec import Span

_INSIDE_WORDS = "-'’"
_INSIDE_NUMBERS = ".,:"
_ABBREVIATION = re.compile(r"[A-Z][a-z]{0,2}\. \w|[a-z]{1,3}\. [a-z]")  # Dr. Kim, etc. and


class Words(NamedTuple):
    spans: list[Span]
    tokens: list[int]  # the positions of the tokens that are part of a word
    firsts: list[int]  # where in `tokens` each word begins


class _Hole(NamedTuple):
    at: int
    is_spaced: bool  # whether the model wrote a space before it


def find_words(text: str, spans: Sequence[Span | None], unknown: Collection[int] = ()) -> Words:
    """A token is never cut. In scripts without spaces, each token is a word.

    `unknown` has the positions of unknown tokens. One that decoding dropped leaves a hole, and a
    hole that touches no word, such as an emoji leaves, is a word of no length.
    """
    words, holes = Words([], [], []), _holes(spans, unknown)
    for position, span in enumerate(spans):
        if (hole := holes.get(position)) and not _is_in_word(text, hole.at):
            is_attached = not hole.is_spaced and _is_in_word(text, hole.at - 1)
            if not (words.spans and (is_attached or words.spans[-1] == (hole.at, hole.at))):
                words.spans.append((hole.at, hole.at))
                words.firsts.append(len(words.tokens))
            words.tokens.append(position)
            continue
        if not span:
            continue
        part = text[span[0] : span[1]]
        start = span[1] - len(part.lstrip())
        end = start + len(part.strip())
        if not text[start : start + 1].strip():
            continue  # a space counts only as the beginning of the word after it
        if words.spans and _continues(text, words.spans[-1], start):
            first, last = words.spans[-1]
            words.spans[-1] = first, max(last, end)
        else:
            words.spans.append((start, max(end, start + 1)))
            words.firsts.append(len(words.tokens))
        words.tokens.append(position)
    return words


def _holes(spans: Sequence[Span | None], unknown: Collection[int]) -> dict[int, _Hole]:
    """By position, the unknown tokens that decoding dropped, and the space before each."""
    holes: dict[int, _Hole] = {}
    for position in unknown:
        if spans[position] or not (position and (span := spans[position - 1])):
            continue
        if span[0] == span[1]:
            holes[position - 1] = holes[position] = _Hole(span[1], is_spaced=True)
        else:
            holes[position] = _Hole(span[1], is_spaced=False)
    return holes


def _continues(text: str, word: Span, at: int) -> bool:
    if at != word[1]:
        return at < word[1]
    if _ABBREVIATION.match(text, word[0], at + 3):
        return True
    return _is_in_word(text, at - 1) and _is_in_word(text, at)


def _is_in_word(text: str, at: int) -> bool:
    if not 0 <= at < len(text):
        return False
    character, before, after = text[at], text[max(at - 1, 0) : at], text[at + 1 : at + 2]
    if character in _INSIDE_WORDS:
        return before.isalnum() and after.isalnum()
    if character in _INSIDE_NUMBERS:
        return before.isdigit() and after.isdigit()
    return unicodedata.category(character)[0] in "LMN" and not is_unspaced(character)
