"""A front-end process. It is started with one end of a socket, and exits when that closes."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from typing import Any, NoReturn, Protocol

from prometheus_client import disable_created_metrics

from heedful_model.errors import LoadError
from heedful_server.config import TICK_SECONDS, Config
from heedful_server.errors import ServerError, missing_extra
from heedful_server.frontend.catalog import Catalog
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.gateway import Gateway
from heedful_server.lifecycle import link
from heedful_server.memory import give_back_memory
from heedful_server.messages import ModelInfo, ToFrontEnd
from heedful_server.monitoring.logs import start_log
from heedful_server.monitoring.metrics import Metrics
from heedful_server.monitoring.tracing import Tracing, start_tracing
from heedful_server.routes import ROUTES
from heedful_server.rpc.server import RpcServer
from heedful_server.tls import TlsFiles


class Transport(Protocol):
    port: int

    async def start(self) -> None: ...
    async def announce(self, *, serving: bool) -> None: ...
    async def stop(self) -> None: ...


class FrontEnd:
    def __init__(self) -> None:
        self._orders = asyncio.Queue[Any]()
        self._metrics = Metrics()
        self._tracing: Tracing | None = None

    async def run(self, end: socket.socket) -> None:
        self._link = await link.Link.over(end, self._receive)
        beating, serving = asyncio.create_task(self._beat()), asyncio.create_task(self._serve())
        self._link.closed.add_done_callback(lambda _: serving.cancel())
        try:
            await serving
        except (ServerError, LoadError) as error:
            self._link.send(link.StartFailed(str(error)))
        except ModuleNotFoundError as error:
            self._link.send(link.StartFailed(missing_extra(error)))
        except asyncio.CancelledError:
            pass
        beating.cancel()
        self._link.close()
        if self._tracing:
            await asyncio.to_thread(self._tracing.flush)

    async def _serve(self) -> None:
        config, number, tls = await self._orders.get()
        start_log(config.log_format, each_call=not config.private_socket)
        self._engine = EngineClient(number, self._link.send)
        self._tracing = start_tracing()
        gateway = Gateway(ROUTES, config, self._engine, self._metrics, self._tracing)
        transports = _transports(config, gateway, tls)
        for transport in transports:
            await transport.start()
        port, *others = (transport.port for transport in transports)
        self._link.send(link.Listening(port, others[0] if others else None))
        try:
            await self._follow_orders(gateway, transports)
            gateway.close()
            await asyncio.gather(*(x.announce(serving=False) for x in transports))
            while gateway.calls:
                await asyncio.sleep(0.02)
        finally:
            gateway.close()
            gateway.stop_calls()
            await asyncio.shield(asyncio.gather(*(x.stop() for x in transports)))

    async def _follow_orders(self, gateway: Gateway, transports: list[Transport]) -> None:
        """Until the order to drain."""
        catalog = gateway.catalog
        releasing = asyncio.create_task(self._release(gateway))
        gc.freeze()  # Full collections need not walk the modules.
        while not isinstance(order := await self._orders.get(), link.Drain):
            if isinstance(order, link.Prepare):
                self._link.send(link.Prepared(await _failure_to_prepare(catalog, order.models)))
            else:
                catalog.switch(order.models)
                gateway.open()
                await asyncio.gather(*(x.announce(serving=True) for x in transports))
                self._link.send(link.Serving())
        releasing.cancel()

    async def _release(self, gateway: Gateway) -> None:
        """Lets go of each model that is no longer offered, when its last call has ended."""
        retired = gateway.catalog.retired
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for key in retired - {call.served.info.key for call in gateway.calls}:
                retired.remove(key)
                called = (call.served.info.name for call in gateway.calls)
                self._metrics.keep_only({*gateway.catalog.models, *called})
                self._link.send(link.Released(key))
                give_back_memory()

    def _receive(self, messages: list[Any]) -> None:
        for message in messages:
            if isinstance(message, ToFrontEnd):
                self._engine.receive(message)
            elif isinstance(message, link.Scrape):
                self._link.send(link.Samples(list(self._metrics.registry.collect())))
            else:
                self._orders.put_nowait(message)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._link.send(link.Heartbeat())


async def _failure_to_prepare(catalog: Catalog, models: list[ModelInfo]) -> str:
    try:
        await asyncio.to_thread(catalog.prepare, models)
    except Exception as error:  # Whatever a checkpoint's files do, the old models must go on.
        return str(error) if isinstance(error, LoadError) else f"{type(error).__name__}: {error}"
    return ""


def _transports(config: Config, gateway: Gateway, tls: TlsFiles | None) -> list[Transport]:
    rpc = RpcServer(config, gateway, tls)
    if config.http_port is None:
        return [rpc]
    from heedful_server.http.server import HttpServer  # Its libraries take time and memory.

    return [rpc, HttpServer(config, config.http_port, gateway, tls, grpc_port=rpc.port)]


def main() -> NoReturn:
    # A terminal or a supervisor may signal the whole group. The main process says when to stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    gc.set_threshold(20_000)  # A call makes hundreds of objects, and few cycles.
    sys.setswitchinterval(0.001)  # A thread that splits a document holds up the event loop less.
    asyncio.new_event_loop().run_until_complete(
        FrontEnd().run(socket.socket(fileno=int(sys.argv[1])))
    )
    logging.shutdown()
    os._exit(0)  # A worker thread may still be tokenizing.


if __name__ == "__main__":
    main()
