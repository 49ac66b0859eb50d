"""Checks TLS files. Given a bad one, gRPC only says that it cannot connect or cannot bind."""

import ssl
from contextlib import suppress
from pathlib import Path


def holds_certificates(path: Path) -> bool:
    with suppress(OSError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        return True
    return False


def is_key_pair(cert: Path, key: Path) -> bool:
    """Whether the files are a certificate and its own unencrypted key."""
    with suppress(OSError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, password="")
        return True
    return False
