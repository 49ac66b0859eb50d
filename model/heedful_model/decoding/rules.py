"""What may come next: Transformers' logit processors, as sparse edits to a row's scores."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from heedful_model.backends.batch import Query


class Rules(NamedTuple):
    """Lengths count the start token. csrc/python/search.cpp reads the fields in this order."""

    max_length: int
    min_length: int = 0
    forced_first: int | None = None
    forced_last: int | None = None
    bad_words: tuple[tuple[int, ...], ...] = ()
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    renormalize: bool = False

    def apply(self, query: Query, tokens: tuple[int, ...], end_tokens: Collection[int]) -> Query:
        """The query for the token after `tokens`.

        The minimum length and the ban on n-grams give way where the query's mask leaves no choice.
        """
        length, n = len(tokens), self.no_repeat_ngram_size
        if length == self.max_length - 1 and self.forced_last is not None:
            return query._replace(forced=self.forced_last, mask=b"")
        if length == 1 and self.forced_first is not None:
            return query._replace(forced=self.forced_first, mask=b"")

        ngrams = [tokens[start : start + n] for start in range(length - n + 1)] if n else []
        firm = _endings(self.bad_words, tokens)
        banned = [
            *firm,
            *_endings(ngrams, tokens),
            *(end_tokens if length < self.min_length else ()),
        ]
        if query.mask and not int.from_bytes(query.mask, "little") & ~sum({1 << x for x in banned}):
            banned = firm
        repeated = tokens if self.repetition_penalty != 1 else ()
        return query._replace(banned=banned, repeated=repeated, penalty=self.repetition_penalty)


def _endings(words: Iterable[tuple[int, ...]], tokens: tuple[int, ...]) -> list[int]:
    """The next tokens that would complete one of these words."""
    return [
        word[-1]
        for word in words
        if len(word) - 1 <= len(tokens) and tokens[len(tokens) - len(word) + 1 :] == word[:-1]
    ]
