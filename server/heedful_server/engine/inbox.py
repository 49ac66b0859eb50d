"""The queue of messages to the engine's thread."""

import queue
from collections.abc import Iterator
from typing import Generic, TypeVar

M = TypeVar("M")


class Inbox(Generic[M]):
    def __init__(self) -> None:
        self._queue = queue.SimpleQueue[M]()
        self.has_mail = bytearray(1)  # a byte, so that native code can read it without the GIL

    def put(self, message: M) -> None:
        self._queue.put(message)
        self.has_mail[0] = 1

    def take_all(self) -> Iterator[M]:
        self.has_mail[0] = 0
        return (self._queue.get() for _ in range(self._queue.qsize()))

    def wait(self) -> M:
        return self._queue.get()
