"""A pass as one array of integers, so that a graph can run any batch after a single upload.

The table starts with sections whose sizes depend only on the bucket. They point into its last
section, `lists`, which has all that varies in length: cache slots, edits, heads and captures.
Zeros are padding, which the kernels skip. The answers come back in one array of floats, `out`.
Nothing here needs a device. csrc/gpu_table.h writes the table, with its fields in this order.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful_model import _native
from heedful_model.backends.batch import Batch, Candidates, Ints, Queries
from heedful_model.backends.native import checked

# The most rows in a tile. Beams have one source, and so share a tile, but each has its own past.
# csrc/gpu_table.h relies on the decoder's tile being one row.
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
    # Where its capture is in `lists`, or -1. That is five numbers: where its [layer, head] table
    # is in `lists`, the bits of its share, and the start, rows and keys of its array in `out`.
    capture: Ints
    capture_row: Ints  # its first row's place in the capture
    masked_heads: Ints  # where they are in `lists`, each as its layer and its number
    masked_count: Ints
    source_tile: Ints  # for a decoder's own tile, the one that has the same row for the source


class Asks(NamedTuple, Generic[Column]):
    """The queries. Their candidates go to `out`, each as token, score and log-probability.

    A query's alternatives are an ask of their own, after those of all the queries.
    """

    edits: Column  # where in `lists` the repeated tokens are, then the banned ones, then the mask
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
    mask: Column  # how many words it has, if any


class Leftover(NamedTuple):
    """Queries that torch answers together: draws, or else those with the same large k."""

    queries: slice  # of `lists`
    k: int  # the largest
    draws: bool


class Sections(NamedTuple, Generic[A]):
    tokens: A
    positions: A
    own_slots: A
    adapters: A
    asked_rows: A
    tiles: A
    source_tiles: A
    asks: A
    lists: A


_WIDTHS = (1, 1, 1, 1, 1, len(Tiles._fields), len(Tiles._fields), len(Asks._fields))
_STARTS = tuple(accumulate(_WIDTHS, initial=0))


def split(table: A, size: int) -> Sections[A]:
    """Views of a table for `size` rows. If that is even, each is aligned as Triton prefers."""
    edges = [*(start * size for start in _STARTS), None]
    return Sections(*(table[start:stop] for start, stop in pairwise(edges)))


class Table(_native.GpuTable):
    """Build one with `for_encoder` or `for_decoder`, `pack` it, and `unpack` the answers."""

    @classmethod
    def for_encoder(cls, batch: Batch) -> Self:
        return cls(checked(batch), ENCODER_TILE)

    @classmethod
    def for_decoder(cls, batch: Batch, queries: Queries, vocab_size: int) -> Self:
        records, edits = queries.records.tobytes(), queries.edits
        return cls(checked(batch), CROSS_TILE, records, edits, vocab_size, MAX_PICKS)

    def leftovers(self, first_query: int, count: int) -> Iterator[Leftover]:
        """Those among so many queries, in parts that bound torch's memory."""
        for queries, listed, k, draws in self.left_to_torch():
            start, stop = (listed + bisect_left(queries, first_query + n) for n in (0, count))
            for at in range(start, stop, most := max(1, _MOST_SCORES // k)):
                yield Leftover(slice(at, min(at + most, stop)), k, draws)

    def unpack(self, out: NDArray[np.float32]) -> Candidates:
        """Also fills the captures."""
        return Candidates(*self.candidates(out))
