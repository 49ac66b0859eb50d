"""GenerateBatch and ScoreBatch: each item is a request of its own, and they share the messages."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from google.rpc import code_pb2

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_server.config import MIB
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import Parser, generate_parser, score_parser
from heedful_server.review.reviewer import Reviewer

MAX_ITEMS = 1024
_SLICE = 32  # items that are parsed in one turn of the event loop
_LINGER = 0.02  # seconds that an answer waits for others, since a message costs more than an item
_MESSAGE_BYTES = MIB  # A message is closed when it passes this. A larger item goes alone.


async def generate_batch(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateBatchRequest
) -> None:
    batch = _Batch(pipeline, call, served, request, pb.GenerateBatchResponse)
    await batch.answer(request.sources, lambda: generate_parser(served, request))


async def score_batch(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.ScoreBatchRequest
) -> None:
    batch = _Batch(pipeline, call, served, request, pb.ScoreBatchResponse)
    await batch.answer(request.pairs, lambda: score_parser(served, request))


class _Batch:
    def __init__(
        self, pipeline: Pipeline, call: Call, served: ServedModel, request: Any, response: Any
    ) -> None:
        self._reviewer = Reviewer(pipeline, call, served, request)
        self._pipeline, self._call, self._served, self._response = pipeline, call, served, response
        self._ended = deque[Reply]()  # each with one item
        self._running, self._is_due = 0, asyncio.Event()

    async def answer(self, items: Sequence[Any], parser: Callable[[], Parser]) -> None:
        call, tasks = self._call, list[asyncio.Task[None]]()
        if len(items) > MAX_ITEMS:
            raise InputError(
                "BATCH_TOO_LARGE", f"the batch has {len(items)} items, and the limit is {MAX_ITEMS}"
            )
        try:
            with self._served.queue.place(call.origin, call.exchange.size, places=0):
                options_size = call.exchange.size - sum(item.ByteSize() + 2 for item in items)
                parse = await self._pipeline.parse(call, options_size, parser)
                self._running = len(items)
                for index, item in enumerate(items):
                    tasks.append(asyncio.create_task(self._answer_item(index, item, parse)))
                    if len(tasks) % _SLICE == 0:
                        await asyncio.sleep(0)
                unsent = len(items)
                while unsent:
                    await self._is_due.wait()
                    unsent -= await self._send_some()
        finally:
            for task in tasks:
                task.cancel()

    async def _answer_item(self, index: int, item: Any, parse: Parser) -> None:
        pipeline, call, response = self._pipeline, self._call, self._response()
        answer = response.items.add(index=index)
        try:
            with self._served.queue.place(call.origin):
                parsed = await pipeline.parse(call, item.ByteSize(), lambda: parse(item))
                reply = await self._reviewer.run(parsed, answer.result)
            reply.message = response
            pipeline.journal.request_ended(call)
        except Exception as error:
            code, reason, message, number, retry = pipeline.journal.item_failed(call, index, error)
            failure = {"code": code_pb2.Code.Value(code), "reason": reason, "message": message}
            retry_ms = None if retry is None else round(1000 * retry)
            answer.error.CopyFrom(
                pb.ItemError(**failure, request_id=number, retry_after_ms=retry_ms)
            )
            reply = Reply(response)
        self._ended.append(reply)
        self._running -= 1
        if not self._running or reply.maps:
            self._is_due.set()
        elif len(self._ended) == 1:
            asyncio.get_running_loop().call_later(_LINGER, self._is_due.set)

    async def _send_some(self) -> int:
        """Sends one message, and returns how many items it had."""
        if not (ended := self._ended):  # A timer outlived the items that it was set for.
            self._is_due.clear()
            return 0
        reply, count = ended.popleft(), 1
        size = reply.attention_bytes + reply.message.ByteSize()
        while (
            ended
            and (size := size + ended[0].attention_bytes + ended[0].message.ByteSize())
            < _MESSAGE_BYTES
        ):
            other, count = ended.popleft(), count + 1
            reply.message.MergeFrom(other.inline_maps())
            reply.requests += other.requests
        if not ended:
            self._is_due.clear()
        await self._call.send(reply)
        self._pipeline.release(self._call, reply.requests)
        return count
