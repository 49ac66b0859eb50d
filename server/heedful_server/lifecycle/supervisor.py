"""The main process, from binding the ports to the last reply: listen, load, serve, drain."""

import asyncio
import logging
import signal
from collections.abc import Awaitable
from typing import Any

from prometheus_client import Metric

from heedful_server.config import TICK_SECONDS, Config
from heedful_server.errors import ServerError
from heedful_server.frontend.keys import check_key_file
from heedful_server.lifecycle.children import FrontEnds
from heedful_server.lifecycle.engine_thread import EngineThread
from heedful_server.lifecycle.models import Models
from heedful_server.lifecycle.relay import Relay
from heedful_server.messages import EngineFailed, FromEngine, Ready, StepReport
from heedful_server.monitoring.merging import merge
from heedful_server.monitoring.metrics import Metrics
from heedful_server.monitoring.probes import Liveness, ProbeServer
from heedful_server.sockets import address, listening

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, config: Config) -> None:
        self._config, self._loop = config, asyncio.get_running_loop()
        self._metrics, self._liveness = Metrics(), Liveness(config.stall_seconds)
        self._engine = EngineThread(config, self._metrics, self._from_engine)
        self._front_ends = FrontEnds(config, self._metrics)
        self._front_ends.relay = Relay(config, self._engine.inbox.put, self._front_ends.send)
        self._models = Models(config, self._engine, self._front_ends, self._metrics)
        self._loaded, self._failure = self._loop.create_future(), self._front_ends.failure
        self._signals = asyncio.Queue[int]()
        self._metrics.ready.set_function(self._is_ready)

    async def serve(self) -> None:
        """Returns after SIGTERM or SIGINT, once accepted calls are done. Raises ServerError."""
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._signals.put_nowait, number)
        if self._config.models_file:
            self._loop.add_signal_handler(signal.SIGHUP, self._models.ask_for_reload)
        stopping = asyncio.create_task(self._signals.get())
        starting = asyncio.create_task(self._start())
        try:
            await _first_of(starting, stopping, self._failure)
            if starting.done():
                starting.result()
                following = asyncio.create_task(self._follow_models())
                await _first_of(stopping, self._failure, self._watch())
                following.cancel()
                await self._drain()
        finally:
            starting.cancel()
            self._liveness.failed = self._failure.done()
            await self._front_ends.stop()
        if self._failure.done():
            if self._loaded.done():
                await asyncio.sleep(1)  # so that a probe can see why
            raise ServerError(self._failure.result())

    async def _start(self) -> None:
        config = self._config
        if config.api_key_file:
            check_key_file(config.api_key_file)
        metrics_port = None if config.private_socket else self._start_probes()
        self._engine.start()
        port, http_port = await self._front_ends.listen()
        ports = {"grpc": port, "metrics": metrics_port, "http": http_port}
        named = (f"{name}={address(config.host, at)}" for name, at in ports.items() if at)
        addresses = " ".join(named) or f"grpc=unix:{config.private_socket}"
        log.info("listening: %s", addresses)
        self._engine.may_load.set()
        await self._models.open((await asyncio.shield(self._loaded)).models)
        await self._front_ends.until_all_serve()
        log.info("ready: %s", addresses)

    async def _watch(self) -> None:
        """Never returns. The server is alive only while some front end serves."""
        while True:
            if self._front_ends.are_serving or self._front_ends.stopping:
                self._liveness.beat()
            if self._front_ends.tls:
                self._front_ends.tls.current()
            await asyncio.sleep(TICK_SECONDS)

    async def _follow_models(self) -> None:
        try:
            if self._config.models_file:
                await self._models.follow(self._config.models_file)
        except Exception as error:  # A bug here must not end reloading in silence.
            log.exception("reloading crashed")
            self._receive(EngineFailed(f"reloading crashed: {type(error).__name__}"))

    def _start_probes(self) -> int:
        where = self._config.host, self._config.metrics_port
        with listening("--metrics-port", *where):
            probes = ProbeServer(*where, self._samples, self._liveness.is_alive, self._is_ready)
        return int(probes.server_address[1])

    async def _drain(self) -> None:
        if not self._failure.done():
            log.info("stopping: accepted calls have %g s to finish", self._config.drain_seconds)
            time_up = asyncio.sleep(self._config.drain_seconds)
            await _first_of(self._front_ends.drain(), time_up, self._failure, self._interrupt())
        if self._failure.done():
            log.error("stopping: %s", self._failure.result())

    async def _interrupt(self) -> None:
        """Another Ctrl-C means now. Another SIGTERM does not: supervisors may send several."""
        while await self._signals.get() != signal.SIGINT:
            pass

    def _is_ready(self) -> bool:
        return self._front_ends.are_serving

    def _samples(self) -> list[Metric]:
        """For the probes' threads."""

        async def collect() -> list[Metric]:  # on the event loop, where a reload changes gauges
            return [*self._metrics.registry.collect(), *await self._front_ends.samples()]

        return merge(asyncio.run_coroutine_threadsafe(collect(), self._loop).result())

    def _from_engine(self, message: FromEngine) -> None:
        """For the engine's thread."""
        self._loop.call_soon_threadsafe(self._receive, message)

    def _receive(self, message: FromEngine) -> None:
        if isinstance(message, StepReport):
            self._front_ends.relay.from_engine(message)
            self._front_ends.flush()
        elif isinstance(message, Ready):
            self._loaded.set_result(message)
        elif not self._failure.done():
            self._failure.set_result(message.reason)


async def serve(config: Config) -> None:
    await Supervisor(config).serve()


async def _first_of(*events: Awaitable[Any]) -> None:
    await asyncio.wait(map(asyncio.ensure_future, events), return_when=asyncio.FIRST_COMPLETED)
