"""What goes into one pass of the network, and what comes out. Plain data, for any back end."""

from array import array
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# [plane, query, key]. A plane is one head of one layer, or a mean of several.
Planes: TypeAlias = NDArray[np.float32]


class AttentionCapture(NamedTuple):
    """Asks a pass for the attention weights of one run of rows."""

    planes: NDArray[np.int32]  # [layer, head]: the plane of `out` to add that head to, or -1
    share: float  # multiplies what is added: 1/n where n heads are averaged into a plane
    out: NDArray[np.float32]  # [plane, row, key], zero at first


class Run(NamedTuple):
    """Consecutive rows that attend to the same keys: `Batch.slots[first_key:][:keys]`."""

    rows: int
    first_key: int
    keys: int
    capture: AttentionCapture | None


class Batch:
    """The tokens of many sequences, packed end to end.

    `runs` covers the rows in order, for self-attention. A run's rows are the last tokens of its
    sequence, which settles their positions and the slots that they write. In a decoder pass,
    `source_runs` covers the same rows again, for cross-attention.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.slots = array("i")
        self.runs: list[Run] = []
        self.source_runs: list[Run] = []

    def add(
        self, tokens: Sequence[int], slots: Sequence[int], capture: AttentionCapture | None = None
    ) -> None:
        """Adds the last `tokens` of a sequence that has one cache slot for each of its tokens."""
        self.tokens += tokens
        self.runs.append(Run(len(tokens), len(self.slots), len(slots), capture))
        self.slots.extend(slots)

    def add_source(
        self, rows: int, slots: Sequence[int], capture: AttentionCapture | None = None
    ) -> None:
        """Names the cached source that the last `rows` rows attend to."""
        self.source_runs.append(Run(rows, len(self.slots), len(slots), capture))
        self.slots.extend(slots)

    def places(self) -> tuple[list[int], list[int]]:
        """Each row's position, and the slot that it writes."""
        positions: list[int] = []
        own_slots: list[int] = []
        for rows, first_key, keys, _ in self.runs:
            positions += range(keys - rows, keys)
            own_slots += self.slots[first_key + keys - rows : first_key + keys]
        return positions, own_slots


class Scoring(IntEnum):
    """Where a row's edits apply. Transformers' searches differ in this."""

    LOGITS = 0  # before the softmax: greedy search and sampling
    LOGPROBS = 1  # after it: beam search
    RENORMALIZED = 2  # after it, and then the scores are normalized again


class Query(NamedTuple):
    """Asks for the best next tokens of one row, after sparse edits to their scores."""

    row: int
    k: int = 1  # the size of the vocabulary asks for every token, in order of id
    forced: int = -1  # if a token, it is the only candidate, with score 0
    banned: Sequence[int] = ()
    repeated: Sequence[int] = ()  # distinct tokens, to which `penalty` applies
    penalty: float = 1.0
    scoring: Scoring = Scoring.LOGITS


class Candidates(NamedTuple):
    """The answers to a list of queries, end to end: k for each, best first."""

    tokens: NDArray[np.int32]
    scores: NDArray[np.float32]  # log-probabilities after the edits; -inf where banned
    logprobs: NDArray[np.float32]  # the model's own; NaN if the row's logits were not finite

    def part(self, start: int, stop: int) -> "Candidates":
        tokens, scores, logprobs = self
        return Candidates(tokens[start:stop], scores[start:stop], logprobs[start:stop])
