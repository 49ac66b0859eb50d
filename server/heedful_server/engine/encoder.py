"""Encoder passes. A long source's is spread over several steps, so that decoding goes on."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from heedful_model.backends.batch import Batch
from heedful_model.model import Model
from heedful_server.engine.request import Request


class Encoder:
    def __init__(self, model: Model) -> None:
        self._backend, self._sublayers = model.backend, 2 * model.architecture.encoder.layers
        self.unfinished: dict[Request, Iterator[None]] = {}  # long sources, oldest first

    def encode(self, requests: Sequence[Request]) -> None:
        deque(self._start(requests), maxlen=0)
        for request in requests:
            request.encoded = True

    def begin(self, request: Request) -> None:
        self.unfinished[request] = self._start([request])

    def advance(self, request: Request, tokens: int) -> None:
        """Does about as much of a long source's pass as a whole pass of `tokens` would take."""
        share = max(1, self._sublayers * tokens // request.source_tokens)
        if sum(1 for _ in islice(self.unfinished[request], share)) < share:
            del self.unfinished[request]
            request.encoded = True

    def _start(self, requests: Sequence[Request]) -> Iterator[None]:
        batch = Batch()
        for request in requests:
            request.generation.start(batch)
        return self._backend.encode(batch)
