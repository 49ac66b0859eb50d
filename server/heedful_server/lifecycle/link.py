"""The socket between the main process and a front end, and what they say besides requests."""

import asyncio
import pickle
import struct
from collections.abc import Callable
from socket import socket
from typing import Any, NamedTuple, Self

from prometheus_client import Metric

from heedful_server.config import Config
from heedful_server.messages import ModelInfo
from heedful_server.tls import TlsFiles

_LENGTH = struct.Struct("<Q")


class Start(NamedTuple):
    config: Config
    number: int  # A front end that replaces another has a new one.
    tls: TlsFiles | None


class Listening(NamedTuple):
    port: int
    http_port: int | None


class Serving(NamedTuple):
    """It offers the models of the last Ready."""


class Prepare(NamedTuple):
    """Asks it to load the tokenizers of the models that the next Ready may name."""

    models: list[ModelInfo]


class Prepared(NamedTuple):
    failure: str = ""


class Released(NamedTuple):
    """It no longer offers this model, and its last call on it has ended."""

    key: str


class StartFailed(NamedTuple):
    reason: str


class Heartbeat(NamedTuple):
    """Its event loop turns."""


class Scrape(NamedTuple):
    """Asks for Samples."""


class Samples(NamedTuple):
    families: list[Metric]


class Drain(NamedTuple):
    """It is to refuse new calls, and exit after the last. Closing the link stops it at once."""


class Link(asyncio.Protocol):
    """Lists of messages, pickled. All that is sent in one turn of the event loop is one list."""

    def __init__(self, receive: Callable[[list[Any]], object]) -> None:
        self._receive, self._loop = receive, asyncio.get_running_loop()
        self._incoming, self._outgoing = bytearray(), list[Any]()
        self.closed = self._loop.create_future()

    @classmethod
    async def over(cls, end: socket, receive: Callable[[list[Any]], object]) -> Self:
        loop = asyncio.get_running_loop()
        return (await loop.create_unix_connection(lambda: cls(receive), sock=end))[1]

    def send(self, message: object) -> None:
        if not self._outgoing:
            self._loop.call_soon(self.flush)
        self._outgoing.append(message)

    def flush(self) -> None:
        messages, self._outgoing = self._outgoing, []
        if messages and not self._transport.is_closing():
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._transport.write(_LENGTH.pack(len(data)) + data)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._incoming += data
        while len(self._incoming) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._incoming)[0]
            if len(self._incoming) < end:
                return
            messages = pickle.loads(memoryview(self._incoming)[_LENGTH.size : end])
            del self._incoming[:end]
            self._receive(messages)
