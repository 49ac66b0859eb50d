"""One request's way through the network: its search, its cache slots and its maps."""

import math
from array import array
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from heedful_model.backends.batch import AttentionCapture, Batch, Candidates, Query
from heedful_model.decoding.alignment_capture import AlignmentCapture
from heedful_model.decoding.cache import History, SlotPool, Slots, shared_beginnings
from heedful_model.decoding.maps import HeadSelection, StepMaps
from heedful_model.decoding.search import Hypothesis, start_search
from heedful_model.decoding.task import Outcome, Output, Task
from heedful_model.errors import NonFiniteError


class _Backlog(NamedTuple):
    """Tokens that are known but not cached: those of `tokens` from `start` on."""

    tokens: tuple[int, ...]
    slots: Slots
    start: int


class Generation:
    """Call `start` and encode its batch; then `feed`, decode and `record` until it is `done`.

    `release` may come at any time. The search survives it, so after another `start` the tokens so
    far are fed again, many at a time, and decoding goes on where it was.
    """

    def __init__(self, task: Task, pool: SlotPool, vocab_size: int) -> None:
        self.task = task
        self.search = start_search(task.decoding, vocab_size)
        self._pool = pool
        self._source: Slots = array("i")
        self._history = History(pool)
        self._backlog: deque[_Backlog] = deque()
        self._prompt = Hypothesis(task.decoding.prompt)  # gathers their logprobs and maps
        self._prompt_is_scored = len(task.decoding.prompt) == 1
        decoder, cross = (task.maps.decoder, task.maps.cross) if task.maps else (None, None)
        self._alignment = AlignmentCapture(task.align, cross) if task.align else None
        self._views = (decoder, self._alignment or cross)
        self._encoder_capture: AttentionCapture | None = None
        self._captures: tuple[list[AttentionCapture | None], AttentionCapture | None] | None = (
            None  # decoder, cross
        )

    @property
    def done(self) -> bool:
        return self._prompt_is_scored and not self.search.live

    @property
    def catching_up(self) -> bool:
        return bool(self._backlog)

    @property
    def slots_held(self) -> int:
        return len(self._source) + len(self._history)

    def slots_to_start(self) -> int:
        """What `start` takes, and the first step after it."""
        pasts = self._pasts()
        own = sum(len(pasts[0]) - shared for _, shared in shared_beginnings(pasts))
        return len(self.task.source) + own + len(self.search.live)

    def slots_to_step(self) -> int:
        return len(self.search.live)

    def start(self, encoder: Batch) -> None:
        """Takes slots for all that is known, and adds the source to an encoder pass."""
        source, maps = self.task.source, self.task.maps
        self._source = self._pool.take(len(source))
        if maps and maps.encoder:
            self._encoder_capture = maps.encoder.capture(len(source), len(source))
        encoder.add(source, self._source, self._encoder_capture)

        pasts = self._pasts()
        for past, (parent, shared) in zip(pasts, shared_beginnings(pasts), strict=True):
            slots = self._history.add(parent, shared, len(past))
            if shared < len(past):
                self._backlog.append(_Backlog(past, slots, shared))
        if not self._prompt_is_scored:
            self._prompt = Hypothesis(self._prompt.tokens)

    def release(self) -> None:
        self._pool.release(self._source)
        self._source = array("i")
        self._history.clear()
        self._backlog.clear()

    def feed(self, batch: Batch, max_backlog: int) -> list[Query]:
        """Adds rows to a decoder pass: some of the backlog, or else each live hypothesis's last."""
        first_row = len(batch.tokens)
        if not self._backlog:
            self._history.grow()
            rows = zip(self.search.live, self._history.rows, strict=True)
            self._add(batch, [(live.tokens[-1:], slots) for live, slots in rows], self._views)
            return self.search.queries(first_row)

        tokens, slots, start = self._backlog.popleft()
        stop = min(len(tokens), start + max_backlog)
        if stop < len(tokens):
            self._backlog.appendleft(_Backlog(tokens, slots, stop))
        if self._prompt_is_scored:
            self._add(batch, [(tokens[start:stop], slots[:stop])], (None, None))
            return []
        self._add(batch, [(tokens[start:stop], slots[:stop])], self._views)
        following = self._prompt.tokens[start + 1 : stop + 1]
        return [Query(row, forced=token) for row, token in enumerate(following, first_row)]

    def record(self, candidates: Candidates) -> int:
        """Takes the answers to the queries of `feed`. Returns how many tokens were generated."""
        if not len(candidates.tokens):
            return 0
        if math.isnan(candidates.logprobs.sum()):
            raise NonFiniteError
        if not self._prompt_is_scored:
            self._record_prompt(candidates)
            return 0
        self._history.follow(self.search.advance(candidates, self._step_maps()))
        if self._captures:
            self._limit_maps()
        return 1

    def outcome(self) -> Outcome:
        results = self.search.results()
        if maps := self.task.maps:
            maps.check_size(len(self.task.source), [len(result.tokens) - 1 for result in results])
        encoder = [self._encoder_capture.out] if self._encoder_capture else []
        return Outcome([self._output(result) for result in results], encoder)

    def _pasts(self) -> list[tuple[int, ...]]:
        """The tokens that must be in the cache before the next step."""
        return [hypothesis.tokens[:-1] for hypothesis in self.search.live or [self._prompt]]

    def _add(
        self,
        batch: Batch,
        runs: Sequence[tuple[Sequence[int], Slots]],
        views: tuple[HeadSelection | None, HeadSelection | AlignmentCapture | None],
    ) -> None:
        """Adds equally long runs, one for each hypothesis, which all attend to the source."""
        decoder, cross = views
        rows = len(runs[0][0])
        own = [decoder.capture(rows, len(slots)) if decoder else None for _, slots in runs]
        for (tokens, slots), capture in zip(runs, own, strict=True):
            batch.add(tokens, slots, capture)
        source = cross.capture(rows * len(runs), len(self._source)) if cross else None
        batch.add_source(rows * len(runs), self._source, source)

        self._captures = (own, source) if decoder or cross else None

    def _step_maps(self) -> list[StepMaps] | None:
        """What the last pass saw, by hypothesis. Copies, so that a dead beam's rows are freed."""
        if not self._captures:
            return None
        own, source = self._captures
        steps = []
        for row, capture in enumerate(own):
            cross = aligning = None
            if source:
                cross = source.out if len(own) == 1 else source.out[:, row : row + 1].copy()
                if self._alignment:
                    cross, aligning = self._alignment.split(cross)
            steps.append(StepMaps(capture.out if capture else None, cross, aligning))
        return steps

    def _record_prompt(self, candidates: Candidates) -> None:
        tokens, logprobs, maps, _ = self._prompt
        logprobs += tuple(candidates.logprobs.tolist())
        self._prompt = Hypothesis(tokens, logprobs, (*maps, *(self._step_maps() or ())))
        self._prompt_is_scored = len(logprobs) == len(tokens) - 1

    def _limit_maps(self) -> None:
        """Stops gathering maps that have grown too large to return."""
        maps, search, source = self.task.maps, self.search, len(self.task.source)
        if not (maps and search.live):
            return
        growing = [len(hypothesis.tokens) for hypothesis in search.live]  # after one more step
        ended = [len(hypothesis.tokens) - 1 for hypothesis in search.finished]
        # Live hypotheses must make up for the results that have not finished.
        shortest = (ended + growing)[: self.task.decoding.results]
        if len(ended) < len(shortest):
            maps.check_size(source, shortest)
        elif maps.size(source, growing[:1]) > maps.max_bytes:
            self._views = (None, None)  # `outcome` refuses, if one of them wins after all

    def _output(self, result: Hypothesis) -> Output:
        decoding = self.task.decoding
        rules, tokens = decoding.rules, result.tokens
        logprobs, steps = self._prompt.logprobs + result.logprobs, self._prompt.maps + result.maps
        if result.logprobs:
            forced = len(tokens) == rules.max_length and rules.forced_last is not None
            ended = tokens[-1] in rules.end_tokens and not forced
        else:  # a given target, where mBART's language token follows the end token
            ended = not rules.end_tokens.isdisjoint(tokens[1:][-2:])
        score = result.score if decoding.beams > 1 else math.fsum(logprobs)
        maps = ([part for part in kind if part is not None] for kind in zip(*steps, strict=True))
        return Output(tokens[1:], logprobs, score, "eos" if ended else "length", *maps)
