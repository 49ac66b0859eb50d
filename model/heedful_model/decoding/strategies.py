"""One step of greedy search, sampling and beam search, as Transformers takes it.

Nothing here knows of batches or of the cache. csrc/search/strategies.cpp does the same, and tests
hold it to this.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from heedful_model.backends.batch import Planes, Query, Scoring
from heedful_model.decoding.resolve import Decoding


class Candidate(NamedTuple):
    token: int
    score: float  # its log-probability after the rules; -inf if it is banned
    logprob: float  # the model's own


Alternative: TypeAlias = tuple[int, float]  # a token, and its log-probability


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]  # from the start token on
    logprobs: tuple[float, ...] = ()  # of each token after that one
    alternatives: tuple[Alternative, ...] = ()  # of each of those in turn
    score: float = 0.0
    slots: tuple[int, ...] = ()  # of the tokens that have been fed to the decoder
    own_map: tuple[Planes, ...] = ()  # a row for each of `logprobs`, if it is captured
    source_map: tuple[Planes, ...] = ()

    def extended(self, candidate: Candidate, score: float) -> "Hypothesis":
        tokens, logprobs = (*self.tokens, candidate.token), (*self.logprobs, candidate.logprob)
        return self._replace(tokens=tokens, logprobs=logprobs, score=score)


Answered: TypeAlias = Sequence[tuple[Hypothesis, Sequence[Candidate]]]
# The live hypotheses after a step, and the finished ones. Both have the best first.
Stepped: TypeAlias = tuple[list[Hypothesis], list[Hypothesis]]


class Strategy:
    def __init__(self, decoding: Decoding, vocab_size: int, end_tokens: Collection[int]) -> None:
        self._decoding, self._vocab_size, self._end_tokens = decoding, vocab_size, end_tokens
        # Enough that a beam stays full even if every hypothesis's best candidates end it.
        self._considered = max(2, 1 + len(end_tokens)) * decoding.beams

    def query(self, row: int, hypothesis: Hypothesis, uniform: float, mask: bytes) -> Query:
        decoding, query = self._decoding, Query(row)
        if decoding.sampling:
            temperature, top_k, top_p, _ = decoding.sampling
            query = Query(row, top_k, temperature=temperature, top_p=top_p, uniform=uniform)
        elif decoding.beams > 1:
            scoring = Scoring.RENORMALIZED if decoding.rules.renormalize else Scoring.LOGPROBS
            query = Query(row, min(self._considered, self._vocab_size), scoring=scoring)
        query = query._replace(mask=mask, alternatives=decoding.alternatives)
        return decoding.rules.apply(query, hypothesis.tokens, self._end_tokens)

    def step(self, answered: Answered, finished: list[Hypothesis]) -> Stepped:
        """The search is over when no hypothesis is live."""
        extend = self._extend_beams if self._decoding.beams > 1 else self._extend_each
        return extend(answered, finished)

    def _extend_each(self, answered: Answered, finished: list[Hypothesis]) -> Stepped:
        """Each hypothesis takes its one candidate: the best token, or the one that was drawn."""
        live = []
        for parent, (candidate, *_) in answered:
            if candidate.score == -math.inf:
                return [], []
            child = parent.extended(candidate, parent.score + candidate.logprob)
            if self._ends(child):
                finished = _best_first([*finished, child])
            else:
                live.append(child)
        return live, finished

    def _extend_beams(self, answered: Answered, finished: list[Hypothesis]) -> Stepped:
        beams, live = self._decoding.beams, []
        children = [
            parent.extended(candidate, float(np.float32(parent.score + candidate.score)))
            for parent, candidates in answered
            for candidate in candidates
            if candidate.score > -math.inf
        ]
        for rank, child in enumerate(_best_first(children)[: self._considered]):
            if not self._ends(child):
                live.append(child)
            elif rank < beams:  # Only the top ranks may finish.
                ended = child._replace(score=self._penalized(child.score, len(child.tokens)))
                finished = _best_first([*finished, ended])[:beams]
        return live[:beams] if live and self._can_improve(live[0], finished) else [], finished

    def _can_improve(self, best: Hypothesis, finished: list[Hypothesis]) -> bool:
        decoding = self._decoding
        if len(finished) < decoding.beams:
            return True
        if decoding.early_stopping is True:
            return False
        at_best = decoding.early_stopping == "never" and decoding.length_penalty > 0
        length = decoding.rules.max_length if at_best else len(best.tokens)
        return self._penalized(best.score, length) > finished[-1].score

    def _penalized(self, score: float, length: int) -> float:
        return score / math.pow(length - len(self._decoding.prompt), self._decoding.length_penalty)

    def _ends(self, hypothesis: Hypothesis) -> bool:
        tokens = hypothesis.tokens
        return tokens[-1] in self._end_tokens or len(tokens) == self._decoding.rules.max_length


def _best_first(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
