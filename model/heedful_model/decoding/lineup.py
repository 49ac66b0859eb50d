"""The rows of a step, with all that stays the same while the same rows go on stepping."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Ints, Queries
from heedful_model.decoding.table import HypothesisTable


class Lineup:
    """A small batch's step costs little more than its numpy calls, and this saves most of them."""

    def __init__(self, table: HypothesisTable, rows: Ints) -> None:
        self.rows, self.version, self._table = rows, table.version, table
        self.requests = table.request.take(rows)
        self.owners, self.max_lengths = self.requests["owner"], self.requests["max_length"]
        self.cells = rows * table.source_column  # where each row starts in the flattened tables
        self.steps = 0  # that it has taken
        self.queries: Queries | None = None  # of its last step
        self.queries_hold = -1  # up to which step those stay right, once that has been worked out

    def part(self, chosen: NDArray[np.bool_]) -> "Lineup":
        return Lineup(self._table, self.rows[chosen])

    @cached_property
    def firsts(self) -> Ints:
        """Where each request's rows begin."""
        return np.concatenate(
            ([len(self.rows) > 0], self.owners[1:] != self.owners[:-1])
        ).nonzero()[0]

    @cached_property
    def spans(self) -> NDArray[np.int64]:
        """A run for each row. Each step fills in the keys."""
        spans = np.ones((len(self.rows), 3), np.int64)
        spans[:, 1] = self.rows * self._table.slots.shape[1]
        return spans

    @cached_property
    def source_spans(self) -> NDArray[np.int64]:
        """A run for each request."""
        firsts, table = self.firsts, self._table
        spans = np.empty((len(firsts), 3), np.int64)
        spans[:-1, 0], spans[-1:, 0] = firsts[1:], len(self.rows)
        spans[:, 0] -= firsts
        spans[:, 1] = (
            self.requests["source_row"][firsts] * table.slots.shape[1] + table.source_column
        )
        spans[:, 2] = self.requests["source"][firsts]
        return spans

    @cached_property
    def capturing(self) -> list[int]:
        """The requests, by their place in `firsts`, that want attention weights."""
        places: list[int] = self.requests["captures"][self.firsts].nonzero()[0].tolist()
        return places

    @cached_property
    def beam_widths(self) -> list[int]:
        widths: list[int] = np.bincount(self.requests["beams"]).nonzero()[0].tolist()
        return widths

    @cached_property
    def beams(self) -> tuple[Ints, Ints, NDArray[np.void]]:
        """If all have one width: the rows as [request, beam], the first ones, and the requests."""
        [width] = self.beam_widths
        return self.rows.reshape(-1, width), self.rows[::width], self.requests[::width]
