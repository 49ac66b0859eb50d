"""Hands an HTTP request to the gateway, and its answer back. Each API has a subclass."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from google.protobuf.message import Message

from heedful_server.frontend.gateway import Gateway, Route
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.http.errors import advice, http_status
from heedful_server.http.wire import SMALL_BODY, Uploads, Wire
from heedful_server.http.writing import to_json

T = TypeVar("T")

_PARSING = ThreadPoolExecutor(1, "json")  # Parsed, a body can take thirty times its size.


class HttpExchange(ABC):
    method: str  # the RPC that it counts as
    key_may_be_in_body = False

    def __init__(self, wire: Wire) -> None:
        self.wire, self.request_id, self.size = wire, wire.request_id, 0
        self.request: Message | Exception

    @abstractmethod
    async def parse(self, body: bytes) -> Message:
        """The RPC's request, or else raises InputError."""

    @abstractmethod
    async def encode(self, reply: Reply) -> bytes:
        """A reply, in this API's shape."""

    @abstractmethod
    def error(self, status: Status) -> object:
        """A failure, in this API's shape."""

    def route(self) -> Route | None:
        """What answers it, unless that is its method's own route."""
        return None

    async def write(self, reply: Reply) -> None:
        await self.wire.event(await self.encode(reply))

    async def finish(self) -> None:
        """After a route that returned no reply."""
        await self.wire.end_events()

    def connection(self) -> str:
        return f"http:{self.wire.scope['client']}"

    def header(self, name: str) -> str:
        return self.wire.headers.get(name, "")

    def seconds_left(self) -> float | None:
        return None  # HTTP has no deadlines. A client that gives up closes its connection.

    def read(self) -> Message:
        if isinstance(self.request, Exception):
            raise self.request
        return self.request

    async def serve(self, gateway: Gateway, uploads: Uploads) -> None:
        try:
            await self._load(gateway, uploads)
        except Exception as error:  # `read` raises it, so that it is counted and logged as any.
            self.request = error
            answer = await gateway.serve(self)
        else:
            with self.wire.cancelling_if_left():
                answer = await gateway.serve(self, self.route())
        if isinstance(answer, Status):
            await self.fail(answer)
        elif answer is None:
            await self.finish()
        else:
            await self.wire.respond(200, answer)

    async def fail(self, status: Status, **headers: str) -> None:
        body = to_json(self.error(status))
        if self.wire.is_streaming:
            await self.wire.end_events(body, name="error")
        else:
            await self.wire.respond(http_status(status), body, advice(status) | headers)

    async def _load(self, gateway: Gateway, uploads: Uploads) -> None:
        if gateway.keys and not self.key_may_be_in_body:  # A stranger's body is never parsed.
            gateway.keys.check(self.header("authorization"))
        with self.wire.uploading(uploads):
            self.request = await self.parse(await self.wire.body(uploads))
        self.size = self.request.ByteSize()


async def off_loop(work: Callable[[bytes], T], body: bytes) -> T:
    """A small body is parsed in less time than handing it to a thread would take."""
    if len(body) <= SMALL_BODY // 8:
        return work(body)
    return await asyncio.get_running_loop().run_in_executor(_PARSING, work, body)
