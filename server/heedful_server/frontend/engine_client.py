"""The event loop's end of the engine's messages."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from itertools import count

from heedful_model.decoding.task import Task
from heedful_server.messages import Cancel, Ending, StepReport, Submit, ToEngine


class RequestHandle:
    """What the engine has said of one request."""

    def __init__(self) -> None:
        self.tokens: list[int] = []  # of the best output, as far as it is certain
        self.ending: Ending | None = None
        self.changed = asyncio.Event()

    async def progress(self) -> AsyncIterator[list[int]]:
        """`tokens` as they grow, until the end. A slow reader gets fewer, longer steps."""
        while await self.changed.wait() and not self.ending:
            self.changed.clear()
            yield self.tokens


class EngineClient:
    def __init__(self, send: Callable[[ToEngine], None]) -> None:
        self.running: Counter[str] = Counter()  # by model, the requests in its batch
        self._send, self._ids = send, count()
        self._handles: dict[int, RequestHandle] = {}

    @contextmanager
    def submit(
        self, model: str, task: Task, arrived: float, *, streams: bool
    ) -> Iterator[RequestHandle]:
        """Leaving early, as a cancelled or expired call does, cancels the request."""
        number = next(self._ids)
        self._handles[number] = handle = RequestHandle()
        self._send(Submit(number, model, task, arrived, streams))
        try:
            yield handle
        finally:
            if self._handles.pop(number, None):
                self._send(Cancel(number, model))

    def receive(self, report: StepReport) -> None:
        self.running[report.model] = report.running
        for number, tokens in report.progress.items():
            if handle := self._handles.get(number):
                handle.tokens += tokens
                handle.changed.set()
        for ending in report.endings:
            if handle := self._handles.pop(ending.id, None):
                handle.ending = ending
                handle.changed.set()
