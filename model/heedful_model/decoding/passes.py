"""Builds a decoder pass from rows of the table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import (
    QUERY,
    AttentionCapture,
    Batch,
    Queries,
    Query,
    Runs,
)
from heedful_model.decoding.generation import Backlog, Generation
from heedful_model.decoding.lineup import Lineup
from heedful_model.decoding.recorder import Captures
from heedful_model.decoding.rules import RuleBook
from heedful_model.decoding.table import HypothesisTable

_PLAIN_QUERY = Queries.of([Query(row=0)]).records


class Chunk(NamedTuple):
    """A part of a request's backlog. If it is of the prompt, its queries score the next tokens."""

    generation: Generation
    owner: int
    part: Backlog
    is_last: bool  # of that backlog
    first_query: int | None
    captures: Captures | None


class Pass:
    """First a step for each row of a lineup, each with one query. Then any chunks of backlogs."""

    def __init__(
        self,
        table: HypothesisTable,
        rules: RuleBook,
        running: Mapping[int, Generation],
        lineup: Lineup,
    ) -> None:
        self._table, self.lineup, rows, spans = table, lineup, lineup.rows, lineup.spans
        self.is_first = not lineup.steps
        positions = table.cached[rows]
        table.slots.put(spans[:, 1] + positions, table.pool.take(len(rows)))
        table.cached[rows] = spans[:, 2] = self.lengths = positions + 1
        self._tokens = [table.tokens.take(lineup.cells + positions)]
        self._queries = rules.queries(lineup, self.lengths)
        lineup.steps += 1
        self._records = [self._queries.records]
        self._runs, self._source_runs = [spans], [lineup.source_spans]
        self.size = self._query_count = len(rows)
        self._source_count = len(lineup.firsts)

        self._captures: dict[int, AttentionCapture] = {}
        self._source_captures: dict[int, AttentionCapture] = {}
        self.captured: list[tuple[int, Captures]] = []  # by owner
        self.chunks: list[Chunk] = []
        for place in lineup.capturing:
            generation = running[lineup.owners.item(first := lineup.firsts.item(place))]
            hypotheses, keys = len(generation.live), self.lengths.item(first)
            captures = self._capture(generation, hypotheses, 1, keys, first, place)
            self.captured.append((generation.owner, captures))

    def add_backlog(self, generation: Generation, most: int) -> None:
        """Feeds up to `most` tokens of the request's backlog."""
        while most and generation.backlog:
            whole = generation.backlog.popleft()
            if (stop := min(whole.stop, whole.start + most)) < whole.stop:
                generation.backlog.appendleft(whole._replace(start=stop))
            self._add_chunk(generation, whole._replace(stop=stop), is_last=stop == whole.stop)
            most -= stop - whole.start

    def _add_chunk(self, generation: Generation, part: Backlog, *, is_last: bool) -> None:
        table, (row, start, stop, base) = self._table, part
        count, stride = stop - start, table.slots.shape[1]
        source_key = generation.rows.item(0) * stride + table.source_column
        self._tokens.append(table.tokens[row, start:stop])
        self._runs.append(np.array([[count, row * stride + base, stop - base]]))
        self._source_runs.append(np.array([[count, source_key, len(generation.task.source)]]))

        first_query = captures = None
        if not generation.paused:
            records = _PLAIN_QUERY.repeat(count)
            records["row"] = np.arange(self.size, self.size + count)
            records["forced"] = table.tokens[row, start + 1 : stop + 1]
            self._records.append(records)
            first_query, self._query_count = self._query_count, self._query_count + count
            if generation.recorder:
                run = len(self.lineup.rows) + len(self.chunks)
                captures = self._capture(generation, 1, count, stop - base, run, self._source_count)
        self.chunks.append(
            Chunk(generation, generation.owner, part, is_last, first_query, captures)
        )
        self.size, self._source_count = self.size + count, self._source_count + 1

    def batch(self) -> Batch:
        runs = Runs(_joined(self._runs), self._captures)
        source_runs = Runs(_joined(self._source_runs), self._source_captures)
        return Batch(_joined(self._tokens), self._table.slots.reshape(-1), runs, source_runs)

    def queries(self) -> Queries:
        if len(self._records) == 1:
            return self._queries
        # As bytes, since joining records would compare their fields first.
        records = np.concatenate([part.view(np.uint8) for part in self._records]).view(QUERY)
        return Queries(records, self._queries.edits)

    def _capture(
        self,
        generation: Generation,
        hypotheses: int,
        rows: int,
        keys: int,
        run: int,
        source_run: int,
    ) -> Captures:
        assert generation.recorder
        own, source = captures = generation.recorder.capture(hypotheses, rows, keys)
        self._captures |= {index: one for index, one in enumerate(own, run) if one}
        if source:
            self._source_captures[source_run] = source
        return captures


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
