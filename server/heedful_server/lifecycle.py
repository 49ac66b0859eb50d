"""From binding the ports to the last reply: listen, load, serve, drain."""

import asyncio
import concurrent.futures
import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from heedful.v1.inference_pb2_grpc import add_InferenceServiceServicer_to_server
from heedful_model.backends.selection import select_backend
from heedful_model.errors import LoadError
from heedful_server.config import MAX_REQUEST_BYTES, Config
from heedful_server.engine import Engine
from heedful_server.errors import ServerError
from heedful_server.metrics import Metrics
from heedful_server.probes import ProbeServer
from heedful_server.served import ServedModel, serve_model
from heedful_server.service import SERVICE, InferenceService

log = logging.getLogger(__name__)
T = TypeVar("T")

_GRPC_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
)


async def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT, once accepted calls are done. Raises ServerError."""
    loop = asyncio.get_running_loop()
    stopping, crashed = asyncio.Event(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)

    metrics = Metrics()
    service = InferenceService(metrics, config.max_queue)
    checks = health.aio.HealthServicer()
    await _announce(checks, serving=False)
    server = grpc.aio.server(options=_GRPC_OPTIONS)
    # The stubs' types know only streams that yield, and ours write to their context.
    add_InferenceServiceServicer_to_server(service, server)  # type: ignore[arg-type]
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME), server
    )

    with _listening("--port", config.host, config.port):
        # gRPC does not say why it cannot bind, so try first with a socket that does.
        family = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_STREAM)[0][0]
        socket.create_server((config.host, config.port), family=family).close()
        port = server.add_insecure_port(_address(config.host, config.port))
    with _listening("--metrics-port", config.host, config.metrics_port):
        probes = ProbeServer(
            config.host, config.metrics_port, metrics.registry, lambda: service.is_open
        )
    await server.start()

    def on_crash() -> None:
        crashed.set()
        loop.call_soon_threadsafe(stopping.set)

    engine = None
    try:
        loading = _in_background(lambda: _load(config, metrics))
        stopped = asyncio.ensure_future(stopping.wait())
        await asyncio.wait((loading, stopped), return_when=asyncio.FIRST_COMPLETED)
        if not stopping.is_set():
            models = loading.result()
            engine = Engine([served.lane for served in models], on_crash)
            service.open(models, engine)
            await _announce(checks, serving=True)
            log.info(
                "ready: grpc=%s metrics=%s",
                _address(config.host, port),
                _address(config.host, probes.server_address[1]),
            )
            await stopped
            log.info("stopping: accepted calls have %g s to finish", config.drain_seconds)
    finally:
        await checks.enter_graceful_shutdown()
        await service.drain(config.drain_seconds)
        if engine:
            await asyncio.to_thread(engine.stop)
        await server.stop(grace=1)  # for replies in transit; a health Watch would use up any grace
    if crashed.is_set():
        raise ServerError("the engine crashed")


def _load(config: Config, metrics: Metrics) -> list[ServedModel]:
    try:
        selection = select_backend(config.precision, config.threads, config.isa)
        if selection.fallback and config.require_fast_backend:
            raise ServerError(f"--require-fast-backend is set, but {selection.fallback}")
        if selection.fallback:
            log.warning("serving on torch in float32, which is slower: %s", selection.fallback)
        models = [serve_model(which, selection, config, metrics) for which in config.model]
    except (LoadError, RuntimeError) as error:  # the latter if threads cannot be started
        raise ServerError(str(error)) from error
    for served in models:
        backend = served.model.backend
        how = ", ".join(filter(None, (backend.name, backend.precision, backend.isa)))
        log.info("loaded %s (%s) on %d threads", served.name, how, config.threads)

    gc.freeze()  # a full collection would otherwise walk all of torch, in the middle of a step
    sys.setswitchinterval(0.0005)  # how long the engine may wait for the GIL after a kernel
    return models


def _in_background(work: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike asyncio.to_thread, this does not make a stopping server wait for a download."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="load", daemon=True).start()
    return asyncio.wrap_future(future)


async def _announce(checks: health.aio.HealthServicer, *, serving: bool) -> None:
    statuses = health_pb2.HealthCheckResponse
    for name in (health.OVERALL_HEALTH, SERVICE.full_name):
        await checks.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)


@contextmanager
def _listening(flag: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ServerError(
            f"cannot listen on {_address(host, port)}: {cause}; check --host and {flag}"
        ) from error


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
