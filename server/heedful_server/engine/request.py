"""A request as the engine holds it."""

import math

from heedful_model.decoding.generation import Generation
from heedful_model.errors import InputError, ModelFault
from heedful_server.errors import Fault
from heedful_server.messages import Ending, Submit


class Request:
    def __init__(self, submit: Submit, generation: Generation) -> None:
        self.id, _, task, self.arrived, self.streams = submit
        self.generation = generation
        self.width, self.source_tokens = task.decoding.width, len(task.source)
        self.encoded = False
        self.group: object = None  # Requests share a pass only with those of their own group.
        self.started_at: float | None = None
        self.first_token_at: float | None = None
        self._certain, self._reported_at = 1, -math.inf  # the start token is never reported

    def progress(self, now: float, batch: int) -> tuple[int, ...]:
        """The tokens that have become certain, if it is time to report them."""
        # In a large batch, a message for each token would cost nearly as much as making the token.
        if not self.streams or now < self._reported_at + min(0.15, 0.0025 * max(0, batch - 8)):
            return ()
        if news := self.generation.search.certain(self._certain)[self._certain :]:
            self._certain, self._reported_at = self._certain + len(news), now
        return news

    def ending(self, error: Exception | None) -> Ending:
        if error and isinstance(error, InputError | ModelFault):
            error = error.with_traceback(None)
        elif error:
            error = Fault.of(error)
        outcome = error or self.generation.outcome()
        return Ending(self.id, outcome, self.started_at, self.first_token_at)
