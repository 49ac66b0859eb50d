"""`generate_many` and its like: one window and its batches, run on threads or on tasks."""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import ExitStack, closing
from contextvars import copy_context
from operator import length_hint
from typing import Any

from heedful._display.terminal import progress_bar
from heedful._transport.batch import Answer, Batch, Dispatcher
from heedful._transport.endpoint import Endpoint
from heedful._transport.window import Window
from heedful._wire import values
from heedful._wire.calls import Operation
from heedful._wire.status import own_cancellation
from heedful.errors import HeedfulError


class Many:
    """One call's arguments. They are checked here, since a generator starts only when read."""

    def __init__(
        self,
        endpoint: Endpoint,
        prepare: Callable[[Any], Operation[Any]],
        inputs: Any,
        return_errors: bool,
        /,
        concurrency: int = 32,
        progress: bool = False,
        **options: object,
    ) -> None:
        if isinstance(inputs, str | bytes):
            raise TypeError("expected many inputs but got one string; put it in a list")
        self._endpoint, self._operation, self._inputs = endpoint, prepare(options), inputs
        self._return_errors = values.flag("return_errors", return_errors)
        self._concurrency = values.integer("concurrency", concurrency, range(1, 2**31))
        self._progress = values.flag("progress", progress)

    def run(self) -> Generator[Answer | HeedfulError, None, None]:
        def spawn(batch: Batch) -> None:
            args = _send, batch, dispatcher.closed
            threading.Thread(target=context.copy().run, args=args, daemon=True).start()

        context = copy_context()  # As a task does, so that tracing finds the caller's span.
        changed, inputs = threading.Event(), iter(self._inputs)
        dispatcher = Dispatcher(self._endpoint, self._operation, spawn, changed.set)
        window = Window(dispatcher, self._concurrency, self._return_errors, _later)
        bar = progress_bar(length_hint(self._inputs), self._progress)
        with ExitStack() as stack, bar as advance:
            # If the iterator is still open at exit, this runs first, while threads can still
            # release gRPC's locks. Closing it after Python has frozen them would hang.
            stack.callback(weakref.finalize(window, dispatcher.close))
            while not window.finished():
                for _ in window.turn():
                    try:
                        window.add(next(inputs))
                    except Exception as cause:
                        window.end(cause)
                if window.is_stalled():
                    changed.wait()
                    changed.clear()
                for outcome in window.ready():
                    advance()
                    yield outcome

    async def run_async(self) -> AsyncGenerator[Answer | HeedfulError, None]:
        def spawn(batch: Batch) -> None:
            tasks.add(task := asyncio.create_task(_send_async(batch)))
            task.add_done_callback(tasks.discard)

        tasks: set[asyncio.Task[None]] = set()
        changed, later = asyncio.Event(), asyncio.get_running_loop().call_later
        is_async = isinstance(self._inputs, AsyncIterable)
        inputs = aiter(self._inputs if is_async else _as_async(self._inputs))
        dispatcher = Dispatcher(self._endpoint, self._operation, spawn, changed.set)
        window = Window(dispatcher, self._concurrency, self._return_errors, later)
        bar = progress_bar(length_hint(self._inputs), self._progress)
        try:
            with closing(dispatcher), bar as advance:
                while not window.finished():
                    for _ in window.turn():
                        try:
                            window.add(await anext(inputs))
                        except Exception as cause:
                            window.end(cause)
                    if window.is_stalled():
                        await changed.wait()
                        changed.clear()
                    for outcome in window.ready():
                        advance()
                        yield outcome
        finally:
            for task in tasks:
                task.cancel()


def _send(batch: Batch, closed: threading.Event) -> None:
    while batch.unanswered and not closed.wait(batch.pause):
        try:
            for reply in batch.start():
                batch.take(reply)
            batch.ended()
        except Exception as failure:
            batch.failed(failure)


async def _send_async(batch: Batch) -> None:
    while batch.unanswered:
        await asyncio.sleep(batch.pause)
        try:
            with own_cancellation():
                async for reply in batch.start():
                    batch.take(reply)
            batch.ended()
        except Exception as failure:
            batch.failed(failure)


def _later(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.start()
    return timer


async def _as_async(inputs: Iterable[object]) -> AsyncGenerator[object, None]:
    for value in inputs:
        yield value
