"""The TLS files, which are renewed while the server runs."""

import logging
from pathlib import Path
from typing import NamedTuple

from heedful._shared.pem import holds_certificates, is_key_pair
from heedful_server.config import Config
from heedful_server.errors import ServerError

log = logging.getLogger(__name__)


class Pems(NamedTuple):
    cert: bytes
    key: bytes
    client_ca: bytes  # may be empty


class TlsFiles:
    """Keeps the last contents that fitted together. A new front end gets the main process's."""

    def __init__(self, config: Config) -> None:
        """Raises ServerError if the files are unfit."""
        self._config, self._complaint = config, ""
        self._pems = Pems(b"", b"", b"")
        try:
            self._refresh()
        except ValueError as error:
            raise ServerError(str(error)) from None

    def current(self) -> Pems:
        """Looks at the files again. Ask before each handshake."""
        try:
            if self._refresh():
                log.info("read the renewed TLS files")
            self._complaint = ""
        except ValueError as error:  # perhaps only one has been replaced so far
            if str(error) != self._complaint:
                log.warning("keeping the TLS files that were read before: %s", error)
            self._complaint = str(error)
        return self._pems

    def _refresh(self) -> bool:
        cert, key, ca = self._config.tls_cert, self._config.tls_key, self._config.tls_client_ca
        assert cert
        assert key
        paths = {"--tls-cert": cert, "--tls-key": key, "--tls-client-ca": ca}
        if (pems := Pems(*map(_read, paths, paths.values()))) == self._pems:
            return False
        if not is_key_pair(cert, key):
            raise ValueError(
                f"--tls-cert {cert} and --tls-key {key} must be a PEM certificate"
                " and its own unencrypted key"
            )
        if ca and not holds_certificates(ca):
            raise ValueError(f"--tls-client-ca {ca} must hold PEM certificates")
        if pems != Pems(*map(_read, paths, paths.values())):
            raise ValueError("they changed while they were being checked")
        self._pems = pems
        return True


def _read(flag: str, path: Path | None) -> bytes:
    try:
        return path.read_bytes() if path else b""
    except OSError as error:
        raise ValueError(f"cannot read {flag} {path}: {error.strerror}") from None
