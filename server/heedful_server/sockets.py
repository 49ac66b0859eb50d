"""Addresses, and the error for one that cannot be listened on."""

from collections.abc import Iterator
from contextlib import contextmanager

from heedful_server.errors import ServerError


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextmanager
def listening(flag: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ServerError(
            f"cannot listen on {address(host, port)}: {cause}; check --host and {flag}"
        ) from error
