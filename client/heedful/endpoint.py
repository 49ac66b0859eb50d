"""Where calls go and how: the settings that the blocking and the asyncio client share."""

from typing import Any

from heedful import values
from heedful.calls import Call

DEFAULT_TARGET = "localhost:50051"
# A beam search over a long article, behind a queue of others, takes minutes on a CPU.
DEFAULT_TIMEOUT = 600.0

CHANNEL_OPTIONS = [
    # The server bounds the size of maps, so the client need not.
    ("grpc.max_receive_message_length", -1),
    # Calls fail at once between attempts to connect, and gRPC's own pause grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Endpoint:
    def __init__(self, target: str, timeout: float | None) -> None:
        self.target = values.text("target", target)
        if not target or target.startswith(("http://", "https://")):
            raise values.invalid(f"target must be HOST:PORT, not {target!r}")
        self._timeout = None if timeout is None else values.seconds("timeout", timeout)

    def settings(self, call: Call[Any]) -> dict[str, Any]:
        """The keywords that gRPC takes beside the request."""
        return {"timeout": self._timeout if call.timeout is None else call.timeout}
