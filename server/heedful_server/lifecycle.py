"""From binding the ports to the last reply: listen, load, serve, drain."""

import asyncio
import concurrent.futures
import gc
import logging
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from heedful_server.config import Config
from heedful_server.errors import ServerError
from heedful_server.gateway import Gateway
from heedful_server.keys import ApiKeys
from heedful_server.listener import Listener
from heedful_server.metrics import Metrics
from heedful_server.watchdog import Watchdog

if TYPE_CHECKING:
    from heedful_server.service import InferenceService

log = logging.getLogger(__name__)
T = TypeVar("T")


async def serve(config: Config) -> None:
    """Returns after SIGTERM or SIGINT, once accepted calls are done. Raises ServerError."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    metrics, watchdog = Metrics(), Watchdog(config.stall_seconds)
    keys = ApiKeys(config.api_key_file) if config.api_key_file else None
    gateway = Gateway(config, metrics, keys)
    listener = Listener(config, gateway, keys, metrics, watchdog.is_alive)
    await listener.start()
    addresses = f"grpc={listener.grpc_address} metrics={listener.metrics_address}"
    log.info("listening: %s", addresses)
    try:
        loading = _in_background(lambda: _load(config, metrics))
        await _first_of(loading, stopping := asyncio.ensure_future(signals.get()))
        if stopping.done():
            return
        gateway.open(service := loading.result())
        await listener.announce(serving=True)
        log.info("ready: %s", addresses)
        await _first_of(stopping, failing := asyncio.ensure_future(watchdog.watch(service.engine)))

        gateway.close()
        await listener.announce(serving=False)
        if not failing.done():
            log.info("stopping: accepted calls have %g s to finish", config.drain_seconds)
            await _first_of(_drained(gateway, config.drain_seconds), failing, _interrupt(signals))
        gateway.stop_calls()
        if watchdog.failure:
            log.error("stopping: %s", watchdog.failure)
            await asyncio.sleep(1)  # so that a probe can see why
            raise ServerError(watchdog.failure)
    finally:
        await listener.stop()


def _load(config: Config, metrics: Metrics) -> "InferenceService":
    gc.disable()  # Importing torch makes a million objects and no garbage.
    from heedful_server.loading import load_service

    gc.freeze()  # A full collection would otherwise walk all of them, in the middle of a step.
    gc.enable()
    service = load_service(config, metrics)
    gc.freeze()
    gc.set_threshold(20_000)  # A step makes thousands of tuples, and no cycles.
    return service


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
