"""API keys and TLS. No error here repeats a value that might be a secret."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from heedful._wire import values


def key_metadata(api_key: object) -> list[tuple[str, str]]:
    if api_key is None:
        return []
    if not isinstance(api_key, str):
        raise values.wrong_type("api_key", "a str", api_key)
    key = api_key.strip()  # One read from a file ends in a line break.
    if not re.fullmatch("[ -~]+", key):
        raise values.invalid("api_key must be one line of printable ASCII, and not empty")
    return [("authorization", f"Bearer {key}")]


def tls_credentials(ca: object, cert: object, key: object) -> grpc.ChannelCredentials:
    """Checks the files first, since gRPC would report a bad one as an unreachable server."""
    if (cert is None) != (key is None):
        raise values.invalid("tls_cert and tls_key go together; give both or neither")
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    roots = chain = secret = None
    if ca is not None:
        ca, roots = _read("tls_ca", ca)
        with _explained("tls_ca must hold certificates in PEM form"):
            checker.load_verify_locations(ca)
    if cert is not None:
        (cert, chain), (key, secret) = _read("tls_cert", cert), _read("tls_key", key)
        with _explained("tls_cert and tls_key must be a certificate and its unencrypted PEM key"):
            checker.load_cert_chain(cert, key, password="")
    return grpc.ssl_channel_credentials(roots, secret, chain)


def _read(name: str, value: object) -> tuple[Path, bytes]:
    if not isinstance(value, str | os.PathLike):
        raise values.wrong_type(name, "a file's path", value)
    path = Path(value)
    try:
        return path, path.read_bytes()
    except OSError as error:
        raise values.invalid(f"{name} must be the path of a PEM file: {error.strerror}") from None


@contextmanager
def _explained(message: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise values.invalid(message) from None
