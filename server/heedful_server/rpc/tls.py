"""TLS credentials that follow their files, since those are renewed while the server runs."""

import logging
from pathlib import Path
from typing import Any

import grpc

from heedful._shared.pem import holds_certificates, is_key_pair
from heedful_server.errors import ServerError

log = logging.getLogger(__name__)


def tls_credentials(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    files = _Files(cert, key, client_ca)
    try:
        first = files.if_changed()
    except ValueError as error:
        raise ServerError(str(error)) from None
    assert first
    renewed: Any = files.renewed  # gRPC's stubs do not know that it may return None
    return grpc.dynamic_ssl_server_credentials(first, renewed, client_ca is not None)


class _Files:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self._in_use: tuple[bytes, bytes, bytes | None] | None = None
        self._complaint = ""

    def renewed(self) -> grpc.ServerCertificateConfiguration | None:
        """gRPC asks before each handshake. None keeps what it has."""
        try:
            configuration = self.if_changed()
        except ValueError as error:  # perhaps only one of the files has been replaced so far
            if str(error) != self._complaint:
                log.warning("keeping the TLS files that were read before: %s", error)
            self._complaint = str(error)
            return None
        if configuration:
            self._complaint = ""
            log.info("read the renewed TLS files")
        return configuration

    def if_changed(self) -> grpc.ServerCertificateConfiguration | None:
        cert, key = _read("--tls-cert", self._cert), _read("--tls-key", self._key)
        authority = _read("--tls-client-ca", self._client_ca) if self._client_ca else None
        if (cert, key, authority) == self._in_use:
            return None
        self._check()
        self._in_use = cert, key, authority
        return grpc.ssl_server_certificate_configuration([(key, cert)], authority)

    def _check(self) -> None:
        if not is_key_pair(self._cert, self._key):
            raise ValueError(
                f"--tls-cert {self._cert} and --tls-key {self._key} must be a PEM certificate"
                " and its own unencrypted key"
            )
        if self._client_ca and not holds_certificates(self._client_ca):
            raise ValueError(f"--tls-client-ca {self._client_ca} must hold PEM certificates")


def _read(flag: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {flag} {path}: {error.strerror}") from None
