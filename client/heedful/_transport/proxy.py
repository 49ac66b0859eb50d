"""HTTP proxies. gRPC sends every call through the environment's, even one to this machine."""

import ipaddress
import os
import re
from contextlib import suppress


def is_loopback(address: str) -> bool:
    """Whether every host in a gRPC address is this machine."""
    return all(
        _is_in(host, ["127.0.0.0/8", "0.0.0.0/32", "::/127"]) or f".{host}".endswith(".localhost")
        for host in _hosts(address)
    )


def proxy_for(address: str) -> str | None:
    """The proxy that gRPC will use, without its password, and the variable that names it."""
    variable, value = _first_set("grpc_proxy", "https_proxy", "http_proxy")
    url = re.fullmatch("http://(?:[^/]*@)?([^/]+)(?:/[^@]*)?", value)
    if not url or is_loopback(address) or address.startswith(("unix:", "vsock:")):
        return None
    exempt = _first_set("no_grpc_proxy", "no_proxy")[1].lower().replace(",", " ").split()
    host = _hosts(address)[0]
    if host.endswith(tuple(exempt)) or _is_in(host, exempt):
        return None
    return f"{url[1]} (${variable})"


def _first_set(*variables: str) -> tuple[str, str]:
    return next(((name, os.environ[name]) for name in variables if name in os.environ), ("", ""))


def _hosts(address: str) -> list[str]:
    entries = re.sub(r"^(dns:(//[^/]*/)?|ipv[46]:/*)", "", address.lower()).split(",")
    # Only a name, an IPv4 address or a bracketed IPv6 one can have a port after it.
    return [re.sub(r"^([^:]*|\[.*\]):\w*$", r"\1", entry).strip("[].") for entry in entries]


def _is_in(host: str, networks: list[str]) -> bool:
    for network in networks:
        with suppress(ValueError):  # One of them is a name.
            if ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False):
                return True
    return False
