"""Which inputs to read and which results to hand over: in order, and in bounded memory."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from heedful._transport.batch import Answer, Dispatcher, Inputs
from heedful.errors import HeedfulError

# Results may pile up behind a slow input, to this multiple of `concurrency`. An output that runs
# to 512 tokens takes about as long as 16 ordinary sentences, one after the other.
LOOK_AHEAD = 16
# A batch is a quarter of `concurrency`, and is read once there is room for all of it, so the server
# keeps the other three to work on. Larger ones would save little, and spread worse over replicas.
BATCHES, MAX_BATCH = 4, 128
LINGER = 0.01  # the seconds that an input may wait for others to join its batch


class Timer(Protocol):
    def cancel(self) -> None: ...


class Window:
    """The inputs that have been read and whose outcomes have not been handed over.

    It never waits. `later(seconds, action)` runs an action even while the caller is blocked.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        concurrency: int,
        return_errors: bool,
        later: Callable[[float, Callable[[], None]], Timer],
    ) -> None:
        self._dispatcher, self._later = dispatcher, later
        self._concurrency, self._return_errors = concurrency, return_errors
        self._batch_size = min(-(-concurrency // BATCHES), MAX_BATCH)
        self._read = self._given = 0  # counts of inputs, and of outcomes
        self._unsent: Inputs = {}
        self._lock = threading.Lock()  # for `_unsent`, which the timer's thread also sends
        self._end: Exception | None = None

    def turn(self) -> Iterator[None]:
        """Yields once for each input to `add` now, and then sends them."""
        if not self._has_room():
            return
        until, timer = time.monotonic() + LINGER, None
        try:
            for left in reversed(range(self._batch_size)):
                yield
                if not left or self._end or time.monotonic() > until:
                    break
                timer = timer or self._later(LINGER, self._send)  # The next read may block.
        finally:
            if timer:
                timer.cancel()
        self._send()

    def add(self, value: object) -> None:
        try:
            item = self._dispatcher.operation.check(value)
        except HeedfulError as error:
            self._dispatcher.outcomes[self._read] = error
        else:
            with self._lock:
                self._unsent[self._read] = item
        self._read += 1

    def end(self, cause: Exception) -> None:
        """Takes no more. If the input broke, that is raised after the results before it."""
        self._end = cause

    def finished(self) -> bool:
        if self._given < self._read or not self._end:
            return False
        if isinstance(self._end, StopIteration | StopAsyncIteration):
            return True
        raise self._end

    def is_stalled(self) -> bool:
        """Whether nothing can be done until the dispatcher has new outcomes."""
        is_due = self._given == self._read or self._given in self._dispatcher.outcomes
        return not (is_due or self._has_room())

    def ready(self) -> Iterator[Answer | HeedfulError]:
        """At most a batch of outcomes, so that reading and handing over take turns."""
        for _ in range(self._batch_size):
            if (outcome := self._dispatcher.outcomes.pop(self._given, None)) is None:
                return
            self._given += 1
            if isinstance(outcome, Exception) and not (
                self._return_errors and isinstance(outcome, HeedfulError)
            ):
                raise outcome
            yield outcome

    def _has_room(self) -> bool:
        held = self._read - self._given + self._batch_size
        in_flight = held - len(self._dispatcher.outcomes)
        limit = self._concurrency
        return not self._end and in_flight <= limit and held <= limit * LOOK_AHEAD

    def _send(self) -> None:
        with self._lock:
            inputs, self._unsent = self._unsent, {}
        if inputs:
            self._dispatcher.send(inputs)
