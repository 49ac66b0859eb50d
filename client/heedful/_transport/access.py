"""API keys and TLS. No error here repeats a value that might be a secret."""

import os
import re
from pathlib import Path

import grpc

from heedful._shared import pem
from heedful._wire import values


def key_metadata(api_key: object) -> list[tuple[str, str]]:
    if api_key is None:
        return []
    if not isinstance(api_key, str):
        raise values.wrong_type("api_key", "a str", api_key)
    key = api_key.strip()  # A key that was read from a file ends in a line break.
    if not re.fullmatch("[ -~]+", key):
        raise values.invalid("api_key must be one line of printable ASCII, and not empty")
    return [("authorization", f"Bearer {key}")]


def tls_credentials(ca: object, cert: object, key: object) -> grpc.ChannelCredentials:
    if (cert is None) != (key is None):
        raise values.invalid("tls_cert and tls_key go together; give both or neither")
    roots = chain = secret = None
    if ca is not None:
        ca, roots = _read("tls_ca", ca)
        if not pem.holds_certificates(ca):
            raise values.invalid("tls_ca must hold certificates in PEM form")
    if cert is not None:
        (cert, chain), (key, secret) = _read("tls_cert", cert), _read("tls_key", key)
        if not pem.is_key_pair(cert, key):
            raise values.invalid(
                "tls_cert and tls_key must be a certificate and its unencrypted PEM key"
            )
    return grpc.ssl_channel_credentials(roots, secret, chain)


def _read(name: str, value: object) -> tuple[Path, bytes]:
    if not isinstance(value, str | os.PathLike):
        raise values.wrong_type(name, "a file's path", value)
    path = Path(value)
    try:
        return path, path.read_bytes()
    except OSError as error:
        raise values.invalid(f"{name} must be the path of a PEM file: {error.strerror}") from None
