"""Decodes a changing batch of requests on one back end."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from heedful_model.backends.base import Passes
from heedful_model.backends.batch import BatchBuilder, Candidates, Ints
from heedful_model.decoding.cache import SlotPool
from heedful_model.decoding.generation import NO_ROWS, Generation, all_banned
from heedful_model.decoding.lineup import Lineup
from heedful_model.decoding.passes import Chunk, Pass
from heedful_model.decoding.placement import place
from heedful_model.decoding.rules import RuleBook
from heedful_model.decoding.search import Search
from heedful_model.decoding.table import HypothesisTable
from heedful_model.decoding.task import Outcome
from heedful_model.errors import InputError, NonFiniteError

G = TypeVar("G", bound=Generation)


class Launched(NamedTuple):
    contents: Pass
    result: Callable[[], Candidates]  # waits for the device


class Collected(NamedTuple, Generic[G]):
    first_tokens: list[G]  # those that have just generated their first
    endings: list[tuple[G, Outcome | Exception]]  # these hold no rows or slots any more


class Decoder(Generic[G]):
    """`encode` starts requests. Then each step is a `launch` of ready rows, and its `collect`.

    On a back end that overlaps, one more pass may be launched before the last is collected.
    """

    def __init__(self, backend: Passes, vocab_size: int, end_tokens: frozenset[int]) -> None:
        self._backend, self._vocab_size, self._end_tokens = backend, vocab_size, end_tokens
        self.pool = SlotPool(backend.slots)
        self.table = HypothesisTable(backend.max_rows, self.pool)
        self.running: dict[int, G] = {}  # by owner, oldest first
        self.catching_up: dict[int, G] = {}  # those with a backlog that can be fed now
        self._rules = RuleBook(self.table, end_tokens)
        self._search = Search(self.table, self.running, vocab_size, end_tokens)
        self._owners = count(1)
        self._lineup = Lineup(self.table, NO_ROWS)  # of the last pass
        self._ready: tuple[object, Ints] = None, NO_ROWS  # with the state that they are of

    def start(self, generation: G) -> None:
        """Takes its rows, and slots for its source and its past."""
        decoding = generation.task.decoding
        k = self._search.candidates_for(decoding.beams) if decoding.beams > 1 else 1
        k = decoding.sampling.top_k if decoding.sampling else min(k, self._vocab_size)
        place(self.table, generation, next(self._owners), k)
        self.running[generation.owner] = generation
        self._rules.add(generation.rows, decoding.rules.bad_words)
        if decoding.beams > 1:
            self._search.raise_bar(generation)
        elif decoding.sampling:
            self._search.deal(generation)

    def encode(self, generations: Sequence[G]) -> Iterator[None]:
        """One encoder pass for started requests, which pauses where the back end does."""
        batch, table = BatchBuilder(), self.table
        for generation in generations:
            source, recorder = generation.task.source, generation.recorder
            slots = table.slots[generation.rows[0], table.source_column :][: len(source)]
            batch.add(source, slots.tolist(), recorder.capture_encoder() if recorder else None)
        yield from self._backend.encode(batch.build())
        for generation in generations:
            self._carry_on(generation)

    def pause(self, generation: G) -> None:
        """Takes away its rows and slots, and any result in flight. `start` resumes it."""
        table, live = self.table, generation.live.tolist()
        if table.length[live[0]] > len(generation.task.decoding.prompt):
            generation.paused = [
                self._search.hypothesis(row, table.score.item(row)) for row in live
            ]
        self.release(generation)

    def release(self, generation: G) -> None:
        self._rules.remove(generation.rows, generation.task.decoding.rules.bad_words)
        self.table.free(generation.rows, len(generation.task.source))
        del self.running[generation.owner]
        self.catching_up.pop(generation.owner, None)
        generation.owner, generation.rows, generation.live = 0, NO_ROWS, NO_ROWS
        generation.backlog.clear()

    def ready_rows(self) -> Ints:
        """Those that can take a step, the oldest request's first. Each will need a slot."""
        table = self.table
        if (state := (table.version, table.ready.tobytes())) != self._ready[0]:
            rows = table.ready.nonzero()[0]
            self._ready = state, rows[table.owner[rows].argsort(kind="stable")]
        return self._ready[1]

    def launch(self, rows: Ints, backlogs: Mapping[G, int]) -> Launched:
        """A step for whole requests' `rows`, and up to so many tokens of each backlog."""
        table, lineup = self.table, self._lineup
        if rows is not lineup.rows or lineup.version != table.version:
            lineup = self._lineup = Lineup(table, rows)
        contents = Pass(table, self._rules, self.running, lineup)
        table.ready[rows] = False
        for generation, most in backlogs.items():
            contents.add_backlog(generation, most)
            del self.catching_up[generation.owner]
        result = self._backend.decode(contents.batch(), contents.queries())
        if self._backend.overlaps:
            # Until its token is collected, a row names the query that will give it on the device.
            table.tokens.put(lineup.cells + contents.lengths, np.arange(-1, ~len(rows), -1))
            table.ready[rows] = lineup.requests["runs_ahead"] & (
                contents.lengths + 1 < lineup.max_lengths
            )
        return Launched(contents, result)

    def collect(self, contents: Pass, found: Candidates) -> Collected[G]:
        """Passes must be collected in the order of their launch."""
        done: Collected[G] = Collected([], [])
        for chunk in contents.chunks:
            if chunk.generation.owner == chunk.owner:
                self._collect_chunk(chunk, found, done)
        if len(contents.lineup.rows):
            self._collect_steps(contents, found, done)
        return done

    def members(self, owners: Ints, others: Iterable[Generation]) -> list[G]:
        """The requests of a pass that are still running, oldest first."""
        numbers = {*owners.tolist(), *(generation.owner for generation in others)}
        return [self.running[owner] for owner in sorted(numbers & self.running.keys())]

    def certain(self, generation: G, known: int) -> list[int]:
        """What the best result is sure to have after its first `known` tokens.

        A finished hypothesis can still win after the live ones have agreed on something else.
        """
        live = generation.live
        if len(live) == 1 and not generation.finished:
            return list(
                self.table.tokens[live.item(), known : self.table.length[live.item()]].tolist()
            )
        tokens = self.table.tokens[live, known : self.table.length[live[0]]]
        agreed = (tokens == tokens[0]).all(axis=0)
        if generation.finished:
            best = generation.finished[0].tokens[known:]
            agreed = agreed[: len(best)] & (tokens[0, : len(best)] == best[: len(agreed)])
        certain: list[int] = tokens[0, : np.logical_and.accumulate(agreed).sum()].tolist()
        return certain

    def _collect_steps(self, contents: Pass, found: Candidates, done: Collected[G]) -> None:
        table, lineup, lengths = self.table, contents.lineup, contents.lengths
        if contents.chunks:
            found = found.of_queries(slice(len(lengths)))
        if not math.isfinite(np.vdot(found.scores[:, 0], found.logprobs[:, 0])):
            self._end_failures(lineup, found, done)
        if lineup.version != table.version:  # Requests may have ended, or been cancelled or paused.
            present = table.owner[lineup.rows] == lineup.owners
            lineup, lengths, found = (
                lineup.part(present),
                lengths[present],
                found.of_queries(present),
            )
            if not len(lengths):
                return

        captured = [
            (self.running[x], captures) for x, captures in contents.captured if x in self.running
        ]
        for generation, captures in captured:
            assert generation.recorder
            for row, step in zip(generation.live, generation.recorder.read(captures), strict=True):
                table.maps[row] = (*(table.maps[row] or ()), step)
        if contents.is_first:
            firsts = lineup.owners[lengths == lineup.requests["prompt"]].tolist()
            done.first_tokens.extend(map(self.running.__getitem__, dict.fromkeys(firsts)))

        if self._backend.overlaps:  # A row that is in the next pass already stays as that left it.
            table.ready[lineup.rows] |= table.cached[lineup.rows] == lengths
        else:
            table.ready[lineup.rows] = True
        for over in self._search.advance(lineup, lengths, found):
            self._end(self.running[over.owner], done)
        for generation, _ in captured:
            self._limit_maps(generation, done)

    def _end_failures(self, lineup: Lineup, found: Candidates, done: Collected[G]) -> None:
        """NaN is a fault. With no score above -inf, a row that has no other beams is stuck."""
        broken = np.isnan(found.logprobs[:, 0])
        stuck = (found.scores[:, 0] == -np.inf) & (lineup.requests["beams"] == 1)
        for wrong, error in ((broken, NonFiniteError), (stuck, all_banned)):
            for generation in self.members(lineup.owners[wrong], ()):
                self._end(generation, done, error())

    def _collect_chunk(self, chunk: Chunk, found: Candidates, done: Collected[G]) -> None:
        table, generation, (row, start, stop, base) = (
            self.table,
            self.running[chunk.owner],
            chunk.part,
        )
        if chunk.first_query is not None:
            logprobs = found.logprobs[chunk.first_query :, 0][: stop - start]
            if np.isnan(logprobs).any():
                return self._end(generation, done, NonFiniteError())
            table.logprobs[generation.rows, start + 1 : stop + 1] = logprobs
            if generation.recorder and chunk.captures:
                steps = (
                    *(table.maps[generation.rows[0]] or ()),
                    *generation.recorder.read(chunk.captures),
                )
                for row in generation.rows:
                    table.maps[row] = steps
        decoding = generation.task.decoding
        if decoding.is_given and chunk.is_last:
            generation.finished.append(self._search.hypothesis(row, start=base, end=stop + 1))
            table.maps[row] = None
            if stop + 1 == len(decoding.prompt):
                return self._end(generation, done)
        if generation.backlog or not decoding.is_given:
            self._carry_on(generation)
        return None

    def _carry_on(self, generation: G) -> None:
        if generation.backlog:
            self.catching_up[generation.owner] = generation
        else:
            self.table.ready[generation.rows] = True

    def _limit_maps(self, generation: G, done: Collected[G]) -> None:
        if generation.owner and generation.recorder:
            finished = [len(hypothesis.tokens) - 1 for hypothesis in generation.finished]
            try:
                generation.recorder.limit(finished, self.table.length[generation.live].tolist())
            except InputError as error:
                self._end(generation, done, error)

    def _end(self, generation: G, done: Collected[G], error: Exception | None = None) -> None:
        self.release(generation)
        try:
            done.endings.append((generation, error or generation.outcome(self._end_tokens)))
        except InputError as refusal:
            done.endings.append((generation, refusal))
