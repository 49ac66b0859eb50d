"""A front-end process. It is started with one end of a socket, and exits when that closes."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from typing import Any, NoReturn

from prometheus_client import disable_created_metrics

from heedful_model.errors import LoadError
from heedful_server.errors import ServerError
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.gateway import Gateway
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.lifecycle import link
from heedful_server.messages import Ready, StepReport
from heedful_server.monitoring.logs import start_log
from heedful_server.monitoring.metrics import Metrics
from heedful_server.routes import ROUTES
from heedful_server.rpc.server import RpcServer

HEARTBEAT_SECONDS = 0.5


class FrontEnd:
    def __init__(self) -> None:
        self._orders = asyncio.Queue[Any]()
        self._metrics = Metrics()

    async def run(self, end: socket.socket) -> None:
        self._link = await link.Link.over(end, self._receive)
        beating, serving = asyncio.create_task(self._beat()), asyncio.create_task(self._serve())
        self._link.closed.add_done_callback(lambda _: serving.cancel())
        try:
            await serving
        except (ServerError, LoadError) as error:
            self._link.send(link.StartFailed(str(error)))
        except asyncio.CancelledError:
            pass
        beating.cancel()
        self._link.close()

    async def _serve(self) -> None:
        config, number = await self._orders.get()
        start_log(config.log_format)
        self._engine = EngineClient(number, self._link.send)
        gateway = Gateway(ROUTES, config, self._metrics, number)
        rpc = RpcServer(config, gateway)
        await rpc.start()
        self._link.send(link.Listening(rpc.port))
        try:
            while isinstance(order := await self._orders.get(), Ready):
                gateway.open(Pipeline(order.models, self._engine, config, self._metrics))
                gc.freeze()  # Full collections need not walk the modules and the tokenizers.
                await rpc.announce(serving=True)
                self._link.send(link.Serving())
            gateway.close()
            await rpc.announce(serving=False)
            while not gateway.is_idle:
                await asyncio.sleep(0.02)
        finally:
            gateway.close()
            gateway.stop_calls()
            await asyncio.shield(rpc.stop())

    def _receive(self, messages: list[Any]) -> None:
        for message in messages:
            if isinstance(message, StepReport):
                self._engine.receive(message)
            elif isinstance(message, link.Scrape):
                self._link.send(link.Samples(list(self._metrics.registry.collect())))
            else:
                self._orders.put_nowait(message)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._link.send(link.Heartbeat())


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
