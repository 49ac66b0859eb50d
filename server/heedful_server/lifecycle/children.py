"""Keeps --front-ends processes running, and gives each all that it needs."""

import asyncio
import logging
from dataclasses import replace
from itertools import count

from prometheus_client import Metric

from heedful_model.errors import LoadError
from heedful_server.config import TICK_SECONDS, Config
from heedful_server.lifecycle import link
from heedful_server.lifecycle.child import Child
from heedful_server.lifecycle.relay import Relay
from heedful_server.messages import ModelInfo, Ready, ToFrontEnd
from heedful_server.monitoring.merging import counted, merge
from heedful_server.monitoring.metrics import Metrics
from heedful_server.tls import TlsFiles

log = logging.getLogger(__name__)

_SCRAPE_SECONDS = 0.75  # A front end that takes longer is shown with its last samples.


class FrontEnds:
    """They share the ports. `failure` is set if they cannot start, and the server must exit."""

    relay: Relay

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self.failure = asyncio.get_running_loop().create_future()
        self.tls = TlsFiles(config) if config.tls_cert else None
        self._config, self._restarts = config, metrics.front_end_restarts
        self._children: dict[int, Child] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._numbers = count()
        self._ready: Ready | None = None
        self._has_served = self.stopping = False
        self._retired: list[Metric] = []  # what front ends that have died had counted

    @property
    def are_serving(self) -> bool:
        return not self.stopping and any(x.is_serving for x in list(self._children.values()))

    async def listen(self) -> link.Listening:
        """Returns the ports. The first front end chooses those that are 0."""
        self._keepers.append(asyncio.create_task(self._keep_one()))
        while not (ports := next((x.ports for x in self._children.values()), None)):
            await asyncio.sleep(TICK_SECONDS / 10)
        self._config = replace(self._config, **ports._asdict(), joins_port=True)
        for _ in range(self._config.front_ends - 1):
            self._keepers.append(asyncio.create_task(self._keep_one()))
        return ports

    async def prepare(self, models: list[ModelInfo]) -> None:
        """Raises LoadError unless all are ready to switch to these."""
        asked = [x.ask(link.Prepare(models), link.Prepared) for x in self._children.values()]
        for answer in await asyncio.gather(*asked):
            if answer and answer.failure:
                raise LoadError(answer.failure)

    async def open(self, ready: Ready) -> None:
        """Returns when all offer these models, or have died."""
        self._ready = ready
        await asyncio.gather(*(child.open(ready) for child in self._children.values()))

    async def until_all_serve(self) -> None:
        """If one cannot start, this never returns, and `failure` says why."""
        while sum(x.is_serving for x in self._children.values()) < self._config.front_ends:
            await asyncio.sleep(TICK_SECONDS / 10)
        self._has_served = True

    def models_in_use(self) -> set[str]:
        return {key for child in self._children.values() for key in child.models}

    def send(self, number: int, message: ToFrontEnd) -> None:
        if child := self._children.get(number):
            child.link.send(message)

    def flush(self) -> None:
        for child in self._children.values():
            child.link.flush()

    async def drain(self) -> None:
        """Returns when all have answered their calls and exited."""
        self.stopping = True
        for child in self._children.values():
            child.link.send(link.Drain())
        await asyncio.wait(self._keepers)

    async def stop(self) -> None:
        self.stopping = True
        await asyncio.gather(*(child.stop() for child in list(self._children.values())))

    async def samples(self) -> list[Metric]:
        if asked := [
            x.ask(link.Scrape(), link.Samples) for x in self._children.values() if x.ports
        ]:
            await asyncio.wait(asked, timeout=_SCRAPE_SECONDS)
        return [*self._retired, *(one for x in self._children.values() for one in x.samples)]

    async def _keep_one(self) -> None:
        """Replaces a front end whenever it ends, unless the server has yet to start and cannot."""
        while not self.stopping:
            child = Child(next(self._numbers), self.relay.from_front_end)
            try:
                status = await self._run(child)
            except OSError as error:
                status, child.failure = 1, f"cannot start a front end: {error}"
            if self.stopping:
                return
            cause = child.failure or f"a front end exited with {status}"
            if not self._has_served and status >= 0:  # A negative status is a signal.
                if not self.failure.done():
                    self.failure.set_result(cause)
                return
            log.error("%s; starting another", cause)
            self._restarts.inc()
            await asyncio.sleep(0 if child.is_serving else 1)  # It may well fail again.

    async def _run(self, child: Child) -> int:
        """Returns its exit status."""
        await child.start()
        self._children[child.number] = child
        child.link.send(link.Start(self._config, child.number, self.tls))
        if self._ready:
            child.open(self._ready)
        if self.stopping:
            child.link.close()
        status = await child.watch(self._config.stall_seconds)
        del self._children[child.number]
        self._retired = merge([*self._retired, *counted(child.samples)])
        self.relay.front_end_died(child.number)
        return status
