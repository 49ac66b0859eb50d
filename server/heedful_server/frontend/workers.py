"""Threads for what would hold up the event loop: tokenizing, and joining maps."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """Work waits here, not in the pool, whose queue would hold on to a cancelled call's data."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._idle = asyncio.Semaphore(threads)

    async def run(self, work: Callable[[], T]) -> T:
        await self._idle.acquire()
        result = asyncio.get_running_loop().run_in_executor(self._pool, work)
        result.add_done_callback(self._finished)
        return await asyncio.shield(result)

    def _finished(self, result: asyncio.Future[Any]) -> None:
        self._idle.release()
        result.exception()  # If its call has gone, asyncio would log it as never retrieved.
