"""Threads for what would hold up the event loop: tokenizing, splitting, and joining maps."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from heedful_server.messages import Origin, Priority

T = TypeVar("T")
_Flow: TypeAlias = tuple[str, Priority]

_PRICES = {Priority.HIGH: 1, Priority.NORMAL: 8, Priority.LOW: 64}  # of a second


class Workers:
    """The next thread goes to the caller who has had the least time, weighted by priority.

    Work waits here, not in the pool, whose queue would hold on to a cancelled call's data.
    """

    def __init__(self, name: str, threads: int) -> None:
        self._pool, self._idle = ThreadPoolExecutor(threads, name), threads
        self._waiting: dict[_Flow, deque[asyncio.Future[None]]] = {}
        self._paid: dict[_Flow, float] = {}  # only of those who are ahead of the clock
        self._clock = 0.0  # what the last flow to get a thread had paid

    async def run(self, origin: Origin, work: Callable[[], T]) -> T:
        flow, loop = (origin.caller, origin.priority), asyncio.get_running_loop()
        self._waiting.setdefault(flow, deque()).append(turn := loop.create_future())
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had just been given a thread.
                self._give_back(flow, 0)
            raise
        began, result = time.monotonic(), loop.run_in_executor(self._pool, work)

        def finished(_: asyncio.Future[Any]) -> None:
            result.exception()  # If its call has gone, asyncio would log it as never retrieved.
            self._give_back(flow, time.monotonic() - began)

        result.add_done_callback(finished)
        return await asyncio.shield(result)

    def _give_back(self, flow: _Flow, seconds: float) -> None:
        self._idle += 1
        self._paid[flow] = self._paid.get(flow, self._clock) + seconds * _PRICES[flow[1]]
        self._hand_out()

    def _hand_out(self) -> None:
        while self._idle and self._waiting:
            flow = min(self._waiting, key=lambda x: (self._paid.get(x, self._clock), x[1]))
            turn = self._waiting[flow].popleft()
            if not self._waiting[flow]:
                del self._waiting[flow]
            if not turn.cancelled():
                self._idle -= 1
                turn.set_result(None)
                self._advance(self._paid.get(flow, self._clock))

    def _advance(self, paid: float) -> None:
        """With nobody waiting, all debts are forgiven. Newcomers then cannot keep another out."""
        self._clock = paid if self._waiting else max(self._paid.values(), default=paid)
        self._paid = {
            flow: x for flow, x in self._paid.items() if x > self._clock or flow in self._waiting
        }
