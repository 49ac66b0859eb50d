"""The source and the output cut into words, with their links and each token's probability."""

import math
import re
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

import numpy as np

from heedful._display import spelling
from heedful._display.terminal import printable
from heedful.attention import Span, Weights
from heedful.viewer.content import Content, Side

_NEAR = 16  # how far ahead to look for a token whose place is not known, in characters


@dataclass(frozen=True)
class _Word:
    span: Span | None  # None for special tokens and the prefix
    gap: str  # the blank before it
    parts: list[tuple[str, list[int]]]  # pieces of its text, each with the tokens that hold it

    @property
    def tokens(self) -> list[int]:
        return sorted({token for _, tokens in self.parts for token in tokens})


def describe(content: Content) -> dict[str, Any]:
    links = content.alignment or []
    source = _words(content.source, {link.source for link in links})
    output = _words(content.output, {link.target for link in links})

    notes = []
    if content.alignment is None and content.attention and content.attention.cross is not None:
        pairs = _strongest(content.attention.cross, source, output)
        notes.append("These rough links follow the mean attention. align=True gives better ones.")
    else:
        left, right = ({word.span: i for i, word in enumerate(side)} for side in (source, output))
        pairs = [
            (left[link.source], right[link.target], link.weight)
            for link in links
            if link.source in left and link.target in right
        ]
    if content.logprobs is None:
        notes.append("logprobs=True adds each token's confidence.")
    if content.truncated:
        notes.append("The source was cut short, and the model never saw the words struck out.")
    if content.unknown_spans:
        notes.append("The model's vocabulary lacks the text with a wavy line.")
    if content.finish_reason == "length":
        notes.append("The output stopped at the length limit.")
    return {
        "source": [_plain(word) | _flaw(word, content) for word in source],
        "output": [_plain(word) for word in output],
        "links": pairs,
        "probabilities": content.logprobs and [math.exp(x) for x in content.logprobs],
        "notes": notes,
    }


def linked_tokens(described: dict[str, Any]) -> list[tuple[int, int]]:
    """Each (output token, source token) of each pair of linked words."""
    source, output = (
        [{token for part in word["parts"] for token in part["tokens"]} for word in described[side]]
        for side in ("source", "output")
    )
    return [pair for i, j, _ in described["links"] for pair in product(output[j], source[i])]


def _words(side: Side, linked: set[Span]) -> list[_Word]:
    """Cuts at blanks and around each linked word."""
    text, tokens, spans, offset = side
    if text is None:
        text, spans = "".join(spelling.texts(tokens)).strip(), None
    places = [span and (span[0] - offset, span[1] - offset) for span in spans or ()]
    places = places or _located(text, tokens)
    placed = [i for i, place in enumerate(places) if place]
    first, last = (placed[0], placed[-1] + 1) if placed else (0, 0)

    owners: list[list[int]] = [[] for _ in text]
    end = 0
    for token in range(first, last):
        start, end = places[token] or (end, end)
        while start < len(text) - 1 and text[start].isspace():  # A blank joins the next word.
            start += 1
        for owner in owners[start : max(end, start + 1)]:
            owner.append(token)

    words, done = _specials(tokens, range(first), ""), 0
    for start, end in _cuts(text, {(start - offset, end - offset) for start, end in linked}):
        runs = groupby(range(start, end), lambda i: owners[i])
        parts = [("".join(text[i] for i in run), owner) for owner, run in runs]
        gap = text[done:start] or (" " if words and not done else "")
        words.append(_Word((start + offset, end + offset), gap, parts))
        done = end
    return words + _specials(tokens, range(last, len(tokens)), " ")


def _cuts(text: str, linked: set[Span]) -> list[Span]:
    cuts, done = [], 0
    visible = re.compile(r"\S+")
    for start, end in [*sorted(linked), (len(text), len(text))]:
        if start >= done:
            cuts += [match.span() for match in visible.finditer(text, done, start)]
            cuts += [(start, end)] if start < end <= len(text) else []
            done = end
    return cuts


def _located(text: str, tokens: list[str]) -> list[Span | None]:
    """Where the tokens seem to be, for a result that does not say."""
    places: list[Span | None] = []
    done = 0
    for piece in map(str.strip, spelling.texts(tokens)):
        start = text.find(piece, done, done + len(piece) + _NEAR)
        places.append(None if start < 0 else (start, done := start + len(piece)))
    return places


def _specials(tokens: list[str], which: range, gap: str) -> list[_Word]:
    if not which:
        return []
    texts = spelling.texts(tokens)
    parts = [(texts[i].lstrip() if i == which.start else texts[i], [i]) for i in which]
    return [_Word(None, gap, parts)]


def _strongest(
    cross: Weights, source: list[_Word], output: list[_Word]
) -> list[tuple[int, int, float]]:
    """Links each output word to the source word that it attends to most."""
    mean = cross.mean((0, 1), np.float32)
    holds = np.zeros((mean.shape[1], len(source)), np.float32)  # [source token, source word]
    for i, word in enumerate(source):
        holds[word.tokens, i] = word.span is not None
    by_word = mean @ holds
    rows = {i: by_word[w.tokens].mean(0) for i, w in enumerate(output) if w.span and w.tokens}
    return [(int(r.argmax()), i, float(r.max() / r.sum())) for i, r in rows.items() if r.any()]


def _plain(word: _Word) -> dict[str, Any]:
    return {
        "gap": "\n".join(map(printable, re.split(r"\r\n?|\n", word.gap))),
        "parts": [{"text": printable(text), "tokens": tokens} for text, tokens in word.parts],
        "special": word.span is None,
    }


def _flaw(word: _Word, content: Content) -> dict[str, bool]:
    start, end = word.span or (0, 0)
    return {
        "unknown": any(a < end and start < b for a, b in content.unknown_spans),
        "unseen": not word.tokens,
    }
