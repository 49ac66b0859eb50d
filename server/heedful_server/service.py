"""The RPCs of heedful.v1.InferenceService."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import grpc

from heedful.v1 import inference_pb2 as pb
from heedful_model.options import check_ids
from heedful_server.engine import Engine
from heedful_server.errors import Overloaded, Unavailable, UnknownModel
from heedful_server.metrics import UNKNOWN_MODEL, Metrics
from heedful_server.replies import Pieces, Reply, describe, write_result
from heedful_server.requests import Order, read_generate, read_score, read_text
from heedful_server.served import ServedModel
from heedful_server.status import status_of
from heedful_server.ticket import Ticket

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]
Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
T = TypeVar("T")

# Below these sizes, work takes less time than handing it to another thread would.
_SMALL_REQUEST_BYTES = 1024
_SMALL_MAP_BYTES = 1 << 20


@dataclass
class Call:
    served: ServedModel
    id: str
    arrived: float


class InferenceService:
    """Answers UNAVAILABLE until `open` and after `drain`."""

    def __init__(self, metrics: Metrics, max_queue: int) -> None:
        self._metrics, self._max_queue = metrics, max_queue
        self._models: dict[str, ServedModel] = {}
        self._engine: Engine
        self._closed: tuple[str, str] | None = ("LOADING", "the server is still loading its models")
        self._calls = 0
        self._in_flight = 0  # those of them that have a job in the engine

    def open(self, models: Sequence[ServedModel], engine: Engine) -> None:
        self._models = {served.name: served for served in models}
        self._engine, self._closed = engine, None
        for name in self._models:
            self._metrics.expect(name, SERVICE.methods_by_name)

    @property
    def is_open(self) -> bool:
        return self._closed is None

    async def drain(self, seconds: float) -> None:
        """Refuses new calls, and waits up to `seconds` for the accepted ones."""
        self._closed = ("DRAINING", "the server is shutting down")
        deadline = time.monotonic() + seconds
        while self._calls and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def Generate(self, request: pb.GenerateRequest, context: Context) -> pb.GenerateResponse:
        async with self._call("Generate", request.model, context) as call:
            response = pb.GenerateResponse()
            order = await _read(read_generate, call, request)
            await self._answer(call, order, response.result, inline_maps=True)
            return response

    async def Score(self, request: pb.ScoreRequest, context: Context) -> pb.ScoreResponse:
        async with self._call("Score", request.model, context) as call:
            response = pb.ScoreResponse()
            order = await _read(read_score, call, request)
            await self._answer(call, order, response.result, inline_maps=True)
            return response

    async def StreamGenerate(self, request: pb.StreamGenerateRequest, context: Context) -> None:
        async with self._call("StreamGenerate", request.model, context) as call:
            order = await _read(read_generate, call, request)
            pieces, last = Pieces(call.served.model.tokenizer), pb.StreamGenerateResponse()

            async def send(piece: pb.Piece) -> None:
                if piece.token_ids or piece.text:
                    await context.write(pb.StreamGenerateResponse(piece=piece))

            reply = await self._answer(
                call, order, last.result, on_progress=lambda ids: send(pieces.more(ids))
            )
            await send(pieces.rest(last.result.hypotheses[0]))
            await context.write(last)
            for chunk in reply.chunks():
                await context.write(pb.StreamGenerateResponse(chunk=chunk))

    async def StreamScore(self, request: pb.StreamScoreRequest, context: Context) -> None:
        async with self._call("StreamScore", request.model, context) as call:
            first = pb.StreamScoreResponse()
            reply = await self._answer(call, await _read(read_score, call, request), first.result)
            await context.write(first)
            for chunk in reply.chunks():
                await context.write(pb.StreamScoreResponse(chunk=chunk))

    async def GenerateDocument(self, request: Any, context: Context) -> Any:
        from heedful_server.documents import answer_document, read_document

        async with self._call("GenerateDocument", request.model, context) as call:
            document = await asyncio.to_thread(read_document, call.served, request)
            response = pb.GenerateDocumentResponse(request_id=call.id)

            async def run(order: Order, result: pb.Result) -> None:
                await self._answer(call, order, result, inline_maps=True)

            await answer_document(call.served, document, response, run)
            return response

    async def Tokenize(self, request: pb.TokenizeRequest, context: Context) -> pb.TokenizeResponse:
        async with self._call("Tokenize", request.model, context) as call:
            return await _read(_tokenize, call, request)

    async def Detokenize(
        self, request: pb.DetokenizeRequest, context: Context
    ) -> pb.DetokenizeResponse:
        async with self._call("Detokenize", request.model, context) as call:
            return await _read(_detokenize, call, request)

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Context
    ) -> pb.ListModelsResponse:
        async with self._call("ListModels", "", context):
            models = [describe(served, self._max_queue) for served in self._models.values()]
            return pb.ListModelsResponse(models=models)

    @asynccontextmanager
    async def _call(self, method: str, model: str, context: Context) -> AsyncIterator[Call]:
        """Around every RPC: finds its model, turns its errors into statuses, and counts it."""
        arrived, request_id = time.monotonic(), secrets.token_hex(8)
        served = self._models.get(model or next(iter(self._models), ""))
        code = grpc.StatusCode.OK
        self._calls += 1
        try:
            if self._closed:
                raise Unavailable(*self._closed)
            if not served:
                known = ", ".join(self._models)
                raise UnknownModel(
                    "UNKNOWN_MODEL", f"model {model[:80]!a} is not served; try {known}"
                )
            yield Call(served, request_id, arrived)
        except asyncio.CancelledError:
            code = _why_cancelled(context)
            raise
        except Exception as error:
            if context.done():  # a write to a client that has gone
                code = _why_cancelled(context)
                raise asyncio.CancelledError from error
            status = status_of(error, request_id)
            code = status.code
            await context.abort(*status)
        finally:
            self._calls -= 1
            label = served.name if served else UNKNOWN_MODEL
            self._metrics.ended(label, method, code.name, time.monotonic() - arrived)

    async def _answer(
        self,
        call: Call,
        order: Order,
        result: pb.Result,
        *,
        inline_maps: bool = False,
        on_progress: Callable[[Sequence[int]], Awaitable[None]] | None = None,
    ) -> Reply:
        """Runs an order through the engine, and writes its outcome to `result`."""
        served, streams = call.served, on_progress is not None
        with (
            self._place_in_queue(),
            Ticket(self._engine, served, order.task, streams=streams) as ticket,
        ):
            async for ids in ticket.progress():
                if on_progress:
                    await on_progress(ids)
        job, maps = ticket.job, order.task.maps

        def write() -> Reply:
            reply = write_result(result, served, order, job.generation.outcome())
            served.metrics.attention_bytes.inc(reply.attention_bytes)
            if inline_maps:
                reply.inline_maps()
            return reply

        lengths = [len(hypothesis.tokens) for hypothesis in job.generation.search.finished]
        is_large = maps and maps.size(job.source_tokens, lengths) > _SMALL_MAP_BYTES
        reply = await asyncio.to_thread(write) if is_large else write()
        if order.generates:
            served.metrics.generated_tokens.inc(
                sum(len(one.token_ids) for one in result.hypotheses)
            )

        now, timings = time.monotonic(), result.timings
        result.request_id = call.id
        timings.queue_seconds = (job.started_at or now) - call.arrived
        timings.first_token_seconds = (job.first_token_at or now) - call.arrived
        timings.total_seconds = now - call.arrived
        return reply

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        running = sum(len(served.lane.scheduler.running) for served in self._models.values())
        if self._in_flight - running >= self._max_queue:
            raise Overloaded(
                "QUEUE_FULL", f"{self._max_queue} requests are waiting; try again soon"
            )
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1


async def _read(read: Callable[[ServedModel, Any], T], call: Call, request: Any) -> T:
    if request.ByteSize() > _SMALL_REQUEST_BYTES:
        return await asyncio.to_thread(read, call.served, request)
    return read(call.served, request)


def _tokenize(served: ServedModel, request: pb.TokenizeRequest) -> pb.TokenizeResponse:
    limit = served.max_source_tokens if request.input.truncate else None
    ids = read_text(served, request.text, request.input, limit).ids
    return pb.TokenizeResponse(token_ids=ids, tokens=served.model.tokenizer.tokens(ids))


def _detokenize(served: ServedModel, request: pb.DetokenizeRequest) -> pb.DetokenizeResponse:
    if ids := list(request.token_ids):
        check_ids("token_ids", ids, served.limits.vocab_size)
    return pb.DetokenizeResponse(text=served.model.tokenizer.decode(ids))


def _why_cancelled(context: Context) -> grpc.StatusCode:
    # The client's clock started first, so its cancellation can come just before our deadline.
    remaining = context.time_remaining()
    expired = remaining is not None and remaining < 0.02
    return grpc.StatusCode.DEADLINE_EXCEEDED if expired else grpc.StatusCode.CANCELLED
