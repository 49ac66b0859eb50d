"""Threads for whatever would hold up the event loop, shared fairly between callers."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias, TypeVar

from heedful_server.fair_queue import FairQueue
from heedful_server.messages import Priority

T = TypeVar("T")
Flow: TypeAlias = tuple[str, Priority]  # a caller at a priority

# The size of some work is what it reads: characters, tokens and KiB of maps count one each. Up to
# this size, it takes less time than handing it to a thread would.
INLINE_SIZE = 1024


class Workers:
    """A flow has one thread at a time, so its longest work never holds up another flow's.

    Work waits here, not in the pool, whose queue would hold on to a cancelled call's data. More
    than two threads would only take the interpreter's lock from the event loop more often.
    """

    def __init__(self, threads: int = 2) -> None:
        self._pool, self._threads = ThreadPoolExecutor(threads, "worker"), threads
        self._waiting: dict[Flow, deque[asyncio.Future[None]]] = {}
        self._working: set[Flow] = set()
        self._turns = FairQueue[Flow]()

    async def run(self, flow: Flow, size: int, work: Callable[[], T]) -> T:
        if size <= INLINE_SIZE:
            return work()
        loop = asyncio.get_running_loop()
        self._waiting.setdefault(flow, deque()).append(turn := loop.create_future())
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had just been given a thread.
                self._give_back(flow, time.monotonic(), turn)
            raise
        return await asyncio.shield(self._start(flow, work))

    def _start(self, flow: Flow, work: Callable[[], T]) -> asyncio.Future[T]:
        give_back = partial(self._give_back, flow, time.monotonic())
        running = asyncio.get_running_loop().run_in_executor(self._pool, work)
        running.add_done_callback(give_back)
        return running

    def _give_back(self, flow: Flow, began: float, done: asyncio.Future[Any]) -> None:
        done.exception()  # If its call has gone, asyncio would log it as never retrieved.
        self._working.remove(flow)
        self._turns.charge(flow, (time.monotonic() - began) * flow[1].price)
        self._hand_out()

    def _hand_out(self) -> None:
        while len(self._working) < self._threads and (
            ready := [flow for flow in self._waiting if flow not in self._working]
        ):
            flow = next(self._turns.turns(ready))
            turn = self._waiting[flow].popleft()
            if not self._waiting[flow]:
                del self._waiting[flow]
            if not turn.cancelled():
                self._working.add(flow)
                turn.set_result(None)
