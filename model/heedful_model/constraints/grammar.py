"""A constraint, and a model's tokens, as llguidance needs them. Both are plain data."""

from typing import NamedTuple

from heedful_model.errors import InputError


class Grammar(NamedTuple):
    option: str  # the one that it came from, for messages
    lark: str  # in llguidance's dialect. It matches a space, and then the output.
    characters: str  # that it names. The server writes those of them that a vocabulary lacks.


class Spellings(NamedTuple):
    """What each of a model's tokens adds to an output's text."""

    tokens: list[bytes]  # UTF-8, or nothing for a special token
    end_tokens: frozenset[int]
    unknown: int | None
    openers: frozenset[int]  # special tokens that an output may begin with, such as BART's <s>
    drops_first_space: bool  # as SentencePiece does


def grammar_of(option: str, rules: str, characters: str) -> Grammar:
    """Left to itself, llguidance would allow only one way to cut a fixed text into tokens."""
    lark = '%llguidance {"no_forcing": true}\n' + rules
    return Grammar(option, lark, "".join(sorted(set(characters))))


def invalid_constraint(message: str) -> InputError:
    return InputError("INVALID_CONSTRAINT", message)
