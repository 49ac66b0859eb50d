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
from heedful_model.decoding.lineup import Lineup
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

    def advance(self, lineup: Lineup, lengths: Ints, found: Candidates) -> list[Generation]:
        """`lengths` are the rows' before this step."""
        if len(widths := lineup.beam_widths) == 1:
            return (self._advance_beams if widths[0] > 1 else self._advance_alone)(
                lineup, lengths, found
            )
        over = []
        for width in widths:
            same = lineup.requests["beams"] == width
            over += self.advance(lineup.part(same), lengths[same], found.of_queries(same))
        return over

    def hypothesis(
        self, row: int, score: float | None = None, start: int = 0, end: int | None = None
    ) -> Hypothesis:
        """A copy of a row, or of a part. Its score is its log-probability, unless one is given."""
        table, end = self._table, end or self._table.length.item(row)
        logprobs = table.logprobs[row, start + 1 : end].tolist()
        score = math.fsum(logprobs) if score is None else score
        return Hypothesis(
            table.tokens[row, start:end].tolist(), logprobs, score, table.maps[row] or ()
        )

    def deal(self, generation: Generation) -> None:
        """Gives a sampling request's live rows their random numbers."""
        decoding, length = generation.task.decoding, self._table.length.item(generation.live[0])
        numbers = generation.uniforms(generated=length - len(decoding.prompt))
        self._table.uniforms[generation.live, length : decoding.rules.max_length] = numbers

    def _advance_alone(self, lineup: Lineup, lengths: Ints, found: Candidates) -> list[Generation]:
        """Each row takes its one candidate: the best token, or the one that was drawn."""
        table, tokens = self._table, found.tokens[:, 0]
        lengths = self._append(lineup, lengths, tokens, found.logprobs[:, 0])
        ends = (self._is_end.take(tokens) | (lengths == lineup.max_lengths)).nonzero()[0]
        if not len(ends):
            return []
        thinned: dict[int, Generation] = {}  # of whose several samples some have just finished
        over = []
        for row, owner in zip(
            lineup.rows[ends].tolist(), lineup.owners[ends].tolist(), strict=True
        ):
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

    def _advance_beams(self, lineup: Lineup, lengths: Ints, found: Candidates) -> list[Generation]:
        """For requests of one width. Below, arrays are [request, beam] or [request, rank]."""
        table, (rows, leaders, requests) = self._table, lineup.beams
        count, width = rows.shape
        ranks, considered = found.scores.shape[1], self.candidates_for(width)
        totals = (found.scores + table.score[lineup.rows, None]).reshape(count, -1)
        best = (-totals).argsort(kind="stable")[:, :considered]
        best += np.arange(0, totals.size, width * ranks)[:, None]  # into the flattened `found`
        totals, tokens = totals.take(best), found.tokens.take(best)
        new_lengths = lengths[::width] + 1
        possible = totals > -np.inf
        ends = self._is_end.take(tokens) | (new_lengths == requests["max_length"])[:, None]
        goes_on = possible & ~ends

        if is_plain := np.count_nonzero(goes_on[:, :width]) == rows.size:
            best, tokens, totals = best[:, :width], tokens[:, :width], totals[:, :width]
        else:
            # As in Transformers, only the top ranks may finish.
            finishing = (possible & ends)[:, :width].nonzero()
            children = best[finishing]
            parts = (
                lineup.rows[children // ranks],
                tokens[finishing],
                found.logprobs.take(children),
                totals[finishing],
            )
            for owner, *child in zip(
                *(x.tolist() for x in (requests["owner"][finishing[0]], *parts)), strict=True
            ):
                self._finish_beam(self._running[owner], *child)
            # The best that go on fill the beam. A row that is left copies the first, with no score.
            every, chosen = np.arange(count)[:, None], (~goes_on).argsort(kind="stable")[:, :width]
            alive = goes_on[every, chosen]
            kept = every, np.where(alive, chosen, chosen[:, :1])
            best, tokens, totals = best[kept], tokens[kept], np.where(alive, totals[kept], -np.inf)
        table.follow(rows, lineup.rows.take(best // ranks))
        self._append(lineup, lengths, tokens, found.logprobs.take(best))
        table.score.put(rows, totals)

        bars = table.bar[leaders]
        if is_plain and bars.item(bars.argmax()) == -np.inf:
            return []
        generated = np.maximum(new_lengths, table.horizon[leaders]) - requests["prompt"]
        hope = totals[:, 0] / np.float_power(generated, table.length_penalty[leaders])
        return [self._running[owner] for owner in requests["owner"][hope <= bars].tolist()]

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

    def _append(
        self, lineup: Lineup, lengths: Ints, tokens: Ints, logprobs: NDArray[np.float32]
    ) -> Ints:
        """Returns the new lengths."""
        table, cells = self._table, lineup.cells + lengths
        table.tokens.put(cells, tokens)
        table.logprobs.put(cells, logprobs)
        table.length[lineup.rows] = lengths = lengths + 1
        return lengths
