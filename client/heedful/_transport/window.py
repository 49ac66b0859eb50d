"""Many calls at once, with their results in input order and in bounded memory."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import closing
from operator import length_hint
from typing import Any, TypeAlias

from heedful._display.terminal import progress_bar
from heedful._wire import values
from heedful._wire.calls import Call
from heedful.errors import HeedfulError
from heedful.results import Result

# Results may pile up behind a slow call, to this multiple of `concurrency`. An output that runs
# to 512 tokens takes about as long as 16 ordinary sentences, one after the other.
LOOK_AHEAD = 16


# A background call of the blocking client, or a task of the asyncio one.
Pending: TypeAlias = Future[Result] | asyncio.Task[Result]


class ManyArguments:
    """The arguments of one `generate_many` or `score_many`.

    They are checked here, since a generator would say nothing until a result was wanted.
    """

    def __init__(
        self,
        prepare: Callable[[Any], Callable[[object], Call[Result]]],
        items: Any,
        return_errors: bool,
        concurrency: int = 32,
        progress: bool = False,
        **options: object,
    ) -> None:
        if isinstance(items, str | bytes):
            raise TypeError("expected many inputs but got one string; put it in a list")
        self.items = items
        self.make_call = prepare(options)
        self.return_errors = values.flag("return_errors", return_errors)
        self.concurrency = values.integer("concurrency", concurrency, range(1, 2**31))
        self.progress = values.flag("progress", progress)


Start: TypeAlias = Callable[[Call[Result]], Pending]


class _Window:
    """The calls that have been started and not yet handed over. It never waits."""

    def __init__(self, job: ManyArguments, start: Start, wake: Callable[[], None]) -> None:
        self._job, self._start, self._wake = job, start, wake
        self._line: deque[Pending | HeedfulError] = deque()
        self._running: set[Pending] = set()
        self._end: Exception | None = None

    def has_room(self) -> bool:
        limit = self._job.concurrency
        return not self._end and len(self._running) < limit and len(self._line) < limit * LOOK_AHEAD

    def add(self, item: object) -> None:
        try:
            call = self._job.make_call(item)
        except HeedfulError as error:
            self._line.append(error)
            return
        future = self._start(call)
        self._line.append(future)
        self._running.add(future)
        future.add_done_callback(self._on_done)

    def _on_done(self, future: Pending) -> None:
        self._running.discard(future)
        self._wake()

    def end(self, cause: Exception) -> None:
        """Takes no more. If the input broke, that is raised after the results before it."""
        self._end = cause

    def finished(self) -> bool:
        if self._line or not self._end:
            return False
        if isinstance(self._end, StopIteration | StopAsyncIteration):
            return True
        raise self._end

    def ready(self) -> bool:
        head = self._line[0] if self._line else None
        return head is not None and (isinstance(head, HeedfulError) or head.done())

    def pop(self) -> Result | HeedfulError:
        head = self._line.popleft()
        try:
            if isinstance(head, HeedfulError):
                raise head
            return head.result()
        except HeedfulError as error:
            if self._job.return_errors:
                return error
            raise

    def close(self) -> None:
        for entry in self._line:
            if not isinstance(entry, HeedfulError):
                entry.cancel()


def run(job: ManyArguments, start: Start) -> Generator[Result | HeedfulError, None, None]:
    changed = threading.Event()
    window = _Window(job, start, changed.set)
    items = iter(job.items)
    with closing(window), progress_bar(length_hint(job.items), job.progress) as advance:
        while not window.finished():
            # Reading and yielding alternate, so that neither waits long for the other.
            if window.has_room():
                try:
                    window.add(next(items))
                except Exception as cause:
                    window.end(cause)
            elif not window.ready():
                changed.wait()
                changed.clear()
            if window.ready():
                advance()
                yield window.pop()


async def run_async(
    job: ManyArguments, start: Start
) -> AsyncGenerator[Result | HeedfulError, None]:
    changed = asyncio.Event()
    window = _Window(job, start, changed.set)
    items = aiter(job.items if isinstance(job.items, AsyncIterable) else _as_async(job.items))
    with closing(window), progress_bar(length_hint(job.items), job.progress) as advance:
        while not window.finished():
            if window.has_room():
                try:
                    window.add(await anext(items))
                except Exception as cause:
                    window.end(cause)
            elif not window.ready():
                await changed.wait()
                changed.clear()
            if window.ready():
                advance()
                yield window.pop()


async def _as_async(items: Iterable[object]) -> AsyncGenerator[object, None]:
    for item in items:
        yield item
