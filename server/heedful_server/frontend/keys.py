"""API keys, from a file that may change while the server runs."""

import hashlib
import hmac
import logging
import re
from pathlib import Path
from typing import NamedTuple

from heedful._shared.encoding import encoding_of
from heedful_server.errors import ServerError, Unauthenticated
from heedful_server.messages import Priority

log = logging.getLogger(__name__)

UNNAMED = "(unnamed)"
_SETTINGS = {  # what each may be, as a pattern and in words
    "name": (r"[\w.@-]{1,64}", "up to 64 letters, digits and _.@-"),
    "priority": ("low|normal|high", "low, normal or high"),
    "limit": ("[1-9][0-9]{0,8}", "a number of requests, 1 or more"),
}


class Key(NamedTuple):
    digest: bytes
    name: str = UNNAMED  # for metrics and the log
    priority: Priority = Priority.HIGH  # the highest that its calls get
    limit: int | None = None

    @property
    def caller(self) -> str:
        """Keys of one name are one caller, as the old and the new are while a key is rotated."""
        return self.digest.hex() if self.name == UNNAMED else self.name


class ApiKeys:
    """The file is read for every call, which takes microseconds, so a change holds at once.

    While it is unfit, every key is refused, since the change may have been meant to revoke one.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._keys = path, list[Key]()
        self._content: bytes | str | None = None
        self._refresh()

    @property
    def names(self) -> set[str]:
        return {key.name for key in self._keys}

    def check(self, authorization: str) -> Key:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("MISSING_KEY", "send an API key as 'authorization: Bearer KEY'")
        self._refresh()
        # Digests have one length, and all are compared, so timing tells nothing about any key.
        digest = _digest(secret.strip())
        if not (found := [key for key in self._keys if hmac.compare_digest(digest, key.digest)]):
            raise Unauthenticated("WRONG_KEY", "the API key is not one of this server's")
        return found[0]

    def _refresh(self) -> None:
        if (content := _read(self._path)) == self._content:
            return
        self._content = content
        try:
            self._keys = _parse(content)
            log.info("read %d API keys from %s", len(self._keys), self._path)
        except ValueError as error:
            self._keys = []
            log.error("refusing every API key until %s is mended: %s", self._path, error)


def check_key_file(path: Path) -> None:
    """Raises ServerError if the file is unfit, which stops a server that is only starting."""
    try:
        _parse(_read(path))
    except ValueError as error:
        raise ServerError(f"cannot use --api-key-file {path}: {error}") from None


def _read(path: Path) -> bytes | str:
    """The file's bytes, or why there are none."""
    try:
        return path.read_bytes() if path.is_file() else "there is no such file"
    except OSError as error:
        return error.strerror or "it cannot be read"


def _parse(content: bytes | str) -> list[Key]:
    """No error quotes the file, since any word of it may be a key."""
    if isinstance(content, str):
        raise ValueError(content)
    keys: dict[bytes, Key] = {}
    text = content.decode(encoding_of(content), errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            key = _key(number, *words)
            if keys.setdefault(key.digest, key) != key:
                raise ValueError(f"line {number} repeats a key, with other settings")
    if not keys:
        raise ValueError("it holds no key")
    return list(keys.values())


def _key(number: int, secret: str, *words: str) -> Key:
    given = dict(word.partition("=")[::2] for word in words)
    if (
        not re.fullmatch("[!-~]+", secret)
        or given.keys() - _SETTINGS.keys()
        or len(given) < len(words)
    ):
        raise ValueError(
            f"line {number} is not a key: use ASCII with no spaces,"
            " and after it only name=, priority= and limit=, once each"
        )
    for setting, value in given.items():
        pattern, allowed = _SETTINGS[setting]
        if not re.fullmatch(pattern, value):
            raise ValueError(f"in line {number}, {setting} must be {allowed}")
    priority = Priority[given.get("priority", "high").upper()]
    return Key(
        _digest(secret), given.get("name", UNNAMED), priority, int(given.get("limit", 0)) or None
    )


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
