"""Inputs that travel in one call, until each has its result or its error.

Nothing here waits. A thread or a task of `many.py` sends each batch, and pauses when told to.
"""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from heedful._transport.endpoint import Endpoint
from heedful._transport.retries import Attempts, is_transient
from heedful._wire import status
from heedful._wire.calls import Input, Operation
from heedful.errors import HeedfulError, InternalError
from heedful.results import Encoding, Result

# Of a batch: well under the server's 4 MiB. A larger input travels alone, so that no other is
# refused with it.
MAX_BYTES = 2**20

Inputs: TypeAlias = dict[int, Input]  # by position among all of the caller's
Answer: TypeAlias = Result | Encoding
Outcomes: TypeAlias = dict[int, Answer | Exception]


@dataclass
class Dispatcher:
    """Starts the batches of one call such as `generate_many`, and collects their outcomes."""

    endpoint: Endpoint
    operation: Operation[Any]
    spawn: Callable[["Batch"], None]  # starts the thread or task that sends a batch
    wake: Callable[[], None]  # tells the caller that there are new outcomes
    outcomes: Outcomes = field(default_factory=dict)  # until the caller takes them
    running: set["Batch"] = field(default_factory=set)
    closed: threading.Event = field(default_factory=threading.Event)

    def send(self, inputs: Inputs) -> None:
        empty = self.operation.batch([])
        groups: list[Inputs] = []
        room = 0
        for position, item in inputs.items():
            if (size := item.size()) > room or not groups:
                groups.append({})
                room = MAX_BYTES - empty.request.ByteSize()
            groups[-1][position] = item
            room -= size
        for group in groups:
            self.launch(group, Attempts(self.endpoint, empty))

    def launch(self, inputs: Inputs, attempts: Attempts[Any], pause: float = 0) -> None:
        self.running.add(batch := Batch(self, inputs, attempts, pause))
        try:
            self.spawn(batch)
        except RuntimeError as error:  # The process can start no more threads.
            batch.failed(error)

    def deliver(self, outcomes: Outcomes) -> None:
        self.outcomes.update(outcomes)
        self.wake()

    def close(self) -> None:
        self.closed.set()
        for batch in self.running.copy():
            batch.cancel()


class Batch:
    """Each attempt is `start`, a `take` for each reply, and then `ended` or `failed`."""

    def __init__(
        self, dispatcher: Dispatcher, inputs: Inputs, attempts: Attempts[Any], pause: float
    ) -> None:
        self.unanswered = inputs
        self.pause = pause  # the seconds to wait before the next attempt
        self._dispatcher, self._attempts = dispatcher, attempts
        self._sent: dict[int, int] = {}  # from an index in the request to a position
        self._held: Outcomes = {}
        self._rpc: Any = None

    def start(self) -> Any:
        """Sends what is unanswered."""
        dispatcher = self._dispatcher
        self._attempts.call = dispatcher.operation.batch(list(self.unanswered.values()))
        self._sent = dict(enumerate(self.unanswered))
        self._rpc = rpc = self._attempts.start()
        if dispatcher.closed.is_set():  # Another thread closed it meanwhile.
            rpc.cancel()
        return rpc

    def take(self, reply: Any) -> None:
        refused: dict[int, HeedfulError] = {}
        for item in self._attempts.read(reply):
            if (position := self._sent.pop(item.index, None)) is None:
                raise InternalError(f"the server answered item {item.index} twice, or unasked")
            if item.HasField("result") or item.HasField("encoding"):
                source = self.unanswered[position].source_text
                self._answer(position, self._dispatcher.operation.read_item(source, item))
            elif is_transient(error := status.item_error(item.error)):
                refused[position] = error
            else:
                self._answer(position, error)
        if refused:
            self._retry(refused)
        # The last outcomes wait for the status, or a caller that then left would cancel the call.
        if self.unanswered:
            self._deliver()

    def ended(self) -> None:
        if self.unanswered:
            raise InternalError("the server ended a batch without answering this input")
        self._finish()

    def failed(self, failure: Exception) -> None:
        """Sets the pause before the next attempt, or gives the error to all that is unanswered."""
        self.cancel()
        if not self.unanswered or self._dispatcher.closed.is_set():
            self._finish()
            return
        try:
            self.pause = self._attempts.pause_after(failure)
        except Exception as error:
            for position in list(self.unanswered):
                self._answer(
                    position, copy.copy(error) if isinstance(error, HeedfulError) else error
                )
            self._finish()

    def cancel(self) -> None:
        if rpc := self._rpc:
            rpc.cancel()

    def _retry(self, refused: dict[int, HeedfulError]) -> None:
        """Refused inputs become a batch of their own, so as not to wait for the rest of this."""
        attempts, errors = self._attempts.fork(), refused.values()
        try:
            pause = attempts.pause_after_error(max(errors, key=lambda x: x.retry_after or 0))
        except HeedfulError:
            for position, error in refused.items():
                self._answer(position, error)
        else:
            inputs = {position: self.unanswered.pop(position) for position in refused}
            self._dispatcher.launch(inputs, attempts, pause)

    def _answer(self, position: int, outcome: Answer | Exception) -> None:
        del self.unanswered[position]
        self._held[position] = outcome

    def _deliver(self) -> None:
        outcomes, self._held = self._held, {}
        self._dispatcher.deliver(outcomes)

    def _finish(self) -> None:
        self._rpc = None  # It holds the last reply.
        self._dispatcher.running.discard(self)
        self._deliver()
