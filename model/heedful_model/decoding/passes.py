"""Builds a decoder pass from rows of the table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import (
    QUERY,
    AttentionCapture,
    Batch,
    Ints,
    Queries,
    Query,
    Runs,
)
from heedful_model.decoding.generation import Backlog, Generation
from heedful_model.decoding.recorder import Captures
from heedful_model.decoding.rules import RuleBook
from heedful_model.decoding.table import HypothesisTable

_PLAIN_QUERY = Queries.of([Query(row=0)]).records


class Chunk(NamedTuple):
    """A part of a request's backlog. If it is of the prompt, its queries score the next tokens."""

    generation: Generation
    owner: int
    part: Backlog
    first_query: int | None
    captures: Captures | None


class Pass:
    """First a step for each of `rows`, each with one query. Then any chunks of backlogs."""

    def __init__(
        self, table: HypothesisTable, rules: RuleBook, running: Mapping[int, Generation], rows: Ints
    ) -> None:
        self._table, self.rows = table, rows
        self.requests = requests = table.request.take(rows)
        positions = table.cached[rows]
        table.slots[rows, positions] = table.pool.take(len(rows))
        table.cached[rows] = self.lengths = lengths = positions + 1
        self._tokens = [table.tokens[rows, positions]]
        self._queries = rules.queries(rows, requests, lengths)
        self._records = [self._queries.records]

        stride, firsts, counts = table.slots.shape[1], *_groups(requests["owner"])
        sources = requests if len(firsts) == len(rows) else requests.take(firsts)
        source_keys = sources["source_row"] * np.int64(stride) + table.source_column
        self._runs = [_spans(1, rows * stride, lengths)]
        self._source_runs = [_spans(counts, source_keys, sources["source"])]
        self.size, self._query_count, self._source_count = len(rows), len(rows), len(firsts)

        self._captures: dict[int, AttentionCapture] = {}
        self._source_captures: dict[int, AttentionCapture] = {}
        self.captured: list[tuple[int, Captures]] = []  # by owner
        self.chunks: list[Chunk] = []
        for group in sources["captures"].nonzero()[0].tolist():
            generation, first = running[sources["owner"].item(group)], firsts.item(group)
            captures = self._capture(
                generation, len(generation.live), 1, lengths.item(first), first, group
            )
            self.captured.append((generation.owner, captures))

    def add_backlog(self, generation: Generation, most: int) -> None:
        """Feeds up to `most` tokens of the request's backlog."""
        table, (row, start, end) = self._table, generation.backlog.popleft()
        if (stop := min(end, start + most)) < end:
            generation.backlog.appendleft(Backlog(row, stop, end))
        count, stride = stop - start, table.slots.shape[1]
        source_key = generation.rows.item(0) * stride + table.source_column
        self._tokens.append(table.tokens[row, start:stop])
        self._runs.append(np.array([[count, row * stride, stop]]))
        self._source_runs.append(np.array([[count, source_key, len(generation.task.source)]]))

        first_query = captures = None
        if not generation.paused:
            records = _PLAIN_QUERY.repeat(count)
            records["row"] = np.arange(self.size, self.size + count)
            records["forced"] = table.tokens[row, start + 1 : stop + 1]
            self._records.append(records)
            first_query, self._query_count = self._query_count, self._query_count + count
            if generation.recorder:
                run = len(self.rows) + len(self.chunks)
                captures = self._capture(generation, 1, count, stop, run, self._source_count)
        part = Backlog(row, start, stop)
        self.chunks.append(Chunk(generation, generation.owner, part, first_query, captures))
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


def _groups(owners: Ints) -> tuple[Ints, Ints | int]:
    """Where each run of one owner begins, and how long it is."""
    if len(owners) < 2 or np.count_nonzero(changes := owners[1:] != owners[:-1]) == len(changes):
        return np.arange(len(owners)), 1
    edges = np.concatenate(([True], changes, [True])).nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]


def _spans(rows: Ints | int, first_key: Ints, keys: Ints) -> NDArray[np.int64]:
    spans = np.empty((len(keys), 3), np.int64)
    spans[:, 0], spans[:, 1], spans[:, 2] = rows, first_key, keys
    return spans


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
