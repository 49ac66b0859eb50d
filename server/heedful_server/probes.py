"""The HTTP port: /metrics, /healthz and /readyz. Its own threads keep it answering under load."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from socketserver import TCPServer, ThreadingMixIn

from prometheus_client import CollectorRegistry, MetricsHandler


class ProbeServer(ThreadingMixIn, TCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        host: str,
        port: int,
        registry: CollectorRegistry,
        is_alive: Callable[[], bool],
        is_ready: Callable[[], bool],
    ) -> None:
        self.address_family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        self.registry, self.is_alive, self.is_ready = registry, is_alive, is_ready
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
