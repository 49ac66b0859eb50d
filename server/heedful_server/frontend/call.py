"""One call in progress, and what it holds."""

import asyncio
import secrets
import time
from collections import Counter
from typing import Protocol

from google.protobuf.message import Message

from heedful_server.errors import CallError, SlowReader
from heedful_server.frontend.admission import MapBudget
from heedful_server.frontend.results import Reply
from heedful_server.monitoring.metrics import UNKNOWN_MODEL


class Exchange(Protocol):
    """A transport's side of one call."""

    method: str
    size: int  # of the request, in bytes

    def header(self, name: str) -> str: ...

    def seconds_left(self) -> float | None: ...

    def read(self) -> Message:
        """The request, or else raises InputError."""

    async def write(self, message: Message) -> None:
        """Sends one message of a stream. Raises CancelledError if the client has gone."""

    async def encode(self, reply: Reply) -> bytes:
        """The answer to a call that is not a stream."""


class Call:
    def __init__(self, exchange: Exchange, budget: MapBudget, max_send_seconds: float) -> None:
        self.id, self.arrived = secrets.token_hex(8), time.monotonic()
        self.exchange = exchange
        self.model = UNKNOWN_MODEL
        self.request: Message | None = None
        self.tokens: Counter[str] = Counter()  # for its line in the log
        self.scope = asyncio.timeout(None)  # around all that is done for it
        self.interruption: CallError | None = None
        self._budget, self._reserved = budget, 0
        self._max_send_seconds, self._send_seconds = max_send_seconds, 0.0

    def interrupt(self, error: CallError) -> None:
        """Ends the call with this error, whatever it is waiting for."""
        if not self.interruption:
            self.interruption = error
            self.scope.reschedule(0)

    async def reserve(self, size: int) -> None:
        """Waits for memory for maps. Only once: calls that held some and waited could deadlock."""
        self._reserved = await self._budget.take(size)

    def keep(self, size: int) -> None:
        """Gives back all of the reserved memory but this much."""
        if size < self._reserved:
            self._budget.give_back(self._reserved - size)
            self._reserved = size

    async def send(self, message: Message) -> None:
        """Writes to a stream, and gives up on a reader who has used up its time."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._max_send_seconds - self._send_seconds):
                await self.exchange.write(message)
        except TimeoutError:
            raise SlowReader(self._max_send_seconds) from None
        self._send_seconds += time.monotonic() - began
