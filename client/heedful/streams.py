"""A generation in progress: pieces as they come, then the result with its maps put together.

A stream that breaks is run again from its start, and what the caller already has is skipped.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from heedful._transport.retries import Attempts
from heedful._wire.status import own_cancellation
from heedful.errors import CancelledError, HeedfulError, UnavailableError
from heedful.results import Piece, Result
from heedful.v1 import inference_pb2 as pb

Part = TypeVar("Part", str, list[int])


class _BaseStream:
    def __init__(self, attempts: Attempts[Result]) -> None:
        self._attempts = attempts
        self._outcome: Result | HeedfulError | None = None  # None until the stream ends
        self._text = ""  # all that the caller has been given
        self._ids: list[int] = []
        self._begin()

    @property
    def result(self) -> Result:
        """What `generate` would have returned. It is there once iteration has ended."""
        if self._outcome is None:
            raise RuntimeError("the stream has no result yet; iterate to its end first")
        if isinstance(self._outcome, HeedfulError):
            raise self._outcome
        return self._outcome

    def cancel(self) -> None:
        """Stops the work on the server and ends iteration. Does nothing to an ended stream."""
        if self._outcome is None:
            self._outcome = CancelledError("the stream was cancelled")
            self._rpc.cancel()

    def _begin(self) -> None:
        if self._outcome is not None:
            return
        self._message = pb.Result()
        self._chunks: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)
        self._text_to_skip, self._ids_to_skip = self._text, list(self._ids)
        self._rpc = self._attempts.start()
        if self._outcome is not None:  # Another thread has just cancelled the previous attempt.
            self._rpc.cancel()

    def _take(self, event: pb.StreamGenerateResponse | None) -> Piece | None:
        """Records an event, or with None the end, and returns the piece if it is a new one."""
        if event is None:
            if self._text_to_skip or self._ids_to_skip:
                raise _diverged()
            self._outcome = self._outcome or self._attempts.read((self._message, self._chunks))
        elif event.HasField("piece"):
            self._attempts.answered()
            text, self._text_to_skip = _skip(event.piece.text, self._text_to_skip)
            ids, self._ids_to_skip = _skip(list(event.piece.token_ids), self._ids_to_skip)
            self._text += text
            self._ids += ids
            return Piece(text, ids) if text or ids else None
        elif event.HasField("result"):
            self._message = event.result
        elif event.HasField("chunk"):
            self._chunks[event.chunk.kind, event.chunk.hypothesis] += event.chunk.data
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except HeedfulError as error:
            self._rpc.cancel()
            if self._outcome is None:  # Otherwise our own cancel() caused it.
                self._outcome = error
                raise


def _skip(part: Part, given: Part) -> tuple[Part, Part]:
    """What is new in `part`, and the rest of `given`, which the replay must still repeat."""
    if part[: len(given)] != given[: len(part)]:
        raise _diverged()
    return part[len(given) :], given[len(part) :]


def _diverged() -> UnavailableError:
    return UnavailableError(
        "the stream broke, and a second attempt gave a different output", reason="STREAM_BROKEN"
    )


class Stream(_BaseStream):
    """An iterator of pieces. Leaving a `with` block cancels it."""

    def __init__(self, attempts: Attempts[Result]) -> None:
        self._cancelled = threading.Event()
        super().__init__(attempts)

    def cancel(self) -> None:
        super().cancel()
        self._cancelled.set()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        with self._reading():
            while self._outcome is None:
                try:
                    if piece := self._take(next(self._rpc, None)):
                        return piece
                except Exception as failure:
                    self._cancelled.wait(self._attempts.pause_after(failure))
                    self._begin()
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class AsyncStream(_BaseStream):
    """An asynchronous iterator of pieces. Leaving an `async with` block cancels it."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        try:
            with self._reading():
                while self._outcome is None:
                    try:
                        with own_cancellation():
                            event = await anext(aiter(self._rpc), None)
                        if piece := self._take(event):
                            return piece
                    except Exception as failure:
                        await asyncio.sleep(self._attempts.pause_after(failure))
                        self._begin()
        except asyncio.CancelledError:
            self.cancel()
            raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
