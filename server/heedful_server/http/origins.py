"""Which web pages may call the server: its own, and those of --allow-origin."""

import fnmatch
import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import Scope

from heedful_server.http.errors import HttpRefusal
from heedful_server.http.wire import Wire


def pattern_of(origins: Sequence[str]) -> str:
    return "|".join(map(fnmatch.translate, origins)) or "(?!)"


def is_listed(scope: Scope, allowed: str) -> bool:
    origin = Headers(scope=scope).get("origin")
    return origin is not None and bool(re.fullmatch(allowed, origin))


def check_origin(wire: Wire, allowed: str) -> None:
    """CORS alone would only hide the answer, and a page could still make the server work."""
    origin = wire.headers.get("origin")
    if origin is not None and not (_is_own(origin, wire) or is_listed(wire.scope, allowed)):
        message = f"the origin {origin[:100]!a} is not allowed; list it in --allow-origin"
        raise HttpRefusal("ORIGIN_NOT_ALLOWED", message)


def _is_own(origin: str, wire: Wire) -> bool:
    host = wire.headers.get("host", "").lower()
    if origin not in (f"http://{host}", f"https://{host}"):
        return False
    # Any site can point its name at 127.0.0.1. Without TLS, only the name shows that it has.
    name = re.sub(r":\d+$", "", host).strip("[]")
    is_trusted = wire.scope["scheme"] == "https" or f".{name}".endswith(".localhost")
    with suppress(ValueError):
        is_trusted |= bool(ip_address(name))
    local = ip_address(wire.scope["server"][0].removeprefix("::ffff:"))
    return is_trusted or not local.is_loopback
