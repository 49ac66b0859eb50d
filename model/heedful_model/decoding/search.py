"""One request's search, over a cache and a batch that it shares with others.

It offers rows to a pass, and takes the answers. It may give up its slots at any time. Its tokens
are then a backlog, which it feeds again when it is resumed, as it feeds a prompt at first.
"""

import math
import sys
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import (
    AttentionCapture,
    BatchBuilder,
    Candidates,
    CaptureLayout,
    HeadList,
    Planes,
    Query,
)
from heedful_model.decoding.cache import SlotPool
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.strategies import Alternative, Candidate, Hypothesis, Strategy


class Offer(NamedTuple):
    """The rows of one hypothesis in a pass. Its last rows are those that have queries."""

    hypothesis: int
    queries: range
    own: AttentionCapture | None
    cross: AttentionCapture | None


# Tokens, log-probabilities, alternatives, score, and the weights of self- and cross-attention.
Result = tuple[list[int], list[float], list[Alternative], float, Planes | None, Planes | None]


class Search:
    def __init__(
        self,
        pool: SlotPool,
        strategy: Strategy,
        source: Sequence[int],
        decoding: Decoding,
        uniforms: NDArray[np.float64] | None,
        layouts: tuple[CaptureLayout | None, CaptureLayout | None],
        masked_heads: tuple[HeadList, HeadList],
        adapter: int,
    ) -> None:
        self.number = 0  # while it runs
        self.length, self.width = len(decoding.prompt), decoding.width
        self.allowed_length = sys.maxsize  # It takes no step past this until it is raised.
        self.is_encoded = False  # whether its source's slots have been filled
        self.is_broken = False  # whether the model has given it NaN
        self.captures = True
        self.source_slots: list[int] = []
        self._pool, self._strategy, self._source, self._decoding = pool, strategy, source, decoding
        self._uniforms, self._drawn, self._layouts = uniforms, 0, layouts
        self._own_masked, self._cross_masked = masked_heads
        self._adapter = adapter

        bounds = pairwise((0, *decoding.cuts, self.length))
        self.live = [Hypothesis(decoding.prompt[start:end]) for start, end in bounds]
        self.live *= decoding.results if decoding.sampling else 1
        self._finished: list[Hypothesis] = []
        self._fed: list[int] = []  # for each live hypothesis, how many of its slots are filled
        self._held: set[int] = set()  # all the slots of the live hypotheses
        self._offers: list[Offer] = []  # that are in flight
        self._masks: Sequence[bytes] = ()  # for each live hypothesis's next token
        self._parents: list[Hypothesis] = []  # that were live before the last step

    @property
    def has_generated(self) -> bool:
        return self.length > len(self._decoding.prompt)

    @property
    def needs_masks(self) -> bool:
        """Whether its next step waits for `set_masks`."""
        return self._decoding.is_masked and not self._masks

    def live_tokens(self) -> list[list[int]]:
        return [list(hypothesis.tokens) for hypothesis in self.live]

    def set_masks(self, masks: Sequence[bytes]) -> None:
        """Says which tokens may follow each of `live_tokens`."""
        self._masks = masks

    def retract(self) -> None:
        """Takes back the token that a masked greedy search has made in the pass just collected."""
        [parent] = self._parents
        self._pool.release(parent.slots[-1:])
        self._held.remove(parent.slots[-1])
        self.live, self.length = [parent._replace(slots=parent.slots[:-1])], self.length - 1
        self._fed = [self.length - 1]

    def slots_to_start(self) -> int:
        """For its source, its past and its next step."""
        pasts = (len(x.tokens) - 1 - self._sharing(i)[1] for i, x in enumerate(self.live))
        return len(self._source) + sum(pasts) + (0 if self._decoding.is_given else len(self.live))

    def backlog(self) -> int:
        """The tokens that it must feed before its next step. None can while some are in flight."""
        pasts = sum(len(hypothesis.tokens) - 1 for hypothesis in self.live)
        return 0 if self._offers else pasts - sum(self._fed)

    def ready_rows(self) -> int:
        """The rows of its next step, if it can take one now. Each will need a slot."""
        has_room = self.length < min(self.allowed_length, self._decoding.rules.max_length)
        is_idle = self.is_encoded and not (self._offers or self.backlog() or self.needs_masks)
        return len(self.live) if has_room and is_idle else 0

    def certain(self, known: int) -> list[int]:
        """What the best result is sure to have after its first `known` tokens.

        A finished hypothesis can still win after the live ones have agreed on something else.
        """
        rivals = [hypothesis.tokens for hypothesis in (*self.live, *self._finished[:1])]
        return list(rivals[0][known : _common_length(rivals)]) if self.live else []

    def lengths(self) -> tuple[list[int], list[int]]:
        """Of the finished hypotheses, and of the live ones."""
        return [len(x.tokens) for x in self._finished], [len(x.tokens) for x in self.live]

    def results(self) -> list[Result]:
        """Best first, or else in the order given. There are none if every token was banned."""
        return [*map(_result, self._finished[: self._decoding.results + len(self._decoding.cuts)])]

    def take_slots(self) -> None:
        self.source_slots, self._fed = [self._pool.take() for _ in self._source], []
        for index, hypothesis in enumerate(self.live):
            earlier, shared = self._sharing(index)
            own = self._take(len(hypothesis.tokens) - 1 - shared)
            self.live[index] = hypothesis._replace(slots=self.live[earlier].slots[:shared] + own)
            self._fed.append(shared)

    def give_up_slots(self) -> None:
        self._pool.release([*self.source_slots, *self._held])
        self.source_slots, self._held, self._offers, self.is_encoded = [], set(), [], False

    def offer_step(self, batch: BatchBuilder, queries: list[Query]) -> None:
        """A row for each live hypothesis's last token, with a query for the next."""
        for index, hypothesis in enumerate(self.live):
            self.live[index] = hypothesis._replace(slots=hypothesis.slots + self._take(1))
            uniform = 0 if self._uniforms is None else self._uniforms[self._drawn + index]
            mask = self._masks[index] if self._masks else b""
            query = self._strategy.query(batch.rows, hypothesis, uniform, mask)
            self._offer(batch, queries, index, self.length, [query])

    def offer_backlog(self, batch: BatchBuilder, queries: list[Query], most: int) -> None:
        """Rows for up to `most` known tokens. They score the tokens that have no score yet."""
        for index, (tokens, logprobs, *_) in enumerate(self.live):
            start = self._fed[index]
            if (stop := min(len(tokens) - 1, start + most)) > start:
                unscored = range(max(start, len(logprobs)), stop)
                query = partial(Query, alternatives=self._decoding.alternatives)
                asked = [query(batch.rows + at - start, forced=tokens[at + 1]) for at in unscored]
                self._offer(batch, queries, index, stop, asked)
                most -= stop - start

    def take_step(self, found: Candidates) -> None:
        offers, self._offers, self._masks = self._offers, [], ()
        answered = [(self._with_notes(x, found), _candidates(found, x.queries[0])) for x in offers]
        if any(math.isnan(candidates[0].logprob) for _, candidates in answered):
            self.is_broken, self.live = True, []
            return
        self._parents = self.live
        self.live, self._finished = self._strategy.step(answered, self._finished)
        self._fed = [self.length] * len(self.live)
        self.length, self._drawn = self.length + 1, self._drawn + len(answered)
        kept = {slot for hypothesis in self.live for slot in hypothesis.slots}
        self._pool.release(self._held - kept)
        self._held = kept

    def take_backlog(self, found: Candidates) -> None:
        offers, self._offers = self._offers, []
        for offer in offers:
            hypothesis, score = self._with_notes(offer, found), self.live[offer.hypothesis].score
            logprobs = found.logprobs[offer.queries, 0].tolist()
            if any(map(math.isnan, logprobs)):
                self.is_broken, self.live = True, []
                return
            for logprob in logprobs if self._decoding.beams == 1 else ():
                score += logprob  # A beam's score leaves out the prompt.
            logprobs = (*hypothesis.logprobs, *logprobs)
            self.live[offer.hypothesis] = hypothesis._replace(logprobs=logprobs, score=score)
        if self.backlog() or self.has_generated:
            return
        if self._decoding.is_given:
            self.live, self._finished = [], self.live
        else:  # The first hypothesis has scored the prompt for all samples.
            self.live = self.live[:1] * len(self.live)

    def _offer(
        self, batch: BatchBuilder, queries: list[Query], index: int, stop: int, asked: list[Query]
    ) -> None:
        """Feeds a hypothesis's tokens up to `stop`."""
        hypothesis, start, first = self.live[index], self._fed[index], len(queries)
        own, cross = (
            layout.capture(stop - start, keys) if layout and asked and self.captures else None
            for layout, keys in zip(self._layouts, (stop, len(self._source)), strict=True)
        )
        tokens, slots = hypothesis.tokens[start:stop], hypothesis.slots[:stop]
        batch.add(tokens, slots, own, self._own_masked, self._adapter)
        batch.add_source(stop - start, self.source_slots, cross, self._cross_masked)
        self._offers.append(Offer(index, range(first, first + len(asked)), own, cross))
        queries += asked
        self._fed[index] = stop

    def _with_notes(self, offer: Offer, found: Candidates) -> Hypothesis:
        """The offer's hypothesis, with the maps and alternatives of the rows that had queries."""
        hypothesis = self.live[offer.hypothesis]
        if count := self._decoding.alternatives:
            tokens = found.tokens[offer.queries, -count:].ravel().tolist()
            logprobs = found.logprobs[offer.queries, -count:].ravel().tolist()
            alternatives = (*hypothesis.alternatives, *zip(tokens, logprobs, strict=True))
            hypothesis = hypothesis._replace(alternatives=alternatives)
        own, source = (
            (*rows, capture.out[:, -len(offer.queries) :]) if capture else rows
            for rows, capture in (
                (hypothesis.own_map, offer.own),
                (hypothesis.source_map, offer.cross),
            )
        )
        return hypothesis._replace(own_map=own, source_map=source)

    def _sharing(self, index: int) -> tuple[int, int]:
        """The earlier hypothesis whose slots this one can share the most of, and how many.

        Given outputs share none, since each needs rows of its own to be scored.
        """
        past = self.live[index].tokens[:-1]
        earlier = [] if self._decoding.is_given else self.live[:index]
        shared = [_common_length([past, other.tokens]) for other in earlier]
        return (shared.index(max(shared)), max(shared)) if shared else (0, 0)

    def _take(self, count: int) -> tuple[int, ...]:
        slots = tuple(self._pool.take() for _ in range(count))
        self._held.update(slots)
        return slots


def _candidates(found: Candidates, query: int) -> list[Candidate]:
    return list(map(Candidate, *(table[query].tolist() for table in found)))


def _result(hypothesis: Hypothesis) -> Result:
    tokens, logprobs, alternatives, score, _, own, source = hypothesis
    return list(tokens), list(logprobs), list(alternatives), score, _joined(own), _joined(source)


def _common_length(sequences: Sequence[Sequence[int]]) -> int:
    columns = zip(*sequences, strict=False)
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))


def _joined(parts: Sequence[Planes]) -> Planes | None:
    """A part's rows are zero for the keys that came after it."""
    if not parts:
        return None
    keys = parts[-1].shape[2]
    padded = [np.pad(part, [(0, 0), (0, 0), (0, keys - part.shape[2])]) for part in parts]
    return np.concatenate(padded, axis=1)
