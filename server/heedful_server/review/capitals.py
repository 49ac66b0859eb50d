"""Text in capitals, which a model cuts into pieces that mean little to it."""

import re
from collections.abc import Iterator
from itertools import groupby

from heedful_model.tokenizer.codec import Span

_WORD = re.compile(r"[^\W\d_]+")
_OPENING = re.compile(r"(?:^|[.!?]\s)\W*\w|\bi\b(?=[\s'’])")
_MOST, _LEAST_LETTERS = 0.6, 7  # so that "NASA, EU" is left alone
_LEAST_RUN = 3  # words in a row, in a text that is otherwise ordinary


def in_ordinary_case(text: str) -> str | None:
    """None if it is so already. Each character keeps its place."""
    if not (spans := list(shouted(text))):
        return None
    characters = list(text)
    for start, end in spans:
        characters[start:end] = (x.lower() if len(x.lower()) == 1 else x for x in text[start:end])
    for opening in _OPENING.finditer("".join(characters)):
        characters[opening.end() - 1] = text[opening.end() - 1]
    return "".join(characters)


def shouted(text: str) -> Iterator[Span]:
    """The stretches that are in capitals for emphasis, and not as abbreviations."""
    words = list(_WORD.finditer(text))
    letters = sum(len(word[0]) for word in words if word[0].isupper())
    if letters >= max(_LEAST_LETTERS, _MOST * sum(len(word[0]) for word in words)):
        yield 0, len(text)
        return
    for is_loud, group in groupby(words, key=lambda word: word[0].isupper()):
        run = list(group)
        start, end = run[0].start(), run[-1].end()
        if (
            is_loud
            and len(text[start:end].split()) >= _LEAST_RUN
            and not re.search("[,./]", text[start:end])
        ):
            yield start, end
