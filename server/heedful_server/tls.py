"""The TLS files, which are renewed while the server runs."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from heedful._shared.pem import holds_certificates, is_key_pair
from heedful_server.config import Config
from heedful_server.errors import ServerError

log = logging.getLogger(__name__)

T = TypeVar("T")


class TlsFiles(Generic[T]):
    """`build` makes a transport's credentials of them. Raises ServerError if they are unfit."""

    def __init__(self, config: Config, build: Callable[[Config], T]) -> None:
        self._config, self._build = config, build
        self._in_use: list[bytes] = []
        self._complaint = ""
        try:
            self._refresh()
        except (ValueError, OSError) as error:
            raise ServerError(str(error)) from None

    def current(self) -> T:
        """Ask before each handshake."""
        try:
            if self._refresh():
                log.info("read the renewed TLS files")
            self._complaint = ""
        except (ValueError, OSError) as error:  # perhaps only one has been replaced so far
            if str(error) != self._complaint:
                log.warning("keeping the TLS files that were read before: %s", error)
            self._complaint = str(error)
        return self._credentials

    def _refresh(self) -> bool:
        cert, key, ca = self._config.tls_cert, self._config.tls_key, self._config.tls_client_ca
        assert cert
        assert key
        paths = {"--tls-cert": cert, "--tls-key": key, "--tls-client-ca": ca}
        contents = [_read(flag, path) for flag, path in paths.items() if path]
        if contents == self._in_use:
            return False
        if not is_key_pair(cert, key):
            raise ValueError(
                f"--tls-cert {cert} and --tls-key {key} must be a PEM certificate"
                " and its own unencrypted key"
            )
        if ca and not holds_certificates(ca):
            raise ValueError(f"--tls-client-ca {ca} must hold PEM certificates")
        self._credentials, self._in_use = self._build(self._config), contents
        return True


def _read(flag: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {flag} {path}: {error.strerror}") from None
