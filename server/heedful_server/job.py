"""A request as the engine sees it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from heedful_model.decoding.generation import Generation


@dataclass(frozen=True)
class Progress:
    tokens: tuple[int, ...]  # all of the best output that is certain so far


@dataclass(frozen=True)
class Finished:
    error: Exception | None = None


Event = Progress | Finished


class Job:
    """The engine's thread owns a job from `Engine.submit` until it sends Finished."""

    def __init__(
        self,
        generation: Generation,
        notify: Callable[[Event], None],
        arrived: float,
        *,
        streams: bool = False,
    ) -> None:
        self.generation = generation
        self.notify = notify  # called on the engine's thread, so it must not block
        self.streams = streams
        self.width = generation.task.decoding.width
        self.source_tokens = len(generation.task.source)
        self.slots_to_start = generation.slots_to_start
        self.slots_to_step = generation.slots_to_step

        self.encoded = False
        self.certain = 1  # tokens that were reported as certain, the start token among them
        self._reported_at = -math.inf
        self.alone = False  # it was in a pass that failed, and now gets passes of its own
        self.arrived = arrived  # all three in time.monotonic()
        self.started_at: float | None = None
        self.first_token_at: float | None = None

    @property
    def slots_held(self) -> int:
        return self.generation.slots_held

    def report_progress(self, now: float, pause: float) -> None:
        """Says what has become certain, unless it last did so less than `pause` seconds ago."""
        if self.streams and now >= self._reported_at + pause and not self.generation.done:
            tokens = self.generation.search.certain(self.certain)
            if len(tokens) > self.certain:
                self.certain, self._reported_at = len(tokens), now
                self.notify(Progress(tokens[1:]))
