"""Addresses, listening on them, and the error for one that cannot be listened on."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from heedful_server.errors import ServerError


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, *, shared: bool = False) -> socket.socket:
    """As with gRPC, "::" takes IPv4 too."""
    family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
    both = host == "::" and socket.has_dualstack_ipv6()
    return socket.create_server((host, port), family=family, reuse_port=shared, dualstack_ipv6=both)


@contextmanager
def listening(flag: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ServerError(
            f"cannot listen on {address(host, port)}: {cause}; check --host and {flag}"
        ) from error
