"""What may come next: Transformers' logit processors, as sparse edits to one row's scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from heedful_model.backends.batch import Query, Scoring


@dataclass(frozen=True)
class Rules:
    """Lengths count the start token, and so do the `tokens` that the methods take."""

    end_tokens: frozenset[int]
    max_length: int
    min_length: int = 0
    forced_first: int | None = None
    forced_last: int | None = None
    bad_words: Sequence[tuple[int, ...]] = ()
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    renormalize: bool = False

    def forced(self, length: int) -> int | None:
        """The token that must follow `length` tokens, if any."""
        if length == self.max_length - 1 and self.forced_last is not None:
            return self.forced_last
        return self.forced_first if length == 1 else None

    def query(self, row: int, tokens: tuple[int, ...], k: int, scoring: Scoring) -> Query:
        if (forced := self.forced(len(tokens))) is not None:
            return Query(row, forced=forced)
        repeated = tuple(set(tokens)) if self.repetition_penalty != 1 else ()
        return Query(row, k, -1, self._banned(tokens), repeated, self.repetition_penalty, scoring)

    def ends(self, tokens: tuple[int, ...]) -> bool:
        return tokens[-1] in self.end_tokens or len(tokens) >= self.max_length

    def _banned(self, tokens: tuple[int, ...]) -> list[int]:
        length = len(tokens)
        banned = list(self.end_tokens) if length < self.min_length else []
        for size, endings in self._bad_endings.items():
            if size <= length:
                banned += endings.get(tokens[length - size :], ())
        if 0 < self.no_repeat_ngram_size <= length:
            size = self.no_repeat_ngram_size - 1
            if size == 0:
                return [*banned, *tokens]
            tail, last = tokens[-size:], tokens[-1]
            banned += [
                tokens[end]
                for end, before in enumerate(tokens[size - 1 : -1], size)
                if before == last and tokens[end - size : end] == tail
            ]
        return banned

    @cached_property
    def _bad_endings(self) -> dict[int, dict[tuple[int, ...], list[int]]]:
        """The last tokens of the bad words, by the tokens before them, by how many those are."""
        endings: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(dict)
        for word in self.bad_words:
            endings[len(word) - 1].setdefault(word[:-1], []).append(word[-1])
        return endings
