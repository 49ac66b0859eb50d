"""A request as the engine holds it."""

from collections.abc import Iterator

from heedful_model.decoding.generation import Generation
from heedful_server.engine.costs import Cost
from heedful_server.messages import Submit


class Request(Generation):
    def __init__(self, submit: Submit, cost: Cost) -> None:
        self.id, _, task, self.origin, self.arrived, self.streams, self.refusable = submit
        super().__init__(task)
        self.cost = cost
        self.encoding: Iterator[None] | None = None  # what is left of a long encoder pass
        self.is_counted = False  # whether its front end has been told that it runs
        self.reported = 1  # tokens of a stream; the start token is never sent
        self.started_at: float | None = None
        self.encoded_at: float | None = None  # the first time; a pause means another
        self.first_token_at: float | None = None
