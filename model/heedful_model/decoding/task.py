"""What is to be decoded, and what comes of it. Plain data."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from heedful_model.alignment.calibration import Calibration
from heedful_model.backends.batch import Planes
from heedful_model.decoding.alignment_capture import AlignmentCapture
from heedful_model.decoding.maps import MapRequest
from heedful_model.decoding.resolve import Decoding


class Task(NamedTuple):
    """A request that has passed validation."""

    source: Sequence[int]
    decoding: Decoding
    maps: MapRequest | None = None
    align: Calibration | None = None

    def map_bytes(self, outputs: Sequence[int]) -> int:
        """The memory that attention weights take, for hypotheses of these lengths."""
        items = self.maps.items(len(self.source), outputs) if self.maps else 0
        if self.align:
            capture = AlignmentCapture.of(self.align, self.maps.cross if self.maps else None)
            items += capture.extra_planes * len(self.source) * sum(outputs)
        return 4 * items


class Output(NamedTuple):
    """One hypothesis. It has the maps that were asked for."""

    token_ids: Sequence[int]  # without the start token
    logprobs: Sequence[float]
    score: float
    finish_reason: Literal["eos", "length"]
    decoder: Planes | None = None
    cross: Planes | None = None
    aligning: Planes | None = None


class Outcome(NamedTuple):
    outputs: list[Output]  # best first
    encoder: Planes | None = None
