"""One step of greedy search, sampling and beam search for a whole batch, as in Transformers.

Python is spent only on hypotheses that finish. tests/model/decoding/twin.py is the same search,
written for one request at a time.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Candidates, Ints
from heedful_model.decoding.generation import Generation, Hypothesis
from heedful_model.decoding.table import HypothesisTable


class Search:
    """Its methods extend rows by their candidates, and return the requests that are over."""

    def __init__(
        self,
        table: HypothesisTable,
        running: Mapping[int, Generation],
        vocab_size: int,
        end_tokens: frozenset[int],
    ) -> None:
        self._table, self._running = table, running
        self._is_end = np.zeros(vocab_size, np.bool_)
        self._is_end[list(end_tokens)] = True
        self._per_beam = max(2, 1 + len(end_tokens))

    def candidates_for(self, beams: int) -> int:
        """Enough that the beam stays full even if every hypothesis's best candidates end it."""
        return self._per_beam * beams

    def advance(
        self, rows: Ints, requests: NDArray[np.void], found: Candidates
    ) -> list[Generation]:
        widths = requests["beams"]
        narrowest, widest = (widths.min(), widths.max()) if len(rows) > 1 else (1, 1)
        if widest == 1:
            return self._advance_alone(rows, requests, found)
        if narrowest == widest:
            return self._advance_beams(rows, requests, found)
        over = []
        for width in np.unique(widths):
            same = widths == width
            over += self.advance(rows[same], requests[same], found.of_queries(same))
        return over

    def hypothesis(self, row: int, score: float | None = None) -> Hypothesis:
        """A copy of a row. Its score is its log-probability, unless one is given."""
        table, length = self._table, self._table.length[row]
        logprobs = table.logprobs[row, 1:length].tolist()
        score = math.fsum(logprobs) if score is None else score
        return Hypothesis(
            table.tokens[row, :length].tolist(), logprobs, score, table.maps[row] or ()
        )

    def deal(self, generation: Generation) -> None:
        """Gives a sampling request's live rows their random numbers."""
        decoding, length = generation.task.decoding, self._table.length.item(generation.live[0])
        numbers = generation.uniforms(generated=length - len(decoding.prompt))
        self._table.uniforms[generation.live, length : decoding.rules.max_length] = numbers

    def _advance_alone(
        self, rows: Ints, requests: NDArray[np.void], found: Candidates
    ) -> list[Generation]:
        """Each row takes its one candidate: the best token, or the one that was drawn."""
        table, tokens = self._table, found.tokens[:, 0]
        lengths = self._append(rows, tokens, found.logprobs[:, 0])
        ends = (self._is_end[tokens] | (lengths == requests["max_length"])).nonzero()[0]
        if not len(ends):
            return []
        thinned: dict[int, Generation] = {}  # of whose several samples some have just finished
        over = []
        for row, owner in zip(rows[ends].tolist(), requests["owner"][ends].tolist(), strict=True):
            generation = self._running[owner]
            generation.finish(self.hypothesis(row))
            if len(generation.live) == 1:
                over.append(generation)
                thinned.pop(owner, None)
            else:
                generation.live = generation.live[generation.live != row]
                table.retire(row, generation.live)
                thinned[owner] = generation
        for generation in thinned.values():
            self.deal(generation)
        return over

    def _advance_beams(
        self, rows: Ints, requests: NDArray[np.void], found: Candidates
    ) -> list[Generation]:
        """For requests of one width. Below, arrays are [request, beam] or [request, rank]."""
        table, width = self._table, requests["beams"].item(0)
        rows, requests = rows.reshape(-1, width), requests[::width]
        leaders, every = rows[:, 0], np.arange(len(rows))[:, None]
        considered = self.candidates_for(width)
        k = min(considered, found.scores.shape[1])

        totals = (found.scores[:, :k] + table.score[rows.reshape(-1, 1)]).reshape(len(rows), -1)
        best = (-totals).argsort(axis=1, kind="stable")[:, :considered]
        totals, (beam, rank) = totals[every, best], np.divmod(best, k)
        query = every * width + beam
        parents, tokens, logprobs = (
            rows[every, beam],
            found.tokens[query, rank],
            found.logprobs[query, rank],
        )
        lengths = table.length[leaders] + 1
        possible = totals > -np.inf
        ends = self._is_end[tokens] | (lengths == requests["max_length"])[:, None]

        finishing = (possible & ends)[:, :width].nonzero()  # as in Transformers, only the top ranks
        if len(finishing[0]):
            parts = (x[finishing].tolist() for x in (parents, tokens, logprobs, totals))
            for owner, *child in zip(requests["owner"][finishing[0]].tolist(), *parts, strict=True):
                self._finish_beam(self._running[owner], *child)

        # The best that go on fill the beam. Any row that is left copies the first, with no score.
        goes_on = possible & ~ends
        chosen = (~goes_on).argsort(axis=1, kind="stable")[:, :width]
        alive = goes_on[every, chosen]
        chosen = np.where(alive, chosen, chosen[:, :1])
        table.follow(rows, parents[every, chosen])
        self._append(rows, tokens[every, chosen], logprobs[every, chosen])
        table.score[rows] = scores = np.where(alive, totals[every, chosen], -np.inf)

        generated = np.maximum(lengths, table.horizon[leaders]) - requests["prompt"]
        hope = scores[:, 0] / np.float_power(generated, table.length_penalty[leaders])
        over = requests["owner"][hope <= table.bar[leaders]]
        return [self._running[owner] for owner in over.tolist()]

    def _finish_beam(
        self, generation: Generation, parent: int, token: int, logprob: float, total: float
    ) -> None:
        score = generation.beam_score(total, self._table.length.item(parent) + 1)
        child = self.hypothesis(parent, score)
        child.tokens.append(token)
        child.logprobs.append(logprob)
        generation.finish(child)
        self.raise_bar(generation)

    def raise_bar(self, generation: Generation) -> None:
        """Sets the score that a live beam must be able to beat for the search to go on."""
        decoding, finished, bar = generation.task.decoding, generation.finished, -math.inf
        if len(finished) == decoding.beams:
            bar = math.inf if decoding.early_stopping is True else finished[-1].score
        self._table.bar[generation.rows[0]] = bar

    def _append(self, rows: Ints, tokens: Ints, logprobs: NDArray[np.float32]) -> Ints:
        """Returns the new lengths."""
        table, columns = self._table, self._table.length[rows]
        table.tokens[rows, columns], table.logprobs[rows, columns] = tokens, logprobs
        table.length[rows] = lengths = columns + 1
        return lengths
