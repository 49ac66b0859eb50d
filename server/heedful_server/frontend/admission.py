"""Bounds what a front end holds, before any work is done for it.

The engine has the one queue of all front ends, and refuses by its rules. This refuses sooner what
it surely would, and keeps memory bounded while the engine is in a long step.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from heedful_server.config import MAX_REQUEST_BYTES, MIB
from heedful_server.errors import Overloaded
from heedful_server.messages import Origin, Priority

_OVERBOOKING = 2  # of the capacity, by requests that the engine has yet to accept or refuse


class _Holding(NamedTuple):
    """A generator would do, at several times the cost."""

    add: Callable[[Origin, int, int], None]
    origin: Origin
    places: int
    size: int

    def __enter__(self) -> None:
        self.add(self.origin, self.places, self.size)

    def __exit__(self, *_: object) -> None:
        self.add(self.origin, -self.places, -self.size)


class Queue:
    """One model's places. A request holds one from before it is tokenized until it is answered."""

    def __init__(self, capacity: int, max_bytes: int, running: list[int]) -> None:
        """The engine's reports keep `running` current: by priority, our requests in the batch."""
        self.capacity, self._max_bytes, self._running = capacity, max_bytes, running
        self._taken, self._bytes = [0] * len(Priority), 0
        self._taken_by, self._bytes_by = Counter[tuple[str, Priority]](), Counter[str]()

    def waiting(self, priority: Priority | None = None) -> int:
        if priority is None:
            return sum(map(self.waiting, Priority))
        return max(0, self._taken[priority] - self._running[priority])

    def place(self, origin: Origin, size: int = 0, places: int = 1) -> AbstractContextManager[None]:
        """For a request of `size` bytes, or else raises Overloaded."""
        own = self._taken_by[origin.caller, origin.priority] - self._running[origin.priority]
        everyone = sum(self._taken) - sum(self._running)
        if own >= self.capacity or everyone >= self.capacity * (_OVERBOOKING + (own <= 0)):
            raise Overloaded("QUEUE_FULL", f"{self.capacity} requests are waiting")
        # Its own size does not count, or small requests would keep a large one out for ever.
        if size and self._bytes >= self._max_bytes and not self._is_modest(origin, size):
            raise Overloaded("QUEUE_BYTES_FULL", f"{self._bytes / MIB:.1f} MiB are waiting")
        return self.holding(origin, places, size)

    def holding(self, origin: Origin, places: int, size: int = 0) -> AbstractContextManager[None]:
        """More places or bytes for a call that has been accepted."""
        return _Holding(self._count, origin, places, size)

    def _is_modest(self, origin: Origin, size: int) -> bool:
        """Whether its caller would still hold under half of an equal share, of a bounded whole."""
        share = self._max_bytes / (len(self._bytes_by) + 1)
        is_bounded = self._bytes < _OVERBOOKING * self._max_bytes + MAX_REQUEST_BYTES
        return is_bounded and self._bytes_by[origin.caller] + size <= share / 2

    def _count(self, origin: Origin, places: int, size: int) -> None:
        self._taken[origin.priority] += places
        self._bytes += size
        flow = origin.caller, origin.priority
        self._taken_by[flow] += places
        if not self._taken_by[flow]:
            del self._taken_by[flow]
        if size:
            self._bytes_by[origin.caller] += size
            if not self._bytes_by[origin.caller]:
                del self._bytes_by[origin.caller]
