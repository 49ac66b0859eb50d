"""Decoding options, with Transformers' names, and the values that each may take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from heedful_model.errors import InputError

EarlyStopping: TypeAlias = bool | Literal["never"]

_MAX_BAD_WORD_IDS = 16384
_RANGES = {
    "max_new_tokens": (1, math.inf),
    "min_new_tokens": (0, math.inf),
    "num_beams": (1, math.inf),
    "num_return_sequences": (1, math.inf),
    "no_repeat_ngram_size": (0, math.inf),
    "top_k": (0, math.inf),
    "top_p": (0, 1),
    # These keep scores finite, and reach far past any useful value.
    "length_penalty": (-50, 50),
    "repetition_penalty": (1e-6, 1e6),
    "temperature": (1e-6, 1e6),
}


@dataclass(frozen=True)
class Options:
    """What a request or a checkpoint says. None means that it says nothing."""

    max_new_tokens: int | None = None
    min_new_tokens: int | None = None
    num_beams: int | None = None
    num_return_sequences: int | None = None
    length_penalty: float | None = None
    early_stopping: EarlyStopping | None = None
    no_repeat_ngram_size: int | None = None
    repetition_penalty: float | None = None
    bad_words_ids: Sequence[Sequence[int]] | None = None
    forced_bos_token_id: int | None = None
    forced_eos_token_id: int | None = None
    do_sample: bool | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None

    def check(self, vocab_size: int) -> None:
        """Checks each option by itself."""
        if self.temperature == 0:
            raise invalid_option(
                "temperature is 0, but must be above it; for the likeliest tokens, leave it out"
                " and set do_sample=False"
            )
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:  # NaN fails too
                allowed = f"{least} or more" if most == math.inf else f"from {least:g} to {most:g}"
                raise invalid_option(f"{name} is {value}, but must be {allowed}")
        for name in ("forced_bos_token_id", "forced_eos_token_id"):
            token = getattr(self, name)
            if token is not None and not 0 <= token < vocab_size:
                raise invalid_option(f"{name} is {token}, but ids run from 0 to {vocab_size - 1}")
        words = self.bad_words_ids or ()
        check_bad_word_count(sum(map(len, words)), "ids")
        for index, word in enumerate(words):
            check_ids(f"bad_words_ids[{index}]", word, vocab_size)


def check_bad_word_count(count: int, what: str, option: str = "bad_words_ids") -> None:
    if count > _MAX_BAD_WORD_IDS:
        raise invalid_option(f"{option} has {count} {what}; the limit is {_MAX_BAD_WORD_IDS}")


def check_ids(field: str, ids: Sequence[int], vocab_size: int) -> None:
    if not ids:
        raise InputError("EMPTY_INPUT", f"{field} is empty, but must hold at least one id")
    if min(ids) < 0 or max(ids) >= vocab_size:
        position = next(i for i, token in enumerate(ids) if not 0 <= token < vocab_size)
        raise InputError(
            "UNKNOWN_TOKEN",
            f"{field} has the id {ids[position]} at position {position},"
            f" but ids run from 0 to {vocab_size - 1}",
        )


def invalid_option(message: str) -> InputError:
    return InputError("INVALID_OPTION", message)
