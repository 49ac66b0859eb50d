"""Follows outputs through a grammar, token by token, and says which tokens may come next.

Many vocabularies lack some characters. T5's has no braces, so a T5 that was trained on JSON has
learned to write its unknown token for { and for }}. Here that token stands for any run of the
missing characters that the grammar names. Later tokens may tell which, so an output can have
several readings at once.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from llguidance import LLMatcher

from heedful_model.constraints.vocabulary import Compiled

_MOST_READINGS = 8

Path: TypeAlias = tuple[int, ...]  # the tokens that the grammar is given, from its first space on


class Reading(NamedTuple):
    path: Path
    written: tuple[str, ...] = ()  # by the server: for each unknown token, and then at the end


class State(NamedTuple):
    readings: tuple[Reading, ...]  # the preferred first. None is left after a forbidden token.
    last: int | None = None  # token


class Matcher:
    """States are values. One parser serves all of them, by going back to where two part."""

    def __init__(self, compiled: Compiled) -> None:
        """Raises InputError, as any method does if the grammar passes a limit of llguidance's."""
        self._parser, self._at = compiled.start(), Path()
        self._compiled, self._vocabulary = compiled, compiled.vocabulary
        self._spellings, self._space = self._vocabulary.spellings, self._vocabulary.bytewise(" ")
        self._missing = [(x, self._vocabulary.bytewise(x)) for x in compiled.missing]
        # Until a path has its first space, a token's own space may stand for that one.
        self.start = State((Reading(() if self._spellings.drops_first_space else self._space),))

    def advance(self, state: State, token: int) -> State:
        if token == self._spellings.unknown:
            readings = (new for x in state.readings for new in self._unknown_after(x, state.last))
            return State(tuple(islice(readings, _MOST_READINGS)), token)
        if not (spelling := self._spellings.tokens[token]):
            return State(state.readings, token)
        kept = []
        for path, written in state.readings:
            before = path or (() if spelling.startswith(b" ") else self._space)
            if self._extend(before, (token,)):
                kept.append(Reading(self._at, written))
        return State(tuple(kept), token)

    def after(self, tokens: Iterable[int]) -> State:
        state = self.start
        for token in tokens:
            state = self.advance(state, token)
        return state

    def mask(self, state: State) -> bytes:
        """A bit for each of the model's tokens, set if it may come next."""
        compiled = self._compiled
        if state is self.start and compiled.first_mask:
            return compiled.first_mask
        mask, *others = [self._mask(x.path, state.last) for x in state.readings]
        if others:
            mask = _union(mask, *others)
        if state is self.start:
            compiled.first_mask = mask
        return mask

    def loose_mask(self, state: State) -> bytes:
        """It allows all that `mask` does after the first token, and is exact for the end token."""
        return self._vocabulary.loose_masks[bool(self.finished(state))]

    def allows(self, state: State, token: int) -> bool:
        """As the token's bit in `mask`, but much quicker for one token."""
        spellings = self._spellings
        if token in spellings.end_tokens:
            return bool(self.finished(state))
        if token == spellings.unknown or spellings.tokens[token]:
            return bool(self.advance(state, token).readings)
        return state.last is None and token in spellings.openers

    def finished(self, state: State) -> list[Reading]:
        """The readings that match if the output ends here, the preferred first."""
        readings = [Reading(x.path or self._space, x.written) for x in state.readings]
        whole = [x for x in readings if self._seek(x.path).is_accepting()]
        return whole or [
            Reading(path, (*x.written, run))
            for x in readings
            for path, run in self._closings(x.path)
        ]

    def text(self, reading: Reading) -> str:
        """Without a last character that is not yet whole."""
        data = b"".join(map(self._vocabulary.tokens.__getitem__, reading.path))
        return data[1:].decode(errors="ignore")

    def can_begin_with(self, text: str) -> bool:
        return self._could_take(self._vocabulary.bytewise(text))

    def accepts(self, text: str) -> bool:
        return self._could_take((*self._vocabulary.bytewise(text), self._vocabulary.end))

    def matches_along(self, pieces: Iterable[str]) -> Iterator[bool]:
        """Whether the text so far matches, after each piece, for as long as it still could."""
        self._seek(self._space)
        for piece in pieces:
            if not self._extend(self._at, self._vocabulary.bytewise(piece)):
                return
            yield self._parser.is_accepting()

    def _mask(self, path: Path, last: int | None) -> bytes:
        spellings, size, place = self._spellings, self._vocabulary.mask_bytes, path or self._space
        bits = self._bits(place)
        special = [*spellings.openers] if last is None else []
        is_open, can_write = self._is_open(bits), any(self._writable(place, bits))
        if spellings.unknown is not None and (can_write or (is_open and last != spellings.unknown)):
            special.append(spellings.unknown)
        if self._seek(place).is_accepting() or (can_write and any(self._closings(place))):
            special += spellings.end_tokens
        if not path:
            unspaced = int.from_bytes(bits, "little") & self._vocabulary.unspaced
            bits = _union(self._bits(()), unspaced.to_bytes(len(bits), "little"))
        mask = bytearray(bits[:size])
        for token in special:
            mask[token >> 3] |= 1 << (token & 7)
        return bytes(mask)

    def _unknown_after(self, reading: Reading, last: int | None) -> Iterator[Reading]:
        """Where any character would do, it is first of all a hole, as in a free output.

        A hole matches nothing, so only one is allowed in a row, or the output might never end.
        """
        path, written = reading
        place = path or self._space
        if last != self._spellings.unknown and self._is_open(self._bits(place)):
            yield Reading(path, (*written, ""))
        yield from (Reading(longer, (*written, run)) for longer, run in self._runs(place))

    def _closings(self, path: Path) -> list[tuple[Path, str]]:
        """The runs that end the output. A model that has never seen braces will not ask for one."""
        if not self._missing or self._is_open(self._bits(path)):
            return []
        return [run for run in self._runs(path) if self._seek(run[0]).is_accepting()]

    def _runs(self, path: Path) -> list[tuple[Path, str]]:
        """The shortest runs of missing characters that may follow, each with its path."""
        runs, stems = list[tuple[Path, str]](), deque([(path, "")])
        while stems and len(runs) < _MOST_READINGS:
            stem, run = stems.popleft()
            writable = islice(self._writable(stem, self._bits(stem)), _MOST_READINGS - len(runs))
            longer = [(stem + tokens, run + character) for character, tokens in writable]
            runs += longer
            stems += longer
        return runs

    def _writable(self, path: Path, bits: bytes) -> Iterator[tuple[str, Path]]:
        for character, tokens in self._missing:
            if _has(bits, tokens[0]) and self._seek(path).validate_tokens([*tokens]) == len(tokens):
                yield character, tokens

    def _is_open(self, bits: bytes) -> bool:
        return _has(bits, self._vocabulary.stranger) and self._vocabulary.has_gaps

    def _bits(self, path: Path) -> bytes:
        bits = self._seek(path).compute_bitmask()
        self._check()
        return bits

    def _extend(self, path: Path, tokens: Path) -> bool:
        """Whether the tokens may follow. If so, the parser is now after them."""
        taken = self._seek(path).try_consume_tokens([*tokens])
        self._at = path + tokens[:taken]
        self._check()
        return taken == len(tokens)

    def _could_take(self, tokens: Path) -> bool:
        """Whether an output may begin with the tokens. It is much quicker than to take them."""
        valid = self._seek(self._space).validate_tokens([*tokens])
        self._check()
        return valid == len(tokens)

    def _seek(self, path: Path) -> LLMatcher:
        if path is not self._at and path != self._at:
            shared = len(os.path.commonprefix([path, self._at]))  # noqa: RUF071
            self._parser.rollback(len(self._at) - shared)
            self._parser.consume_tokens([*path[shared:]])
            self._at = path
        return self._parser

    def _check(self) -> None:
        if self._parser.is_error():
            raise self._compiled.failure(self._parser)


def _has(bits: bytes, token: int) -> bool:
    return bool(bits[token >> 3] >> (token & 7) & 1)


def _union(*masks: bytes) -> bytes:
    return bytes(np.bitwise_or.reduce([np.frombuffer(mask, np.uint8) for mask in masks]))
