"""How much work may be in the server at once. All of this lives on the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from heedful_server.config import MIB
from heedful_server.errors import Overloaded

OVERLOAD_REASONS = ("QUEUE_FULL", "QUEUE_BYTES_FULL", "QUEUE_TOO_SLOW")

_PACE_SAMPLES = 128  # of the time between two answers. An estimate needs a quarter of them.
_DEADLINE_SHARE = 0.8  # of its time that a newcomer may expect to spend here


class Queue:
    """One model's places. A call takes one before it is tokenized, and keeps it until answered."""

    def __init__(self, capacity: int, max_bytes: int, running: Callable[[], int]) -> None:
        self.capacity, self._max_bytes, self._running = capacity, max_bytes, running
        self._taken = self._aside = self._bytes = 0
        self._gaps: deque[float] = deque(maxlen=_PACE_SAMPLES)
        self._backlog_since: float | None = None

    def waiting(self) -> int:
        return max(0, self._taken - self._running())

    @contextmanager
    def place(self, size: int, seconds_left: float | None = None) -> Iterator[None]:
        """For a request of `size` bytes, or else raises Overloaded."""
        if self.waiting() >= self.capacity:
            raise _overloaded("QUEUE_FULL", f"{self.capacity} requests are waiting")
        # Its own size does not count, or small requests would keep a large one out for ever.
        if self._bytes >= self._max_bytes:
            raise _overloaded("QUEUE_BYTES_FULL", f"{self._bytes / MIB:.1f} MiB are waiting")
        # Without this check, each request of a long queue would start too late to finish.
        if seconds_left and (expected := self._expected_seconds()) > _DEADLINE_SHARE * seconds_left:
            raise _overloaded(
                "QUEUE_TOO_SLOW", f"the queue takes {expected:.1f} s, too long for this deadline"
            )
        with self._holding(1, size):
            yield

    @contextmanager
    def share(self, most: int) -> Iterator[Callable[[], asyncio.Semaphore]]:
        """Lets a call with one place run up to `most` requests, by taking more as they come free.

        Each request is to run inside `async with turn()`.
        """
        turns, places = asyncio.Semaphore(1), 1

        def turn() -> asyncio.Semaphore:
            nonlocal places
            if places < most and self.waiting() < self.capacity:
                held.enter_context(self._holding(1, 0))
                places += 1
                turns.release()
            return turns

        with ExitStack() as held:
            yield turn

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Around a wait for memory for maps, which must not fill the queue for everyone else."""
        if 2 * self._aside >= self.capacity:
            raise _overloaded("QUEUE_FULL", f"{self._aside} requests wait for memory for maps")
        self._aside += 1
        try:
            yield
        finally:
            self._aside -= 1

    def answered(self) -> None:
        """Learns the engine's pace, from the times when it has a backlog."""
        now = time.monotonic()
        if self._backlog_since:
            self._gaps.append(now - self._backlog_since)
        self._backlog_since = now if self._has_backlog() else None

    def _has_backlog(self) -> bool:
        return self.waiting() - self._aside > self._running() > 0

    def _expected_seconds(self) -> float:
        """By Little's law."""
        if not self._has_backlog() or len(self._gaps) < _PACE_SAMPLES // 4:
            return 0
        return (self._taken - self._aside) * sum(self._gaps) / len(self._gaps)

    @contextmanager
    def _holding(self, places: int, size: int) -> Iterator[None]:
        self._taken, self._bytes = self._taken + places, self._bytes + size
        try:
            yield
        finally:
            self._taken, self._bytes = self._taken - places, self._bytes - size
            if not self._taken:
                self._gaps.clear()  # the next rush may be of another kind
                self._backlog_since = None


class MapBudget:
    """Memory for attention maps, over all models. First come, first served, whatever the size."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._turn = asyncio.Lock()  # which is fair
        self._freed = asyncio.Event()

    async def take(self, size: int) -> int:
        """Waits for room, and returns what it took: for more than all of it, all of it."""
        size = min(size, self.capacity)
        async with self._turn:
            while self.used + size > self.capacity:
                self._freed.clear()
                await self._freed.wait()
            self.used += size
        return size

    def give_back(self, size: int) -> None:
        self.used -= size
        self._freed.set()


def _overloaded(reason: str, state: str) -> Overloaded:
    return Overloaded(reason, f"the server is overloaded: {state}; try again soon")
