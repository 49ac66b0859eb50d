"""A blocking client's call that runs, and is retried, with no thread waiting on it."""

import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from heedful._transport.retries import Attempts

T = TypeVar("T")


class BackgroundCall(Future[T]):
    def __init__(self, attempts: Attempts[T]) -> None:
        super().__init__()
        self._attempts = attempts
        self._rpc: Any = None
        self._start()

    def cancel(self) -> bool:
        cancelled = super().cancel()
        if rpc := self._rpc:
            rpc.cancel()
        return cancelled

    def _start(self) -> None:
        if self.cancelled():
            return
        try:
            self._rpc = rpc = self._attempts.start(future=True)
        except Exception as failure:
            self._after(failure)
            return
        if self.cancelled():  # while it was being started
            rpc.cancel()
        rpc.add_done_callback(self._finish)

    def _finish(self, rpc: Any) -> None:
        self._rpc = None  # It holds the reply's bytes.
        try:
            self.set_result(self._attempts.read(rpc.result()))
        except Exception as failure:
            self._after(failure)

    def _after(self, failure: Exception) -> None:
        try:
            timer = threading.Timer(self._attempts.pause_after(failure), self._start)
            timer.daemon = True
            timer.start()
        except Exception as error:
            with suppress(InvalidStateError):  # It was cancelled.
                self.set_exception(error)
