"""The HTTP port, on the front end's own event loop."""

import asyncio
import logging
import math
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import formatdate
from functools import lru_cache
from tempfile import TemporaryFile
from typing import Any

import uvicorn
from uvicorn.server import ServerState

from heedful_server.config import Config
from heedful_server.frontend.gateway import Gateway
from heedful_server.http.app import App
from heedful_server.http.connection import FIRST_REQUEST_SECONDS, Connection
from heedful_server.sockets import listen, listening
from heedful_server.tls import Pems, TlsFiles

_MAX_HEAD_BYTES = 64 * 1024


class HttpServer:
    """Binds its port at once, or raises ServerError."""

    def __init__(
        self, config: Config, port: int, gateway: Gateway, tls: TlsFiles | None, *, grpc_port: int
    ) -> None:
        logging.getLogger("uvicorn").setLevel(logging.ERROR)  # Its warnings are clients' faults.
        self._state = ServerState()
        self._settings = uvicorn.Config(
            App(config, gateway, grpc_port),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=math.ceil(config.max_send_seconds),
            limit_connection_max_age=config.max_connection_seconds or None,
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
        )
        self._tls = _following(tls) if tls else None
        with listening("--http-port", config.host, port):
            if not config.joins_port:  # Shared, the port could be another server's too.
                listen(config.host, port).close()
            self._socket = listen(config.host, port, shared=config.front_ends > 1)
        self.port: int = self._socket.getsockname()[1]

    async def start(self) -> None:
        self._tick()
        self._server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._settings, self._state, {}),
            sock=self._socket,
            backlog=self._settings.backlog,
            ssl=self._tls,
            ssl_handshake_timeout=FIRST_REQUEST_SECONDS if self._tls else None,
        )

    async def announce(self, *, serving: bool) -> None:
        """While it is not serving, each response closes its connection."""
        self._state.lame_duck = not serving
        if not serving:
            for connection in self._state.connections:
                connection.retire(within=0)

    async def stop(self) -> None:
        self._server.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):  # for replies in transit
                while self._state.tasks or any(
                    x.transport.get_write_buffer_size() for x in self._state.connections
                ):
                    await asyncio.sleep(0.01)

    def _tick(self) -> None:
        self._state.default_headers = [(b"date", formatdate(usegmt=True).encode())]
        asyncio.get_running_loop().call_later(1, self._tick)


@lru_cache(maxsize=1)
def _context(pems: Pems) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _as_file(pems.cert) as cert, _as_file(pems.key) as key:
        context.load_cert_chain(cert, key)
    if pems.client_ca:
        with _as_file(pems.client_ca) as authority:
            context.load_verify_locations(authority)
        context.verify_mode = ssl.CERT_REQUIRED
    # A resumed session would get past a change of the clients' authority.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """The ssl module reads only paths. This one is of a file that no other process can see."""
    with TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def _following(files: TlsFiles) -> ssl.SSLContext:
    def renew(connection: Any, *_: object) -> None:  # in each handshake, with or without a name
        connection.context = _context(files.current())

    first = _context(files.current())
    first.sni_callback = renew
    return first
