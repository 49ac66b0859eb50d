"""The event loop's handle on a job in the engine."""

import asyncio
from collections.abc import AsyncIterator
from types import TracebackType
from typing import Self

from heedful_model.decoding.generation import Generation, Task
from heedful_server.engine import Engine
from heedful_server.job import Event, Finished, Job
from heedful_server.served import ServedModel


class Ticket:
    """Submits a task on entry. Leaving early, as a cancelled or expired call does, cancels it."""

    def __init__(
        self, engine: Engine, served: ServedModel, task: Task, arrived: float, *, streams: bool
    ) -> None:
        self._engine, self._lane = engine, served.lane
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._latest: Event | None = None
        self._wake_pending = False
        generation = Generation(task, served.lane.pool, served.limits.vocab_size)
        self.job = Job(generation, self._notify, arrived, streams=streams)

    def __enter__(self) -> Self:
        self._engine.submit(self._lane, self.job)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.job.notify = lambda event: None  # also ends the cycle, so maps are freed at once
        if not isinstance(self._latest, Finished):
            self._engine.cancel(self._lane, self.job)

    async def progress(self) -> AsyncIterator[tuple[int, ...]]:
        """The certain tokens as they grow, until the job ends or raises its error.

        Only the latest news is kept, so a slow reader gets fewer, longer pieces and costs nothing.
        """
        while True:
            await self._changed.wait()
            self._changed.clear()
            self._wake_pending = False
            event = self._latest
            if isinstance(event, Finished):
                if event.error:
                    raise event.error
                return
            if event:
                yield event.tokens

    def _notify(self, event: Event) -> None:
        self._latest = event
        if not self._wake_pending:
            self._wake_pending = True
            self._loop.call_soon_threadsafe(self._changed.set)
