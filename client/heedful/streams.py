"""A generation in progress: pieces as they come, then the result with its maps put together."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from heedful.calls import Call
from heedful.errors import CancelledError, HeedfulError, translated
from heedful.results import Piece, Result
from heedful.v1 import inference_pb2 as pb


class _BaseStream:
    def __init__(self, call: Call[Result], rpc: Any, target: str) -> None:
        self._call = call
        self._rpc = rpc
        self._target = target
        self._message = pb.Result()
        self._chunks: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)
        self._outcome: Result | HeedfulError | None = None  # None until the stream ends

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

    def _take(self, event: pb.StreamGenerateResponse | None) -> Piece | None:
        """Records an event, or with None the end, and returns the piece if it is one."""
        if event is None:
            self._outcome = self._outcome or self._call.read((self._message, self._chunks))
        elif event.HasField("piece"):
            return Piece(event.piece.text, list(event.piece.token_ids))
        elif event.HasField("result"):
            self._message = event.result
        elif event.HasField("chunk"):
            self._chunks[event.chunk.kind, event.chunk.hypothesis] += event.chunk.data
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with translated(self._target):
                yield
        except HeedfulError as error:
            if self._outcome is None:  # Otherwise it is the echo of our own cancel().
                self._outcome = error
                raise


class Stream(_BaseStream):
    """An iterator of pieces. Leaving a `with` block cancels it."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        with self._reading():
            while self._outcome is None:
                if piece := self._take(next(self._rpc, None)):
                    return piece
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
                    if piece := self._take(await anext(aiter(self._rpc), None)):
                        return piece
        except asyncio.CancelledError:
            # grpc.aio reports our own cancel() as if the reading task had been cancelled.
            task = asyncio.current_task()
            if self._outcome is None or (task and task.cancelling()):
                self.cancel()
                raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
