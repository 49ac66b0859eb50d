"""Text in capitals, which a model cuts into pieces that mean little to it, and acronyms."""

import re
from collections.abc import Iterator
from itertools import groupby

from heedful_model.tokenizer import Tokenizer
from heedful_model.tokenizer.codec import Span

_WORD = re.compile(r"[^\W\d_]+")
_OPENING = re.compile(r"(?:^|[.!?]\s)\W*\w|\bi\b(?=[\s'’])")
_MOST = 0.6  # of a text's letters
_MOST_WHOLE = 0.7  # of a headline's words, which the vocabulary has whole, unlike most names
_LEAST_RUN = 3  # words in a row, in a text that is otherwise ordinary
LONGEST_ACRONYM = 6  # letters
_LONGEST_SMALL = 3  # letters, of a word that a headline may leave in lower case
_SAMPLE = 16  # words, which are enough to tell shouting from a list of acronyms


def in_ordinary_case(text: str, tokenizer: Tokenizer) -> str | None:
    """None if it is so already, or its capitals are acronyms. Each character keeps its place."""
    spans = [span for span in _in_capitals(text) if are_words(text[slice(*span)], tokenizer)]
    if not spans:
        return None
    characters = list(text)
    for word in (word for span in spans for word in _WORD.finditer(text, *span)):
        # The model reads an acronym best as it is, if its vocabulary has it whole.
        if _pieces(word[0], tokenizer) > 1 or _is_word(word[0], tokenizer):
            characters[slice(*word.span())] = (
                x.lower() if len(x.lower()) == 1 else x for x in word[0]
            )
    for opening in _OPENING.finditer("".join(characters)):
        characters[opening.end() - 1] = text[opening.end() - 1]
    return "".join(characters)


def with_acronyms(output: str, source: str, tokenizer: Tokenizer) -> str:
    """Gives their capitals back to the acronyms that were copied."""
    spellings = {
        word.lower(): word
        for word in set(_WORD.findall(source))
        if word.isupper()
        and (not _is_word(word, tokenizer) or (len(word) > 2 and _pieces(word, tokenizer) == 1))
    }

    def spelled(word: re.Match[str]) -> str:
        own = spellings.get(word[0].lower(), "")
        return own if len(own) == len(word[0]) else word[0]

    return _WORD.sub(spelled, output)


def is_headline(text: str, tokenizer: Tokenizer) -> bool:
    """Whether it is several ordinary words, and all but the short ones begin with a capital."""
    words = _WORD.findall(text)
    is_titled = not text.isupper() and all(x[0].isupper() for x in words if len(x) > _LONGEST_SMALL)
    if not is_titled or sum(x.istitle() for x in words) < _LEAST_RUN:
        return False
    sample = words[:_SAMPLE]
    return sum(_pieces(x.lower(), tokenizer) == 1 for x in sample) > _MOST_WHOLE * len(sample)


def _in_capitals(text: str) -> Iterator[Span]:
    """The whole text if it is in capitals, or else each run of several words that are."""
    if text.isupper():
        yield 0, len(text)
        return
    for is_loud, group in groupby(_WORD.finditer(text), key=lambda word: word[0].isupper()):
        run = list(group)
        start, end = run[0].start(), run[-1].end()
        if is_loud and len(text[start:end].split()) >= _LEAST_RUN:
            yield start, end


def are_words(capitals: str, tokenizer: Tokenizer) -> bool:
    """Whether most of this is ordinary words, as SAVE CHANGES is and REST API is not."""
    words = _WORD.findall(capitals)[:_SAMPLE]
    ordinary = sum(len(word) for word in words if _is_word(word, tokenizer))
    return ordinary > _MOST * sum(map(len, words))


def _is_word(word: str, tokenizer: Tokenizer) -> bool:
    """The vocabulary serves as a dictionary, since it has a common word whole."""
    if len(word) == 1:
        return True
    forms = _pieces(word.lower(), tokenizer), _pieces(word.capitalize(), tokenizer)
    if len(word) > LONGEST_ACRONYM:
        return 2 * min(forms) <= len(word)
    return min(forms) == 1 and max(forms) <= _pieces(word, tokenizer)


def _pieces(word: str, tokenizer: Tokenizer) -> int:
    runs = tokenizer.word_runs(word)
    return len(runs[0]) if runs else len(word)
