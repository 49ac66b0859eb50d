"""HTTP proxies. gRPC sends every call through the environment's, even one to this machine."""

import ipaddress
import os
import re
from contextlib import suppress


def variables_set() -> str:
    """Those that gRPC takes a proxy from. Whether it then uses one is for gRPC to decide."""
    names = "grpc_proxy", "https_proxy", "http_proxy"
    return " or ".join(f"${name}" for name in names if os.environ.get(name))


def is_loopback(address: str) -> bool:
    """Whether every host in a gRPC address is this machine, which no proxy could reach."""
    entries = re.sub(r"^(dns:(//[^/]*/)?|ipv[46]:/*)", "", address.lower()).split(",")
    # Only a name, an IPv4 address or a bracketed IPv6 one can have a port after it.
    hosts = (re.sub(r"^([^:]*|\[.*\]):\w*$", r"\1", entry).strip("[].") for entry in entries)
    return all(map(_is_this_machine, hosts))


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):  # It is a name.
        return (number := ipaddress.ip_address(host)).is_loopback or number.is_unspecified
    return f".{host}".endswith(".localhost")
