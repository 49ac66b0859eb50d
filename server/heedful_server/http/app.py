"""The ASGI application: from a path to the API that answers it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from heedful.viewer import playground
from heedful_server.config import MIB, Config
from heedful_server.frontend.gateway import Gateway
from heedful_server.frontend.journal import refused
from heedful_server.http import api, libretranslate, openai, openapi
from heedful_server.http.errors import HttpRefusal
from heedful_server.http.exchange import HttpExchange
from heedful_server.http.origins import check_origin, is_listed, pattern_of
from heedful_server.http.wire import Uploads, Wire
from heedful_server.wire.serialization import to_json


class _Endpoint(NamedTuple):
    verbs: tuple[str, ...]
    exchange: type[HttpExchange]


class _Page(NamedTuple):
    """It needs no key, and says nothing of the models."""

    body: Callable[[], bytes]
    headers: dict[str, str]


_READ, _POST = ("GET", "HEAD"), ("POST",)
# The page holds the rest of its policy. Only a header can keep other sites from framing it.
_HTML = {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": "frame-ancestors 'none'",
}
_ENDPOINTS = {
    path: _Endpoint(_POST if rpc.input_type.fields else _POST + _READ, api.Rpc)
    for path, rpc in api.RPCS.items()
} | {
    "/v1/completions": _Endpoint(_POST, openai.Completions),
    "/v1/embeddings": _Endpoint(_POST, openai.Embeddings),
    "/v1/models": _Endpoint(_READ, openai.Models),
    "/translate": _Endpoint(_POST, libretranslate.Translate),
    "/detect": _Endpoint(_POST, libretranslate.Detect),
    "/languages": _Endpoint(_POST + _READ, libretranslate.Languages),
}


class App:
    def __init__(self, config: Config, gateway: Gateway, grpc_port: int) -> None:
        self._gateway, self._seconds = gateway, config.max_send_seconds
        self._uploads = Uploads(config.max_queue_mib * MIB // config.front_ends)
        self._origins = pattern_of(config.allow_origin)
        self._answer_listed: ASGIApp = CORSMiddleware(
            self._answer,
            allow_origin_regex=self._origins,
            allow_methods=_READ + _POST,
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["x-request-id", "retry-after", "retry-after-ms"],
        )
        schema = cache(lambda: to_json(openapi.description(needs_key=bool(gateway.keys))))
        self._pages = dict.fromkeys(["/openapi.json", "/api/openapi.json"], _Page(schema, {}))
        # The playground's "Copy as Python" reads the port from this header.
        headers = _HTML | {"x-grpc-port": str(grpc_port)}
        self._pages["/"] = _Page(cache(lambda: playground().encode()), headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/") or "/"
        answer = self._answer_listed if is_listed(scope, self._origins) else self._answer
        with suppress(asyncio.CancelledError):  # The client has gone.
            await answer(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        wire, path = Wire(scope, receive, send, self._seconds), scope["path"]
        verbs, make = _ENDPOINTS.get(path) or _Endpoint(_READ * (path in self._pages), _shape(path))
        exchange = make(wire, self._gateway)
        try:
            check_origin(wire, self._origins)
            if not verbs:
                paths = ", ".join(["/", "/openapi.json", *_ENDPOINTS])
                raise HttpRefusal("UNKNOWN_PATH", f"nothing is at {path[:80]!a}; try {paths}")
            if scope["method"] not in verbs:
                raise HttpRefusal("WRONG_METHOD", f"{path} takes only {', '.join(verbs)}")
        except HttpRefusal as refusal:
            allow = {"allow": ", ".join(verbs)} if refusal.reason == "WRONG_METHOD" else {}
            status = refused(self._gateway.metrics, refusal, wire.request_id)
            return await exchange.fail(status, **allow)
        if page := self._pages.get(path):
            return await wire.respond(200, page.body(), page.headers)
        return await exchange.serve(self._uploads)


def _shape(path: str) -> type[HttpExchange]:
    """For a path that is no endpoint: the API whose errors its caller expects."""
    if path.startswith("/v1/"):
        return openai.Models
    return api.Rpc if path.startswith("/api") or path == "/" else libretranslate.Languages
