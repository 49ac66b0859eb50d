"""A pass as one array of integers, so that a graph can run any batch after a single upload.

The table starts with sections whose sizes depend only on the bucket. They point into its last
section, `lists`, which has all that varies in length: cache slots, edited tokens and captures.
Zeros are padding, which the kernels skip. The answers come back in one array of floats, `out`.
Nothing here needs a device, and only captures cost any Python of their own.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful_model.backends.batch import (
    AttentionCapture,
    Batch,
    Candidates,
    Ints,
    Queries,
    Runs,
    ranges,
)

# The most rows in a tile. Beams have one source, and so share a tile, but each has its own past.
ENCODER_TILE, DECODER_TILE, CROSS_TILE = 32, 1, 16
MAX_PICKS = 128  # the kernel finds candidates one by one, which beats a sort up to about here
_MOST_SCORES = 1 << 22  # that torch ranks at a time, which takes some 60 bytes for each

A = TypeVar("A", NDArray[np.int64], Tensor)
Column = TypeVar("Column", Ints, Tensor)


class Tiles(NamedTuple):
    """A tile is consecutive rows that attend to the same keys. One program takes one head of it."""

    rows: Ints
    first_row: Ints
    keys: Ints
    first_key: Ints  # where its slots are in `lists`; in the encoder, the row of its first key
    position: Ints  # of its first row
    capture: Ints  # where its `Watch` is in `lists`, or -1
    capture_row: Ints  # its first row's place in the capture


class Watch(NamedTuple):
    """A capture. Its [plane, row, key] array is part of `out`."""

    planes: int  # where its [layer, head] table is in `lists`
    share: int  # the bits of a float64
    start: int
    rows: int
    keys: int


class Asks(NamedTuple, Generic[Column]):
    """The queries. Their candidates go to `out`, each as token, score and log-probability."""

    edits: Column  # where in `lists` the repeated tokens are, and after them the banned ones
    repeated: Column
    banned: Column
    penalty: Column  # the bits of a float64
    scoring: Column
    picks: Column  # 0 where the kernel leaves the query to torch
    forced: Column
    start: Column
    k: Column
    temperature: Column  # these three are bits too
    top_p: Column
    uniform: Column


class Leftover(NamedTuple):
    """Queries that torch answers together: draws, or else those with the same large k."""

    queries: slice  # of `lists`
    k: int  # the largest
    draws: bool


class Sections(NamedTuple, Generic[A]):
    tokens: A
    positions: A
    own_slots: A
    asked_rows: A
    tiles: A
    source_tiles: A
    asks: A
    lists: A


_WIDTHS = (1, 1, 1, 1, len(Tiles._fields), len(Tiles._fields), len(Asks._fields))
_STARTS = tuple(accumulate(_WIDTHS, initial=0))


def split(table: A, size: int) -> Sections[A]:
    """Views of a table for `size` rows. If that is even, each is aligned as Triton prefers."""
    edges = [*(start * size for start in _STARTS), None]
    return Sections(*(table[start:stop] for start, stop in pairwise(edges)))


class Table:
    """Build one with `for_encoder` or `for_decoder`, `pack` it, and `unpack` the answers."""

    def __init__(self, batch: Batch) -> None:
        self.out_length = 0
        self.answers: Ints = np.zeros(0, np.int64)  # how many each query gets
        self.captures: list[tuple[int, AttentionCapture]] = []  # each with its start in `out`
        self._rows = batch.tokens, *batch.places()
        self._asked_rows = self.answers
        self._tiles: Sequence[Ints] = ()
        self._source_tiles: Sequence[Ints] = ()
        self._asks: Sequence[Ints] = ()
        self._lists: list[Ints] = []
        self._lists_length = 0
        self._leftovers: list[tuple[Ints, Leftover]] = []

    @classmethod
    def for_encoder(cls, batch: Batch) -> "Table":
        table, rows = cls(batch), batch.runs.spans[:, 0]
        table._tiles = table._tile(batch.runs, rows.cumsum() - rows, ENCODER_TILE)
        return table

    @classmethod
    def for_decoder(cls, batch: Batch, queries: Queries, vocab_size: int) -> "Table":
        table, (_, slots, own, source) = cls(batch), batch
        table._ask(queries, vocab_size)
        first_slot = table._append(slots)
        tiles = table._tile(own, first_slot + own.spans[:, 1], DECODER_TILE)
        table._tiles = tiles._replace(keys=tiles.position + 1)  # so a single row needs no mask
        table._source_tiles = table._tile(source, first_slot + source.spans[:, 1], CROSS_TILE)
        return table

    @property
    def size(self) -> int:
        """The least bucket that would hold it."""
        return max(len(self._rows[0]), len(self.answers))

    def length(self, size: int) -> int:
        return _STARTS[-1] * size + self._lists_length

    def pack(self, packed: NDArray[np.int64], size: int, spare_slot: int) -> None:
        """Fills `length(size)` integers. Rows of padding write their keys to `spare_slot`."""
        sections = split(packed, size)
        packed[: _STARTS[-1] * size] = 0
        sections.own_slots[:] = spare_slot
        by_row: list[Ints] = [*self._rows, self._asked_rows]
        for section, values in zip(sections, by_row, strict=False):
            section[: len(values)] = values
        for section, columns in (
            (sections.tiles, self._tiles),
            (sections.source_tiles, self._source_tiles),
            (sections.asks, self._asks),
        ):
            for field, column in enumerate(columns):
                section[field : len(column) * len(columns) : len(columns)] = column
        if self._lists:
            np.concatenate(self._lists, out=sections.lists)

    def leftovers(self, first_query: int, count: int) -> Iterator[Leftover]:
        """Those among so many queries, in parts that bound torch's memory."""
        for queries, group in self._leftovers:
            places = queries.searchsorted([first_query, first_query + count]) + group.queries.start
            (start, stop), most = places.tolist(), max(1, _MOST_SCORES // group.k)
            for at in range(start, stop, most):
                yield group._replace(queries=slice(at, min(at + most, stop)))

    def unpack(self, out: NDArray[np.float32]) -> Candidates:
        """Also fills the captures."""
        for start, capture in self.captures:
            capture.out[...] += out[start : start + capture.out.size].reshape(capture.out.shape)
        found = Candidates.empty(len(self.answers), ranks := self.answers.max(initial=1))
        answered = np.arange(ranks) < self.answers[:, None]
        triples = out[: 3 * self.answers.sum()].reshape(-1, 3)
        for table, values in zip(found, triples.T, strict=True):
            table[answered] = values
        return found

    def _ask(self, queries: Queries, vocab_size: int) -> None:
        records, self.answers = queries.records, queries.answers()
        k, draws = records["k"], (records["temperature"] > 0) & (records["forced"] < 0)
        edits, left = records["repeated"] + records["banned"], draws | (self.answers > MAX_PICKS)
        self._asked_rows = records["row"]
        self._asks = Asks(
            edits=self._append(queries.edits) + edits.cumsum() - edits,
            picks=np.where(left, 0, self.answers),
            start=3 * (self.answers.cumsum() - self.answers),
            **{name: records[name] for name in ("repeated", "banned", "scoring", "forced", "k")},
            **{
                name: records[name].view(np.int64)
                for name in ("penalty", "temperature", "top_p", "uniform")
            },
        )
        self.out_length = 3 * int(self.answers.sum())
        if left.any():
            # Draws from the best few go together, whatever their k. So do those from all tokens.
            groups = np.where(draws, np.where(k < vocab_size, -1, -2), k)
            for group in np.unique(groups[left]).tolist():
                start = self._append(members := (left & (groups == group)).nonzero()[0])
                leftover = slice(start, start + len(members)), int(k[members].max()), group < 0
                self._leftovers.append((members, Leftover(*leftover)))

    def _tile(self, runs: Runs, first_keys: Ints, most: int) -> Tiles:
        rows, _, keys = runs.spans.T
        watches = np.full(len(rows), -1)
        for index, capture in runs.captures.items():
            watches[index] = self._watch(capture)
        ends, row = rows.cumsum(), np.zeros_like(rows)
        if rows.max(initial=0) > most:
            counts = -(-rows // most)
            row = ranges(row, counts) * most
            rows, ends, keys, first_keys, watches = (
                column.repeat(counts) for column in (rows, ends, keys, first_keys, watches)
            )
        rest = rows - row
        return Tiles(
            np.minimum(rest, most), ends - rest, keys, first_keys, keys - rest, watches, row
        )

    def _watch(self, capture: AttentionCapture) -> int:
        planes, share = (
            self._append(capture.planes.ravel()),
            np.float64(capture.share).view(np.int64),
        )
        watch = Watch(planes, int(share), self.out_length, *capture.out.shape[1:])
        self.captures.append((self.out_length, capture))
        self.out_length += capture.out.size
        return self._append(np.array(watch))

    def _append(self, values: Ints) -> int:
        self._lists.append(values)
        self._lists_length += len(values)
        return self._lists_length - len(values)
