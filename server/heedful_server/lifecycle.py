"""Wires the parts together, and takes them from binding the ports to the last reply."""

import asyncio
import gc
import logging
import queue
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from heedful_model.errors import LoadError
from heedful_server.config import Config
from heedful_server.errors import ServerError
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.gateway import Gateway
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.messages import EngineFailed, FromEngine, Ready, StepReport, ToEngine
from heedful_server.monitoring.logs import adopt_logger
from heedful_server.monitoring.metrics import Metrics
from heedful_server.monitoring.probes import Liveness, ProbeServer
from heedful_server.routes import ROUTES
from heedful_server.rpc.server import RpcServer
from heedful_server.sockets import address, listening

log = logging.getLogger(__name__)


async def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT, once accepted calls are done. Raises ServerError."""
    loop, signals = asyncio.get_running_loop(), asyncio.Queue[int]()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, number)

    metrics, liveness = Metrics(), Liveness(config.stall_seconds)
    gateway = Gateway(ROUTES, config, metrics)
    rpc = RpcServer(config, gateway)
    with listening("--metrics-port", config.host, config.metrics_port):
        where = config.host, config.metrics_port
        probes = ProbeServer(*where, metrics.registry, liveness.is_alive, lambda: gateway.is_open)
    await rpc.start()
    addresses = f"grpc={rpc.address} metrics={address(config.host, probes.server_address[1])}"
    log.info("listening: %s", addresses)

    inbox, news = queue.SimpleQueue[ToEngine](), asyncio.Queue[Ready | EngineFailed]()
    engine = EngineClient(inbox.put)

    def receive(message: FromEngine) -> None:
        engine.receive(message) if isinstance(message, StepReport) else news.put_nowait(message)

    arguments = config, metrics, inbox, lambda sent: loop.call_soon_threadsafe(receive, sent)
    threading.Thread(target=_run_engine, args=arguments, name="engine", daemon=True).start()
    try:
        loading, stopping = loop.create_task(news.get()), loop.create_task(signals.get())
        await _first_of(loading, stopping)
        if stopping.done():
            return
        if isinstance(loaded := loading.result(), EngineFailed):
            raise ServerError(loaded.reason)
        gateway.open(Pipeline(loaded.models, engine, config, metrics))
        await rpc.announce(serving=True)
        log.info("ready: %s", addresses)
        await _first_of(stopping, failing := loop.create_task(news.get()), liveness.beat())

        gateway.close()
        await rpc.announce(serving=False)
        if not failing.done():
            log.info("stopping: accepted calls have %g s to finish", config.drain_seconds)
            await _first_of(_drained(gateway, config.drain_seconds), failing, _interrupt(signals))
        gateway.stop_calls()
        if failing.done() and isinstance(failure := failing.result(), EngineFailed):
            liveness.failed = True
            log.error("stopping: %s", failure.reason)
            await asyncio.sleep(1)  # so that a probe can see why
            raise ServerError(failure.reason)
    except LoadError as error:
        raise ServerError(str(error)) from error
    finally:
        await rpc.stop()


def _run_engine(
    config: Config,
    metrics: Metrics,
    inbox: queue.SimpleQueue[ToEngine],
    send: Callable[[FromEngine], Any],
) -> None:
    try:
        gc.disable()  # Importing torch takes seconds, and makes a million objects but no garbage.
        from heedful_model.backends.selection import select_backend
        from heedful_server.engine.loading import load_runner
        from heedful_server.engine.loop import Engine

        gc.freeze()  # A full collection would otherwise walk all of them, in the middle of a step.
        gc.enable()
        adopt_logger("huggingface_hub")
        selection = select_backend(config.precision, config.threads, config.isa, config.device)
        selection.configure_torch()
        loaded = [load_runner(which, selection, config, metrics) for which in config.model]
    except Exception as error:
        if not isinstance(error, LoadError):
            log.exception("the engine did not start")
        send(EngineFailed(str(error)))
        return
    gc.freeze()
    gc.set_threshold(20_000)  # A step makes thousands of tuples, and no cycles.
    send(Ready([info for _, info in loaded]))
    Engine([runner for runner, _ in loaded], inbox, send).run(config.stall_seconds)


async def _drained(gateway: Gateway, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not gateway.is_idle and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


async def _interrupt(signals: asyncio.Queue[int]) -> None:
    """Another Ctrl-C means now. Another SIGTERM does not: supervisors may send several."""
    while await signals.get() != signal.SIGINT:
        pass


async def _first_of(*events: Awaitable[Any]) -> None:
    await asyncio.wait(map(asyncio.ensure_future, events), return_when=asyncio.FIRST_COMPLETED)
