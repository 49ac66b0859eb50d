"""What may come next: Transformers' logit processors, as sparse edits to the rows' scores."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Ints, Queries
from heedful_model.decoding.lineup import Lineup
from heedful_model.decoding.table import HypothesisTable

Words: TypeAlias = tuple[tuple[int, ...], ...]
_Edits: TypeAlias = tuple[Ints, Ints]  # pairs of a query and a token

_NEVER = 2**30  # a length
_NO_EDITS = np.zeros(0, np.int32)


class Rules(NamedTuple):
    """Lengths count the start token."""

    max_length: int
    min_length: int = 0
    forced_first: int | None = None
    forced_last: int | None = None
    bad_words: Words = ()
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    renormalize: bool = False

    @property
    def read_tokens(self) -> bool:
        """Whether the edits depend on the tokens so far, and not only on their number."""
        phrases = any(len(word) > 1 for word in self.bad_words)
        return phrases or self.no_repeat_ngram_size > 0 or self.repetition_penalty != 1


class _BadWords:
    """One list of bad words, and the rows that it holds for."""

    def __init__(self, words: Words, rows: int) -> None:
        by_size = defaultdict(list)
        for word in words:
            by_size[len(word)].append(word)
        self.tables = [np.array(same, np.int32) for same in by_size.values()]  # [word, token]
        self.holds = np.zeros(rows, np.bool_)


class RuleBook:
    """Turns the rules of a table's rows into queries, for all of them at once."""

    def __init__(self, table: HypothesisTable, end_tokens: frozenset[int]) -> None:
        self._table, self._end_tokens = table, np.array(sorted(end_tokens), np.int32)
        self._bad_words: dict[Words, _BadWords] = {}  # Requests often have the same list.

    def add(self, rows: Ints, words: Words) -> None:
        if words:
            if words not in self._bad_words:
                self._bad_words[words] = _BadWords(words, len(self._table.request))
            self._bad_words[words].holds[rows] = True

    def remove(self, rows: Ints, words: Words) -> None:
        if words:
            (holds := self._bad_words[words].holds)[rows] = False
            if not holds.any():
                del self._bad_words[words]

    def queries(self, lineup: Lineup, lengths: Ints) -> Queries:
        """For the tokens that follow the first `lengths` of the rows."""
        if lineup.queries and lineup.queries_hold < 0:
            lineup.queries_hold = lineup.steps + self._steps_unchanged(lineup, lengths - 1)
        if not lineup.queries or lineup.steps >= lineup.queries_hold:
            lineup.queries = self._queries(lineup.rows, lineup.requests, lengths)
            lineup.queries_hold = 0 if np.count_nonzero(lineup.requests["varies"]) else -1
        return lineup.queries

    def _steps_unchanged(self, lineup: Lineup, lengths: Ints) -> int:
        """How many steps after that at `lengths` have the same queries, if none of them varies."""
        requests = lineup.requests
        forces_last = np.where(requests["forced_last"] >= 0, lineup.max_lengths - 1, _NEVER)
        frees_end = np.where(requests["min_length"] > lengths, requests["min_length"], _NEVER)
        was_forced = (lengths == 1) & (requests["forced_first"] >= 0)
        changes_at = np.where(was_forced, 2, np.minimum(forces_last, frees_end))
        return int((changes_at - lengths).min(initial=_NEVER)) - 1

    def _queries(self, rows: Ints, requests: NDArray[np.void], lengths: Ints) -> Queries:
        records = self._table.query.take(rows)
        records["row"] = np.arange(len(rows))
        forced = np.where(lengths == 1, requests["forced_first"], -1)
        last = (lengths + 1 == requests["max_length"]) & (requests["forced_last"] >= 0)
        records["forced"] = np.where(last, requests["forced_last"], forced)
        if np.count_nonzero(records["temperature"]):
            records["uniform"] = self._table.uniforms[rows, lengths]

        repeated = list(self._repeated(rows, lengths, records["penalty"]))
        banned = [
            *self._early_ends(lengths, requests["min_length"]),
            *self._word_endings(rows, lengths),
            *self._ngram_endings(rows, lengths, requests["ngram"]),
        ]
        if not (repeated or banned):
            return Queries(records, _NO_EDITS)
        queries, tokens = map(np.concatenate, zip(*repeated, *banned, strict=True))
        if repeated:
            records["repeated"] = np.bincount(repeated[0][0], minlength=len(rows))
        records["banned"] = np.bincount(queries, minlength=len(rows)) - records["repeated"]
        return Queries(records, tokens[queries.argsort(kind="stable")])

    def _repeated(
        self, rows: Ints, lengths: Ints, penalties: NDArray[np.float64]
    ) -> Iterator[_Edits]:
        if len(chosen := (penalties != 1).nonzero()[0]):
            tokens, known = self._known(rows[chosen], lengths[chosen])
            yield chosen.repeat(lengths[chosen]), tokens[known]

    def _early_ends(self, lengths: Ints, min_lengths: Ints) -> Iterator[_Edits]:
        if len(chosen := (lengths < min_lengths).nonzero()[0]):
            for token in self._end_tokens:
                yield chosen, token.repeat(len(chosen))

    def _word_endings(self, rows: Ints, lengths: Ints) -> Iterator[_Edits]:
        """The last token of each bad word whose other tokens a row ends with."""
        for bad in self._bad_words.values():
            for words in bad.tables:
                before = words.shape[1] - 1
                chosen = (bad.holds[rows] & (lengths >= before)).nonzero()[0]
                columns = lengths[chosen, None] + np.arange(-before, 0)
                tails = self._table.tokens[rows[chosen, None], columns]
                row, word = (tails[:, None] == words[:, :before]).all(axis=2).nonzero()
                yield chosen[row], words[word, before]

    def _ngram_endings(self, rows: Ints, lengths: Ints, sizes: Ints) -> Iterator[_Edits]:
        """Each token that followed an earlier copy of a row's last n - 1 tokens."""
        for size in set(sizes.tolist()) if np.count_nonzero(sizes) else ():
            if not size or not len(chosen := ((sizes == size) & (lengths >= size)).nonzero()[0]):
                continue
            tokens, known = self._known(rows[chosen], lengths[chosen])
            first, width = size - 1, tokens.shape[1]
            matches, every = known[:, first:], np.arange(len(chosen))
            for back in range(1, size):
                wanted = tokens[every, lengths[chosen] - back]
                matches &= tokens[:, first - back : width - back] == wanted[:, None]
                if not matches.any():
                    break
            row, column = matches.nonzero()
            yield chosen[row], tokens[row, first + column]

    def _known(self, rows: Ints, lengths: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """The rows' tokens, and which of those columns each row reaches."""
        width = lengths.max()
        return self._table.tokens[rows, :width], np.arange(width) < lengths[:, None]
