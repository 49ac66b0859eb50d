"""One call in progress, and what it holds."""

import asyncio
import random
import re
import time
from typing import Protocol

from google.protobuf.message import Message

from heedful_server.errors import CallError, SlowReader
from heedful_server.frontend.results import Reply
from heedful_server.messages import Origin
from heedful_server.monitoring.metrics import UNKNOWN_MODEL
from heedful_server.monitoring.tracing import Trace

_UNKNOWN_ORIGIN = Origin(front_end=0, call="", caller="")
_REQUEST_ID = re.compile("[!-~]{1,128}")


def request_id(given: str = "") -> str:
    """The caller's own, if it is fit for a header and a line of the log, or else a new one."""
    return given if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"


class Exchange(Protocol):
    """A transport's side of one call."""

    method: str
    request_id: str
    size: int  # of the request, in bytes

    def connection(self) -> str:
        """A name that only the calls of the same connection have."""

    def header(self, name: str) -> str: ...

    def seconds_left(self) -> float | None: ...

    def read(self) -> Message:
        """The request, or else raises InputError."""

    async def write(self, reply: Reply) -> None:
        """Sends one message of a stream. Raises CancelledError if the client has gone."""

    async def encode(self, reply: Reply) -> bytes:
        """The answer to a call that is not a stream."""


class Call:
    def __init__(self, exchange: Exchange, max_send_seconds: float) -> None:
        self.id, self.arrived = exchange.request_id, time.monotonic()
        self.exchange = exchange
        self.model, self.key = UNKNOWN_MODEL, ""  # the names that metrics and the log show
        self.model_key = ""  # of the version that answers all of it
        self.origin = _UNKNOWN_ORIGIN
        self.request: Message | None = None
        self.trace: Trace | None = None
        self.source_tokens = self.generated_tokens = 0
        self.scope = asyncio.timeout(None)  # around all that is done for it
        self.interruption: CallError | None = None
        self.held: set[int] = set()  # requests whose maps count against the budget
        self._max_send_seconds, self._send_seconds = max_send_seconds, 0.0

    def interrupt(self, error: CallError) -> None:
        """Ends the call with this error, whatever it is waiting for."""
        if not self.interruption:
            self.interruption = error
            self.scope.reschedule(0)

    async def send(self, reply: Reply) -> None:
        """Writes to a stream, and gives up on a reader who has used up its time."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._max_send_seconds - self._send_seconds):
                await self.exchange.write(reply)
        except TimeoutError:
            raise SlowReader(self._max_send_seconds) from None
        self._send_seconds += time.monotonic() - began
