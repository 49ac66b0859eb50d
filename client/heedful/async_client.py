"""The asyncio client. Its calls are those of `Client`, which documents them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from functools import cached_property
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import grpc

from heedful import calls, window
from heedful.calls import Call
from heedful.endpoint import CHANNEL_OPTIONS, DEFAULT_TARGET, DEFAULT_TIMEOUT, Endpoint
from heedful.errors import HeedfulError, translated
from heedful.options import (
    CallOptions,
    GenerateManyOptions,
    GenerateOptions,
    Ids,
    ModelOptions,
    Pair,
    ScoreManyOptions,
    ScoreOptions,
    TextOrIds,
    TokenizeOptions,
)
from heedful.results import Document, Model, Result
from heedful.streams import AsyncStream
from heedful.v1.inference_pb2_grpc import InferenceServiceStub

T = TypeVar("T")


class AsyncClient:
    """`Client` for asyncio. It belongs to the event loop that makes its first call."""

    def __init__(
        self, target: str = DEFAULT_TARGET, *, timeout: float | None = DEFAULT_TIMEOUT
    ) -> None:
        self._endpoint = Endpoint(target, timeout)

    # A channel is tied to the loop that it is made in, and there may be none yet in __init__.
    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(self._endpoint.target, CHANNEL_OPTIONS)

    @cached_property
    def _stub(self) -> Any:
        return InferenceServiceStub(self._channel)

    async def generate(self, source: TextOrIds, **options: Unpack[GenerateOptions]) -> Result:
        return await self._send(calls.generate(options)(source))

    async def score(
        self, source: TextOrIds, target: TextOrIds, **options: Unpack[ScoreOptions]
    ) -> Result:
        return await self._send(calls.score(options)((source, target)))

    def stream(self, source: TextOrIds, **options: Unpack[GenerateOptions]) -> AsyncStream:
        call = calls.stream(source, options)
        return AsyncStream(call, self._start(call), self._endpoint.target)

    async def generate_document(self, text: str, **options: Unpack[GenerateOptions]) -> Document:
        return await self._send(calls.document(text, options))

    @overload
    def generate_many(
        self,
        sources: Iterable[TextOrIds] | AsyncIterable[TextOrIds],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[GenerateManyOptions],
    ) -> AsyncGenerator[Result, None]: ...
    @overload
    def generate_many(
        self,
        sources: Iterable[TextOrIds] | AsyncIterable[TextOrIds],
        *,
        return_errors: bool,
        **options: Unpack[GenerateManyOptions],
    ) -> AsyncGenerator[Result | HeedfulError, None]: ...
    def generate_many(self, sources: Any, *, return_errors: bool = False, **options: Any) -> Any:
        return self._many(window.Job(calls.generate, sources, return_errors, **options))

    @overload
    def score_many(
        self,
        pairs: Iterable[Pair] | AsyncIterable[Pair],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[ScoreManyOptions],
    ) -> AsyncGenerator[Result, None]: ...
    @overload
    def score_many(
        self,
        pairs: Iterable[Pair] | AsyncIterable[Pair],
        *,
        return_errors: bool,
        **options: Unpack[ScoreManyOptions],
    ) -> AsyncGenerator[Result | HeedfulError, None]: ...
    def score_many(self, pairs: Any, *, return_errors: bool = False, **options: Any) -> Any:
        return self._many(window.Job(calls.score, pairs, return_errors, **options))

    async def tokenize(self, text: str, **options: Unpack[TokenizeOptions]) -> list[int]:
        return await self._send(calls.tokenize(text, options))

    async def detokenize(self, ids: Ids, **options: Unpack[ModelOptions]) -> str:
        return await self._send(calls.detokenize(ids, options))

    async def models(self, **options: Unpack[CallOptions]) -> list[Model]:
        return await self._send(calls.models(options))

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start(self, call: Call[Any]) -> Any:
        return getattr(self._stub, call.method)(call.request, **self._endpoint.settings(call))

    async def _send(self, call: Call[T]) -> T:
        with translated(self._endpoint.target):
            return call.read(await self._start(call))

    def _many(self, job: window.Job) -> AsyncGenerator[Result | HeedfulError, None]:
        # Started inside the task, so that a task cancelled before it runs leaves no call behind.
        async def reply(call: Call[Result]) -> Any:
            return await self._start(call)

        return window.run_async(
            job, lambda call: asyncio.create_task(reply(call)), self._endpoint.target
        )
