"""Answers several requests as one call, for the APIs that take a list and answer all or nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from google.protobuf.message import Message

from heedful_model.errors import InputError
from heedful_server.errors import Overloaded
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply

_AT_ONCE = 32


class Several(NamedTuple):
    field: str  # the list's name, for errors
    length: int
    request: Callable[[int], Message]  # by index
    route: Route
    on_reply: Callable[[int, Any], Awaitable[None]]

    async def answer(self, pipeline: Pipeline, call: Call, served: ServedModel) -> None:
        """The first failure cancels the rest. Once one is accepted, overload only delays them."""
        waiting, accepted = iter(range(self.length)), 0

        async def answer_one(index: int) -> Reply | None:
            nonlocal accepted
            request = self.request(index)
            while True:
                accepted += 1
                call.exchange.size = request.ByteSize()  # The route takes it for its request's.
                try:
                    return await self.route(pipeline, call, served, request)
                except InputError as error:
                    place = f", in {self.field}[{index}]" if self.length > 1 else ""
                    raise InputError(error.reason, f"{error}{place}") from None
                except Overloaded as refusal:
                    if not (accepted := accepted - 1):
                        raise
                    await asyncio.sleep(refusal.retry_after or 0)

        async def work() -> None:
            for index in waiting:
                reply = await answer_one(index)
                assert reply
                await self.on_reply(index, reply.message)

        size = call.exchange.size if self.length > 1 else 0  # of the requests that wait here
        try:
            with served.queue.place(call.origin, size, places=0):
                async with asyncio.TaskGroup() as group:
                    for _ in range(min(self.length, _AT_ONCE)):
                        group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
