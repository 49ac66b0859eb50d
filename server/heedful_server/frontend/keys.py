"""API keys, from a file that may change while the server runs."""

import hashlib
import hmac
import logging
import re
from pathlib import Path

from heedful._shared.encoding import encoding_of
from heedful_server.errors import ServerError, Unauthenticated

log = logging.getLogger(__name__)


class ApiKeys:
    """The file is read for every call, which takes microseconds, so a change holds at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = self._read()
        try:
            self._digests = _digests(self._content)
        except ValueError as error:
            raise ServerError(f"cannot use --api-key-file {path}: {error}") from None

    def check(self, authorization: str) -> None:
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("MISSING_KEY", "send an API key as 'authorization: Bearer KEY'")
        self._refresh()
        # Digests have one length, and all are compared, so timing tells nothing about any key.
        digest = _digest(key.strip())
        if not sum(hmac.compare_digest(digest, known) for known in self._digests):
            raise Unauthenticated("WRONG_KEY", "the API key is not one of this server's")

    def _refresh(self) -> None:
        if (content := self._read()) == self._content:
            return
        self._content = content
        try:
            self._digests = _digests(content)
            log.info("read %d API keys from %s", len(self._digests), self._path)
        except ValueError as error:
            self._digests = []  # the change may have been meant to revoke one
            log.error("refusing every API key until %s is mended: %s", self._path, error)

    def _read(self) -> bytes | str:
        """The file's bytes, or why there are none."""
        try:
            return self._path.read_bytes() if self._path.is_file() else "there is no such file"
        except OSError as error:
            return error.strerror or "it cannot be read"


def _digests(content: bytes | str) -> list[bytes]:
    if isinstance(content, str):
        raise ValueError(content)
    digests, text = [], content.decode(encoding_of(content), errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if (key := line.strip()) and not key.startswith("#"):
            if not re.fullmatch("[!-~]+", key):
                raise ValueError(f"line {number} is not a key: use ASCII, with no spaces")
            digests.append(_digest(key))
    if not digests:
        raise ValueError("it holds no key")
    return digests


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
