"""The RPCs of heedful.v1.InferenceService. Each unary one returns its reply's bytes."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from google.protobuf.message import Message

from heedful.v1 import inference_pb2 as pb
from heedful_server.bulk import serialize_with
from heedful_server.call import Call
from heedful_server.config import MIB
from heedful_server.documents import answer_document, read_document
from heedful_server.engine import Engine
from heedful_server.errors import UnknownModel
from heedful_server.replies import Pieces, Reply, describe, write_result
from heedful_server.requests import Order, read_generate, read_score
from heedful_server.served import ServedModel
from heedful_server.ticket import Ticket
from heedful_server.tokens import detokenize, tokenize
from heedful_server.workers import Workers

T = TypeVar("T")

# A smaller request is read in less time than handing it to a thread would take.
_SMALL_REQUEST_BYTES = 1024
# A larger one may take seconds, and waits for a thread that ordinary ones never need.
_LARGE_REQUEST_BYTES = 64 * 1024


class InferenceService:
    def __init__(self, models: Sequence[ServedModel], engine: Engine) -> None:
        self.models = {served.name: served for served in models}
        self.engine, self._default = engine, models[0]
        self._quick, self._slow = Workers("quick", 3), Workers("slow", 1)
        self._splitting = Workers("documents", 1)

    def find(self, name: str) -> ServedModel:
        if name and name not in self.models:
            known = ", ".join(self.models)
            raise UnknownModel("UNKNOWN_MODEL", f"model {name[:80]!a} is not served; try {known}")
        return self.models[name] if name else self._default

    async def Generate(self, call: Call, served: ServedModel, request: pb.GenerateRequest) -> bytes:
        response = pb.GenerateResponse()
        reply = await self._answer(call, served, read_generate, request, response.result)
        return await self._with_maps(response, reply)

    async def Score(self, call: Call, served: ServedModel, request: pb.ScoreRequest) -> bytes:
        response = pb.ScoreResponse()
        reply = await self._answer(call, served, read_score, request, response.result)
        return await self._with_maps(response, reply)

    async def StreamGenerate(
        self, call: Call, served: ServedModel, request: pb.StreamGenerateRequest
    ) -> None:
        pieces, last = Pieces(served.model.tokenizer), pb.StreamGenerateResponse()

        async def send(piece: pb.Piece) -> None:
            if piece.token_ids or piece.text:
                await call.send(pb.StreamGenerateResponse(piece=piece))

        reply = await self._answer(
            call, served, read_generate, request, last.result, lambda ids: send(pieces.more(ids))
        )
        call.keep(reply.attention_bytes)
        await send(pieces.rest(last.result.hypotheses[0]))
        await call.send(last)
        for chunk in reply.chunks():
            await call.send(pb.StreamGenerateResponse(chunk=chunk))

    async def StreamScore(
        self, call: Call, served: ServedModel, request: pb.StreamScoreRequest
    ) -> None:
        first = pb.StreamScoreResponse()
        reply = await self._answer(call, served, read_score, request, first.result)
        call.keep(reply.attention_bytes)
        await call.send(first)
        for chunk in reply.chunks():
            await call.send(pb.StreamScoreResponse(chunk=chunk))

    async def GenerateDocument(
        self, call: Call, served: ServedModel, request: pb.GenerateDocumentRequest
    ) -> bytes:
        response = pb.GenerateDocumentResponse(request_id=call.id)

        async def run(order: Order, result: pb.Result) -> None:
            async with turn():
                (await self._run(call, served, order, result, time.monotonic())).inline_maps()

        with _place(call, served):
            document = await read_document(served, request, self._splitting)
            await _reserve(call, served, document.map_memory)
            with served.queue.share(document.places) as turn:
                await answer_document(served, document, response, run)
        return await self._quick.run(response.SerializeToString)

    async def Tokenize(self, call: Call, served: ServedModel, request: pb.TokenizeRequest) -> bytes:
        with served.queue.place(call.size):
            return (await self._read(call, tokenize, served, request)).SerializeToString()

    async def Detokenize(
        self, call: Call, served: ServedModel, request: pb.DetokenizeRequest
    ) -> bytes:
        with served.queue.place(call.size):
            return (await self._read(call, detokenize, served, request)).SerializeToString()

    async def ListModels(self, *_: object) -> bytes:
        return pb.ListModelsResponse(models=map(describe, self.models.values())).SerializeToString()

    async def _answer(
        self,
        call: Call,
        served: ServedModel,
        read: Callable[[ServedModel, Any], Order],
        request: Message,
        result: pb.Result,
        on_progress: Callable[[Sequence[int]], Awaitable[None]] | None = None,
    ) -> Reply:
        with _place(call, served):
            order = await self._read(call, read, served, request)
            await _reserve(call, served, order.map_memory)
            return await self._run(call, served, order, result, call.arrived, on_progress)

    async def _read(
        self, call: Call, read: Callable[[ServedModel, Any], T], served: ServedModel, request: Any
    ) -> T:
        if call.size <= _SMALL_REQUEST_BYTES:
            return read(served, request)
        workers = self._quick if call.size <= _LARGE_REQUEST_BYTES else self._slow
        return await workers.run(lambda: read(served, request))

    async def _run(
        self,
        call: Call,
        served: ServedModel,
        order: Order,
        result: pb.Result,
        arrived: float,
        on_progress: Callable[[Sequence[int]], Awaitable[None]] | None = None,
    ) -> Reply:
        """Takes an order through the engine, and writes its outcome to `result`."""
        with Ticket(self.engine, served, order.task, arrived, streams=bool(on_progress)) as ticket:
            async for ids in ticket.progress():
                if on_progress:
                    await on_progress(ids)
        served.queue.answered()
        job = ticket.job

        def write() -> Reply:
            return write_result(result, served, order, job.generation.outcome())

        lengths = [len(hypothesis.tokens) for hypothesis in job.generation.search.finished]
        reply = await self._quick.run(write) if order.is_heavy(lengths) else write()

        generated = sum(len(one.token_ids) for one in result.hypotheses) if order.generates else 0
        served.metrics.generated_tokens.inc(generated)
        served.metrics.attention_bytes.inc(reply.attention_bytes)
        call.tokens.update(source_tokens=job.source_tokens, generated_tokens=generated)

        now, timings = time.monotonic(), result.timings
        result.request_id = call.id
        timings.queue_seconds = (job.started_at or now) - call.arrived
        timings.first_token_seconds = (job.first_token_at or now) - call.arrived
        timings.total_seconds = now - call.arrived
        return reply

    async def _with_maps(self, response: Message, reply: Reply) -> bytes:
        if reply.attention_bytes > MIB:
            data = {id(one.message): one.data.data for one in reply.maps}
            return await self._quick.run(lambda: serialize_with(response, data))
        reply.inline_maps()
        return response.SerializeToString()


async def _reserve(call: Call, served: ServedModel, map_memory: int) -> None:
    if map_memory:
        with served.queue.aside():
            await call.reserve(map_memory)


def _place(call: Call, served: ServedModel) -> AbstractContextManager[None]:
    return served.queue.place(call.size, call.context.time_remaining())
