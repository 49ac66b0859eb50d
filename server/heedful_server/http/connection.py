"""A connection that cannot be held for long, or in any number, by a client that does nothing.

uvicorn bounds only the silence after a response. Its h11 protocol is used, not the faster one,
since that has no limit on headers and loses the body of a request that offers HTTP/2, as Java's do.
"""

import asyncio
import math
import resource
import socket
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

FIRST_REQUEST_SECONDS = 10
_MOST = 4096  # or half of the files that the process may open
_TOO_MANY = (
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n"
    b"content-type: text/plain\r\ncontent-length: 21\r\n\r\ntoo many connections\n"
)


class Connection(H11Protocol):
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.app, self._app = self._serve, self.app
        self._allow(min(FIRST_REQUEST_SECONDS, self.timeout_keep_alive))
        if len(self.connections) > min(_MOST, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2):
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def on_response_complete(self) -> None:
        self._allow(self.timeout_keep_alive + 1)  # A second earlier, uvicorn closes it politely.
        super().on_response_complete()

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        cycle = self.cycle
        await self._app(scope, receive, send)
        if not cycle.response_complete:  # To close it would be to wait for its client to read.
            cycle.disconnected = True
            self.transport.abort()

    def _allow(self, seconds: float) -> None:
        """So long for the headers of the next request."""
        if self._timer:
            self._timer.cancel()
        self._waits_since = self.loop.time()
        self._timer = self.loop.call_later(seconds, self._drop_unless_busy)

    def _drop_unless_busy(self) -> None:
        if not self.cycle or self.cycle.response_complete:
            self.transport.abort()

    def _make_room(self) -> None:
        """Drops the connection that has waited longest for its client, or else refuses this."""

        def waits_since(one: Any) -> float:
            waits = one.conn.their_state in (h11.IDLE, h11.SEND_BODY)
            return one._waits_since if waits else math.inf

        oldest = min(self.connections, key=waits_since)
        self.connections.remove(oldest)
        if oldest is self:
            self.transport.write(_TOO_MANY)
            self.transport.close()
        else:
            oldest.transport.abort()
