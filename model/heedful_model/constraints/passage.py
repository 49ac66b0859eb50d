"""The runs of whole words that an extractive output may be."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, groupby, pairwise

import regex

from heedful_model.constraints.grammar import Grammar, grammar_of
from heedful_model.constraints.matcher import Matcher
from heedful_model.constraints.pattern import ANYTHING, Pattern
from heedful_model.segmentation.scripts import is_unspaced
from heedful_model.tokenizer.codec import Span

# A number keeps its separators, so that 284.50 is no word of 1,284.50. Punctuation is a word.
_PIECE = regex.compile(r"(?:[\p{L}\p{N}]\p{M}*|(?<=\d)[.,](?=\d))+|\s+|\X")
_CHARACTER = regex.compile(r"\X")
_MARGIN = 2  # characters on each side of the part, which show whether it cuts a word
_MOST_STEPS = 50_000  # of a search for matches. A pattern such as .*x takes one for every run.

UNREAD = "\U0010fffc"  # It stands for a run of characters that a vocabulary lacks.


class Passage:
    """A part of a text, cut into words and the spaces between them."""

    def __init__(self, text: str, extent: Span, spell: Callable[[str], str] = str) -> None:
        """`spell` says how a model writes a word or a space, such as a line break as a blank."""
        start, end = extent
        first, spell = max(0, start - _MARGIN), cache(spell)
        bounds = accumulate(map(len, _pieces(text[first : end + _MARGIN])), initial=first)
        self._places, self._pieces = list[Span](), list[str]()
        for a, b in (x for x in pairwise(bounds) if start <= x[0] and x[1] <= end):
            piece = spell(text[a:b])
            if piece[:1] == UNREAD and self._pieces and self._pieces[-1][-1:] == UNREAD:
                a, piece = self._places.pop()[0], self._pieces.pop() + piece[1:]  # It is one token.
            self._places.append((a, b))
            self._pieces.append(piece)

    def grammar(self, pattern: Pattern | None = None) -> Grammar:
        chunks = json.dumps({"substring_chunks": [*filter(None, self._pieces)]}, ensure_ascii=False)
        matching = f" & /(?:{pattern.text})/" if pattern else ""
        rules = (
            f'start: OUTPUT\nOUTPUT: " " (RUN & /\\S(?:{ANYTHING}*\\S)?/{matching})\n'
            f"RUN: %regex {chunks}"
        )
        return grammar_of("extractive", rules, "".join(self._pieces))

    def places(self, output: str) -> list[Span]:
        """Where in the text the runs are that a model writes as `output`."""
        spelled, places, at = "".join(self._pieces), [], -1
        offsets = accumulate(map(len, self._pieces), initial=0)
        edges = zip(self._pieces, pairwise(offsets), self._places, strict=True)
        words = [(own, place) for piece, own, place in edges if piece.strip()]
        starts, ends = ({own[side]: place[side] for own, place in words} for side in (0, 1))
        while output and (at := spelled.find(output, at + 1)) >= 0:
            if at in starts and at + len(output) in ends:
                places.append((starts[at], ends[at + len(output)]))
        return places

    def matches(self, matcher: Matcher, most: int) -> list[str] | None:
        """The different runs that the matcher accepts. None if they are too many to list."""
        found, steps, pieces = dict[str, None](), 0, self._pieces
        for first in (index for index, piece in enumerate(pieces) if piece.strip()):
            rest = map(pieces.__getitem__, range(first, len(pieces)))
            for last, is_match in enumerate(matcher.matches_along(rest), first):
                if is_match and pieces[last].strip():
                    found["".join(pieces[first : last + 1])] = None
                if len(found) > most or (steps := steps + 1) > _MOST_STEPS:
                    return None
        return list(found)


def as_read(piece: str, lacks: Callable[[str], bool]) -> str:
    """A model reads a whole run of missing characters as one unknown token, and copies it so."""
    runs = groupby(piece, lambda character: lacks(character) and not character.isspace())
    return "".join(UNREAD if is_missing else "".join(run) for is_missing, run in runs)


def _pieces(text: str) -> Iterator[str]:
    """In scripts without spaces, each character is a word."""
    for piece in _PIECE.findall(text):
        if piece.isascii() or not any(map(is_unspaced, piece)):
            yield piece
            continue
        word = ""
        for character in _CHARACTER.findall(piece):
            if is_unspaced(character[0]):
                yield from filter(None, (word, character))
                word = ""
            else:
                word += character
        yield from filter(None, [word])
