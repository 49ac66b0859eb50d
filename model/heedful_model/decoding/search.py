"""Greedy search, sampling and beam search, one step at a time, exactly as Transformers runs them.

A search knows nothing of caches or back ends. Each step, it asks for candidates for its live
hypotheses, and then says which of them each new hypothesis continues.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Candidates, Query, Scoring
from heedful_model.decoding.maps import StepMaps
from heedful_model.decoding.resolve import Decoding, Sampling
from heedful_model.errors import InputError

_SCORE = attrgetter("score")


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]  # from the start token on
    logprobs: tuple[float, ...] = ()  # of each token after the prompt
    maps: tuple[StepMaps, ...] = ()  # likewise, if they are wanted
    score: float = 0.0

    def then(self, token: int, logprob: float, score: float, maps: StepMaps | None) -> "Hypothesis":
        seen = (*self.maps, maps) if maps else self.maps
        return Hypothesis((*self.tokens, token), (*self.logprobs, logprob), seen, score)


class Search:
    """It is over when no hypothesis is `live`. Live ones all have the same length."""

    def __init__(self, decoding: Decoding, k: int, scoring: Scoring) -> None:
        self.decoding, self.rules = decoding, decoding.rules
        self._k, self._scoring = k, scoring
        start = Hypothesis(decoding.prompt)
        is_given = len(start.tokens) == self.rules.max_length
        self.live = [] if is_given else [start]
        self.finished = [start] if is_given else []

    def queries(self, first_row: int) -> list[Query]:
        return [
            self.rules.query(row, hypothesis.tokens, self._k, self._scoring)
            for row, hypothesis in enumerate(self.live, first_row)
        ]

    def advance(self, candidates: Candidates, maps: Sequence[StepMaps] | None) -> list[int]:
        """Takes the answers to `queries`. Returns the index of each live hypothesis's parent."""
        raise NotImplementedError

    def results(self) -> list[Hypothesis]:
        """Best first."""
        if not self.finished:
            raise _all_banned()
        return sorted(self.finished, key=_SCORE, reverse=True)[: self.decoding.results]

    def certain(self, known: int) -> tuple[int, ...]:
        """The tokens with which the best result is sure to begin; the first `known` already were.

        A finished hypothesis can still win after the live ones have agreed on something else.
        """
        rivals = [*self.live, max(self.finished, key=_SCORE)] if self.finished else self.live
        tokens = rivals[0].tokens
        while known < len(tokens) and all(
            rival.tokens[known : known + 1] == (tokens[known],) for rival in rivals
        ):
            known += 1
        return tokens[:known]


class IndependentSearch(Search):
    """Each hypothesis takes its best token or draws one. Its score is its log-probability."""

    def __init__(self, decoding: Decoding) -> None:
        sampling = decoding.sampling
        super().__init__(decoding, sampling.top_k if sampling else 1, Scoring.LOGITS)
        self._sampler = Sampler(sampling) if sampling else None
        self._children = decoding.results  # the prompt fans out; each later hypothesis has one

    def advance(self, candidates: Candidates, maps: Sequence[StepMaps] | None) -> list[int]:
        tokens, scores, logprobs = candidates
        k = len(tokens) // len(self.live)
        live, parents = [], []
        for row, hypothesis in enumerate(self.live):
            for _ in range(self._children):
                choice = row * k
                if self._sampler:
                    choice += self._sampler.draw(scores[choice : choice + k])
                if scores.item(choice) == -math.inf:
                    raise _all_banned()
                logprob = logprobs.item(choice)
                child = hypothesis.then(
                    tokens.item(choice),
                    logprob,
                    hypothesis.score + logprob,
                    maps[row] if maps else None,
                )
                if self.rules.ends(child.tokens):
                    self.finished.append(child)
                else:
                    live.append(child)
                    parents.append(row)
        self.live, self._children = live, 1
        return parents


class Sampler:
    """Draws from one request's own random stream, whoever shares the batch."""

    def __init__(self, sampling: Sampling) -> None:
        self._temperature, self._top_p = sampling.temperature, sampling.top_p
        self._random = np.random.default_rng(sampling.seed)

    def draw(self, scores: NDArray[np.float32]) -> int:
        best = scores.max()
        if best == -math.inf:
            return 0
        weights = np.exp((scores.astype(np.float64) - best) / self._temperature)
        if self._top_p < 1:
            # Sorting values is many times faster than sorting indices, over a whole vocabulary.
            ranked = np.sort(weights)[::-1]
            mass = ranked.cumsum()
            weights[weights < ranked[mass.searchsorted(self._top_p * mass[-1])]] = 0
        mass = weights.cumsum()
        return int(mass.searchsorted(self._random.random() * mass[-1], side="right"))


class BeamSearch(Search):
    """A live score is a sum of log-probabilities; a finished one is divided by lengthᵖᵉⁿᵃˡᵗʸ."""

    def __init__(self, decoding: Decoding, vocab_size: int) -> None:
        rules = decoding.rules
        # Enough that the beam stays full even if every hypothesis's best candidates end it.
        self._considered = max(2, 1 + len(rules.end_tokens)) * decoding.beams
        scoring = Scoring.RENORMALIZED if rules.renormalize else Scoring.LOGPROBS
        super().__init__(decoding, min(self._considered, vocab_size), scoring)

    def advance(self, candidates: Candidates, maps: Sequence[StepMaps] | None) -> list[int]:
        width, rows = self.decoding.beams, len(self.live)
        so_far = np.array([[hypothesis.score] for hypothesis in self.live], np.float32)
        totals = (candidates.scores.reshape(rows, -1) + so_far).ravel()
        k = len(totals) // rows
        length = len(self.live[0].tokens) + 1

        live: list[Hypothesis] = []
        parents = []
        for rank, choice in enumerate(
            (-totals).argsort(kind="stable")[: self._considered].tolist()
        ):
            total, row = totals.item(choice), choice // k
            if total == -math.inf or len(live) == width:
                break
            token, logprob = candidates.tokens.item(choice), candidates.logprobs.item(choice)
            child = self.live[row].then(token, logprob, total, maps[row] if maps else None)
            if not self.rules.ends(child.tokens):
                live.append(child)
                parents.append(row)
            elif rank < width:
                self.finished.append(child._replace(score=self._penalized(total, length)))
                self.finished = sorted(self.finished, key=_SCORE, reverse=True)[:width]

        if live and self._is_settled(live[0].score, length):
            live, parents = [], []
        self.live = live
        return parents

    def _is_settled(self, best_live: float, length: int) -> bool:
        decoding = self.decoding
        if len(self.finished) < decoding.beams:
            return False
        if decoding.early_stopping is True:
            return True
        if decoding.early_stopping == "never" and decoding.length_penalty > 0:
            length = self.rules.max_length
        return self._penalized(best_live, length) <= self.finished[-1].score

    def _penalized(self, total: float, length: int) -> float:
        return total / math.pow(length - len(self.decoding.prompt), self.decoding.length_penalty)


def start_search(decoding: Decoding, vocab_size: int) -> Search:
    return BeamSearch(decoding, vocab_size) if decoding.beams > 1 else IndependentSearch(decoding)


def _all_banned() -> InputError:
    return InputError(
        "ALL_TOKENS_BANNED",
        "bad_words_ids, no_repeat_ngram_size and min_new_tokens leave no token to choose",
    )
