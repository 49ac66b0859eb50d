"""A pass as one array of integers, so that a graph can run any batch after a single upload.

The table starts with sections whose sizes depend only on the bucket. They point into its last
section, `lists`, which has all that varies in length: cache slots, edited tokens and captures.
Zeros are padding, which the kernels skip. The answers come back in one array of floats, `out`.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful_model.backends.batch import AttentionCapture, Batch, Candidates, Query, Run

# The most rows in a tile. Beams have one source, and so share a tile, but each has its own past.
ENCODER_TILE, DECODER_TILE, CROSS_TILE = 32, 1, 16
MAX_PICKS = 128  # the kernel finds candidates one by one, which beats a sort up to about here

A = TypeVar("A", NDArray[np.int64], Tensor)


class Tile(NamedTuple):
    """Consecutive rows that attend to the same keys. One program takes one head of it."""

    rows: int
    first_row: int
    keys: int
    first_key: int  # where its slots are in `lists`; in the encoder, the row of its first key
    position: int  # of its first row
    capture: int  # where its `Watch` is in `lists`, or -1
    capture_row: int  # its first row's place in the capture


class Watch(NamedTuple):
    """A capture. Its [plane, row, key] array is part of `out`."""

    planes: int  # where its [layer, head] table is in `lists`
    share: int  # the bits of a float64
    start: int
    rows: int
    keys: int


class Ask(NamedTuple):
    """A query. Its candidates go to `out`, each as token, score and log-probability."""

    edits: int  # where in `lists` the repeated tokens are, and after them the banned ones
    repeated: int
    banned: int
    penalty: int  # the bits of a float64
    scoring: int
    picks: int
    forced: int
    start: int


class Sections(NamedTuple, Generic[A]):
    tokens: A
    positions: A
    own_slots: A
    asked_rows: A
    tiles: A
    source_tiles: A
    asks: A
    lists: A


_WIDTHS = (1, 1, 1, 1, len(Tile._fields), len(Tile._fields), len(Ask._fields))
_STARTS = tuple(accumulate(_WIDTHS, initial=0))


def split(table: A, size: int) -> Sections[A]:
    """Views of a table for `size` rows. If that is even, each is aligned as Triton prefers."""
    edges = [*(start * size for start in _STARTS), None]
    return Sections(*(table[start:stop] for start, stop in pairwise(edges)))


class Table:
    """Build one with `for_encoder` or `for_decoder`, upload `packed`, and `unpack` the answers."""

    def __init__(self, batch: Batch) -> None:
        self.out_length = 0
        self.wide: dict[int, list[int]] = {}  # by k, the queries that the kernel leaves to torch
        self.asks: list[Ask] = []
        self.captures: list[tuple[int, AttentionCapture]] = []  # each with its start in `out`
        self._batch = batch
        self._candidates = 0
        self._asked_rows: list[int] = []
        self._tiles: list[Tile] = []
        self._source_tiles: list[Tile] = []
        self._lists: list[int] = []  # what follows the batch's slots
        self._planes: dict[int, int] = {}  # a request's captures share one table

    @classmethod
    def for_encoder(cls, batch: Batch) -> "Table":
        table = cls(batch)
        first_rows = accumulate((run.rows for run in batch.runs), initial=0)
        runs = [
            run._replace(first_key=row) for run, row in zip(batch.runs, first_rows, strict=False)
        ]
        table._tiles = table._tile(runs, ENCODER_TILE)
        return table

    @classmethod
    def for_decoder(cls, batch: Batch, queries: Sequence[Query], vocab_size: int) -> "Table":
        table = cls(batch)
        for query in queries:
            table._ask(query, vocab_size)
        table._tiles = table._tile(batch.runs, DECODER_TILE, causal=True)
        table._source_tiles = table._tile(batch.source_runs, CROSS_TILE)
        return table

    @property
    def size(self) -> int:
        """The least bucket that would hold it."""
        return max(len(self._batch.tokens), len(self.asks))

    def length(self, size: int) -> int:
        return _STARTS[-1] * size + len(self._batch.slots) + len(self._lists)

    def packed(self, size: int, spare_slot: int) -> NDArray[np.int64]:
        """Padded to `size` rows, which write their keys and values to `spare_slot`."""
        batch, table = self._batch, np.zeros(self.length(size), np.int64)
        positions, own_slots = batch.places()
        own_slots += [spare_slot] * (size - len(own_slots))
        records = (self._tiles, self._source_tiles, self.asks)
        fields = ([field for record in some for field in record] for some in records)
        values = (batch.tokens, positions, own_slots, self._asked_rows, *fields, batch.slots)
        for section, filling in zip(split(table, size), values, strict=True):
            section[: len(filling)] = filling
        table[len(table) - len(self._lists) :] = self._lists
        return table

    def unpack(self, out: NDArray[np.float32]) -> Candidates:
        """Also fills the captures."""
        for start, capture in self.captures:
            capture.out[...] += out[start : start + capture.out.size].reshape(capture.out.shape)
        tokens, scores, logprobs = out[: 3 * self._candidates].reshape(-1, 3).T.copy()
        return Candidates(tokens.astype(np.int32), scores, logprobs)

    def _ask(self, query: Query, vocab_size: int) -> None:
        row, k, forced, banned, repeated, penalty, scoring = query
        picks = k = 1 if forced >= 0 else k
        if forced < 0 and (k > MAX_PICKS or k == vocab_size):
            self.wide.setdefault(k, []).append(len(self.asks))
            picks = 0
        edits = self._append((*repeated, *banned)), len(repeated), len(banned), _bits(penalty)
        self.asks.append(Ask(*edits, scoring, picks, forced, self._reserve(3 * k)))
        self._asked_rows.append(row)
        self._candidates += k

    def _tile(self, runs: Sequence[Run], most: int, *, causal: bool = False) -> list[Tile]:
        """A causal tile must be a single row: its keys then end at itself, and it needs no mask."""
        tiles, first_row = [], 0
        for rows, first_key, keys, capture in runs:
            watch = self._watch(capture) if capture else -1
            for row in range(0, rows, most):
                count, position = min(most, rows - row), keys - rows + row
                seen = position + 1 if causal else keys
                tiles.append(Tile(count, first_row + row, seen, first_key, position, watch, row))
            first_row += rows
        return tiles

    def _watch(self, capture: AttentionCapture) -> int:
        if id(capture.planes) not in self._planes:
            self._planes[id(capture.planes)] = self._append(capture.planes.ravel().tolist())
        start, (_, rows, keys) = self._reserve(capture.out.size), capture.out.shape
        self.captures.append((start, capture))
        planes = self._planes[id(capture.planes)]
        return self._append(Watch(planes, _bits(capture.share), start, rows, keys))

    def _append(self, values: Sequence[int]) -> int:
        start = len(self._batch.slots) + len(self._lists)
        self._lists += values
        return start

    def _reserve(self, floats: int) -> int:
        self.out_length += floats
        return self.out_length - floats


def _bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little", signed=True)
