"""The metrics port: /metrics, /healthz and /readyz. Its own threads answer under load."""

import socket
import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from socketserver import TCPServer, ThreadingMixIn

from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.registry import Collector

from heedful_server.config import TICK_SECONDS


class Liveness:
    """Whether the server is alive: its engine has not failed, and its beats have not stopped."""

    def __init__(self, stall_seconds: float) -> None:
        self.failed, self._stall_seconds = False, stall_seconds
        self._last_beat: float | None = None

    def is_alive(self) -> bool:
        silence = time.monotonic() - self._last_beat if self._last_beat else 0
        return not self.failed and silence < TICK_SECONDS + self._stall_seconds

    def beat(self) -> None:
        self._last_beat = time.monotonic()


class _Collector(Collector):
    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


class ProbeServer(ThreadingMixIn, TCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        host: str,
        port: int,
        collect: Callable[[], Iterable[Metric]],
        is_alive: Callable[[], bool],
        is_ready: Callable[[], bool],
    ) -> None:
        self.address_family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        self.is_alive, self.is_ready, self.registry = (
            is_alive,
            is_ready,
            CollectorRegistry(support_collectors_without_names=True),
        )
        self.registry.register(_Collector(collect))
        super().__init__((host, port), _Handler)
        threading.Thread(target=self.serve_forever, name="probes", daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A scraper that hangs up deserves no traceback."""


class _Handler(MetricsHandler):
    server: ProbeServer
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self.registry = self.server.registry
                super().do_GET()
            case "/healthz" | "/readyz" if not self.server.is_alive():
                self._say(HTTPStatus.SERVICE_UNAVAILABLE)
            case "/readyz" if not self.server.is_ready():
                self._say(HTTPStatus.SERVICE_UNAVAILABLE)
            case "/healthz" | "/readyz":
                self._say(HTTPStatus.OK)
            case _:
                self._say(HTTPStatus.NOT_FOUND)

    def _say(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{status.phrase}\n".encode())
