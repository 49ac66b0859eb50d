"""A request as the engine holds it."""

from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.decoding.generation import Generation
from heedful_model.decoding.searches import Searches
from heedful_server.engine.costs import Cost
from heedful_server.messages import Origin, Submit


class Enqueue(NamedTuple):
    """Hands the engine's thread a request that has a place in the queue."""

    submit: Submit
    origin: Origin
    cost: Cost
    is_whole_call: bool  # If so, refusing it before it starts wastes no work.


class Request(Generation):
    def __init__(self, enqueue: Enqueue, searches: Searches) -> None:
        submit, self.origin, self.cost, self.is_whole_call = enqueue
        super().__init__(submit.task, searches)
        self.id, self.arrived, self.streams = submit.id, submit.arrived, submit.streams
        self.vocabulary = submit.vocabulary
        self.encoding: Iterator[None] | None = None  # what is left of a long encoder pass
        self.reported = 1  # tokens of a stream; the start token is never sent
        self.started_at: float | None = None
        self.encoded_at: float | None = None  # the first time; a pause means another
        self.first_token_at: float | None = None
