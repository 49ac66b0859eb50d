"""Gathers one request's attention weights, pass by pass."""

from collections.abc import Sequence
from typing import NamedTuple

from heedful_model.backends.batch import AttentionCapture, Planes
from heedful_model.decoding.alignment_capture import AlignmentCapture
from heedful_model.decoding.task import Output, Task


class StepMaps(NamedTuple):
    """The rows that one or more consecutive steps add to a hypothesis's maps."""

    decoder: Planes | None
    cross: Planes | None
    aligning: Planes | None


class Captures(NamedTuple):
    """Those of one request in one decoder pass."""

    own: list[AttentionCapture | None]  # for each hypothesis
    source: AttentionCapture | None  # for all of them


class MapRecorder:
    def __init__(self, task: Task) -> None:
        self._maps, self._source = task.maps, len(task.source)
        self._results = task.decoding.results
        decoder, cross = (task.maps.decoder, task.maps.cross) if task.maps else (None, None)
        self._alignment = AlignmentCapture.of(task.align, cross) if task.align else None
        self._decoder, self._cross = decoder, self._alignment or cross
        self._encoder: AttentionCapture | None = None

    @property
    def captures_steps(self) -> bool:
        return bool(self._decoder or self._cross)

    def capture_encoder(self) -> AttentionCapture | None:
        if self._maps and self._maps.encoder:
            self._encoder = self._maps.encoder.capture(self._source, self._source)
        return self._encoder

    def capture(self, hypotheses: int, rows: int, keys: int) -> Captures:
        """For a pass in which each hypothesis has so many rows, and so many keys of its own."""
        decoder, cross = self._decoder, self._cross
        own = [decoder.capture(rows, keys) if decoder else None for _ in range(hypotheses)]
        return Captures(own, cross.capture(hypotheses * rows, self._source) if cross else None)

    def read(self, captures: Captures) -> list[StepMaps]:
        """What the pass saw, by hypothesis. Copies, so that a dead beam's rows are freed."""
        (own, source), steps = captures, []
        for row, capture in enumerate(own):
            cross = aligning = None
            if source:
                cross = source.out if len(own) == 1 else source.out[:, row : row + 1].copy()
                if self._alignment:
                    cross, aligning = self._alignment.split(cross)
            steps.append(StepMaps(capture.out if capture else None, cross, aligning))
        return steps

    def limit(self, finished: Sequence[int], growing: Sequence[int]) -> None:
        """Raises InputError if outputs of these lengths show that the maps will be too large."""
        if not (maps := self._maps):
            return
        if len(finished) < self._results:  # Live hypotheses must make up for the missing results.
            maps.check_size(self._source, [*finished, *growing][: self._results])
        elif maps.size(self._source, growing[:1]) > maps.max_bytes:
            self._decoder = self._cross = None  # `close` refuses, if one of them wins after all

    def close(self, outputs: Sequence[Output]) -> list[Planes]:
        """Checks the size of the result's maps, and returns the encoder's."""
        if self._maps:
            self._maps.check_size(self._source, [len(output.token_ids) for output in outputs])
        return [self._encoder.out] if self._encoder else []
