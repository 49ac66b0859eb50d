"""What goes into one pass of the network, and what comes out. Arrays, for any back end."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
# [plane, query, key]. A plane is one head of one layer, or a mean of several.
Planes: TypeAlias = NDArray[np.float32]
States: TypeAlias = NDArray[np.float32]  # [row, d_model]
HeadList: TypeAlias = Sequence[tuple[int, int]]  # the layer and the number of each


class AttentionCapture(NamedTuple):
    """Asks a pass for the attention weights of one run of rows."""

    planes: NDArray[np.int32]  # [layer, head]: the plane of `out` to add that head to, or -1
    share: float  # multiplies what is added: 1/n where n heads are averaged into a plane
    out: Planes  # zero at first


class CaptureLayout(NamedTuple):
    """What all captures of one choice of heads have in common."""

    plane_of: NDArray[np.int32]
    share: float
    planes: int

    def capture(self, queries: int, keys: int) -> AttentionCapture:
        out = np.zeros((self.planes, queries, keys), np.float32)
        return AttentionCapture(self.plane_of, self.share, out)


class Run(NamedTuple):
    """Consecutive rows that attend to the same keys: `Batch.slots[first_key:][:keys]`."""

    rows: int
    first_key: int
    keys: int
    capture: AttentionCapture | None = None
    masked_heads: HeadList = ()  # Their output is zero, though their weights can be captured.


class Runs(NamedTuple):
    spans: NDArray[np.int64]  # [run, 3]: rows, first_key and keys
    captures: Mapping[int, AttentionCapture]  # by run
    masked_heads: Mapping[int, HeadList]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        spans = np.array([run[:3] for run in runs], np.int64).reshape(-1, 3)
        captures = {index: run.capture for index, run in enumerate(runs) if run.capture}
        masked = {index: run.masked_heads for index, run in enumerate(runs) if run.masked_heads}
        return cls(spans, captures, masked)

    def each(self) -> Iterator[Run]:
        for index, (rows, first_key, keys) in enumerate(self.spans.tolist()):
            capture, masked = self.captures.get(index), self.masked_heads.get(index, ())
            yield Run(rows, first_key, keys, capture, masked)


class Batch(NamedTuple):
    """The tokens of many sequences, packed end to end.

    `runs` covers the rows in order, for self-attention. A run's rows are the last tokens of its
    sequence, which settles their positions and the slots that they write. In a decoder pass,
    `source_runs` covers the same rows again, for cross-attention.
    """

    # On a back end that `overlaps`, ~i stands for the answer to query i of the last decoder pass,
    # where i < `max_rows`.
    tokens: NDArray[np.int32]
    slots: NDArray[np.int32]  # those of each run, end to end
    adapters: NDArray[np.int64]  # for each row, the number of its adapter, or 0
    runs: Runs
    source_runs: Runs

    def places(self) -> tuple[Ints, Ints]:
        """Each row's position, and the slot that it writes."""
        rows, first_key, keys = self.runs.spans.T
        positions = ranges(keys - rows, rows)
        return positions, self.slots[first_key.repeat(rows) + positions]


class BatchBuilder:
    """Makes a batch one sequence at a time."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._slots: list[int] = []
        self._adapters: list[int] = []
        self._runs: list[Run] = []
        self._source_runs: list[Run] = []

    @property
    def rows(self) -> int:
        return len(self._tokens)

    def add(
        self,
        tokens: Sequence[int],
        slots: Sequence[int],
        capture: AttentionCapture | None = None,
        masked_heads: HeadList = (),
        adapter: int = 0,
    ) -> Self:
        """Adds the last `tokens` of a sequence that has one cache slot for each of its tokens."""
        self._runs.append(Run(len(tokens), len(self._slots), len(slots), capture, masked_heads))
        self._tokens += tokens
        self._adapters += [adapter] * len(tokens)
        self._slots += slots
        return self

    def add_source(
        self,
        rows: int,
        slots: Sequence[int],
        capture: AttentionCapture | None = None,
        masked_heads: HeadList = (),
    ) -> Self:
        """Names the cached source that the last `rows` rows attend to."""
        self._source_runs.append(Run(rows, len(self._slots), len(slots), capture, masked_heads))
        self._slots += slots
        return self

    def build(self) -> Batch:
        tokens, slots = np.array(self._tokens, np.int32), np.array(self._slots, np.int32)
        adapters = np.array(self._adapters, np.int64)
        return Batch(tokens, slots, adapters, Runs.of(self._runs), Runs.of(self._source_runs))


class Scoring(IntEnum):
    """Where a row's edits apply. Transformers' searches differ in this."""

    LOGITS = 0  # before the softmax: greedy search and sampling
    LOGPROBS = 1  # after it: beam search
    RENORMALIZED = 2  # after it, and then the scores are normalized again


class Query(NamedTuple):
    """Asks for the best next tokens of one row, after edits to their scores.

    With a `temperature`, the one answer is drawn from them. Their weights are exp(score /
    temperature), less those outside `top_p`, and `uniform` picks a point along the running sum.
    That sum goes from the best down, or in order of id if k is the whole vocabulary.
    """

    row: int
    k: int = 1
    forced: int = -1  # if a token, it is the only answer, with score 0
    banned: Sequence[int] = ()
    repeated: Sequence[int] = ()  # tokens to which `penalty` applies, once each
    penalty: float = 1.0
    scoring: Scoring = Scoring.LOGITS
    temperature: float = 0.0
    top_p: float = 1.0
    uniform: float = 0.0
    mask: bytes = b""  # If there is one, it bans every token whose bit is not set.
    alternatives: int = 0  # It also asks for so many of the likeliest tokens, before any edit.


def mask_bytes(vocab_size: int) -> int:
    """A mask is a whole number of 32-bit words. Token 0 is the lowest bit of its first byte."""
    return -(-vocab_size // 32) * 4


# A Query as a record, which csrc/batch.h mirrors. `repeated`, `banned` and `mask` count its edits.
QUERY = np.dtype(
    [(name, np.int32) for name in ("row", "k", "forced", "scoring", "repeated", "banned")]
    + [(name, np.int32) for name in ("mask", "alternatives")]
    + [(name, np.float64) for name in ("penalty", "temperature", "top_p", "uniform")]
)


class Queries(NamedTuple):
    records: NDArray[np.void]  # of QUERY
    edits: NDArray[np.int32]  # for each query: repeated tokens, banned ones, and its mask's words

    @classmethod
    def of(cls, queries: Sequence[Query]) -> Self:
        records, edits = [], list[int]()
        for query in queries:
            lists = query.repeated, query.banned, np.frombuffer(query.mask, np.int32).tolist()
            integers = *query[:3], query.scoring, *map(len, lists), query.alternatives
            records.append(
                (*integers, query.penalty, query.temperature, query.top_p, query.uniform)
            )
            edits += chain(*lists)
        return cls(np.array(records, QUERY), np.array(edits, np.int32))

    def each(self) -> Iterator[Query]:
        edits = self.edits
        for record in self.records.tolist():
            fields: dict[str, Any] = dict(zip(QUERY.names or (), record, strict=True))
            for name in ("repeated", "banned", "mask"):
                own, edits = edits[: fields[name]], edits[fields[name] :]
                fields[name] = own.tobytes() if name == "mask" else own.tolist()
            fields["scoring"] = Scoring(fields["scoring"])
            yield Query(**fields)

    def answers(self) -> Ints:
        """How many candidates each query gets."""
        records = self.records
        return np.where((records["forced"] >= 0) | (records["temperature"] > 0), 1, records["k"])

    def ranks(self) -> int:
        """The width of the table that holds every query's candidates and alternatives."""
        return int((self.answers() + self.records["alternatives"]).max(initial=1))


class Candidates(NamedTuple):
    """[query, rank], best first. A query with fewer answers than others has -inf for the rest.

    A query's alternatives are in the last columns, and have a score of -inf too.
    """

    tokens: NDArray[np.int32]
    scores: NDArray[np.float32]  # log-probabilities after the edits; -inf where banned
    logprobs: NDArray[np.float32]  # the model's own; NaN if the row's logits were not finite

    @classmethod
    def empty(cls, queries: int, ranks: int) -> Self:
        shape = queries, ranks
        scores = np.full(shape, -np.inf, np.float32)
        return cls(np.zeros(shape, np.int32), scores, np.zeros(shape, np.float32))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """range(start, start + length) for each pair, end to end."""
    offsets: Ints = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets))
