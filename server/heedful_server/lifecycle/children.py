"""The main process's side of the front ends: it starts them, relays for them and replaces them."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

from prometheus_client import Metric

from heedful_model.errors import LoadError
from heedful_server.config import Config
from heedful_server.errors import ServerError
from heedful_server.lifecycle import link
from heedful_server.messages import (
    Forget,
    FrontEndGone,
    ModelInfo,
    Ready,
    StepReport,
    Submit,
    ToEngine,
)
from heedful_server.monitoring.merging import counted, merge

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK = 0.25  # seconds
_SCRAPE_SECONDS = 0.75  # A front end that takes longer is shown with its last samples.
_EXIT_SECONDS = 3


class Child:
    """One front-end process."""

    process: asyncio.subprocess.Process
    link: link.Link

    def __init__(self, number: int, to_engine: Callable[[Sequence[ToEngine]], None]) -> None:
        self.number, self._to_engine = number, to_engine
        self.ports = asyncio.get_running_loop().create_future()
        self.serving, self.scraped = asyncio.Event(), asyncio.Event()
        self.samples: list[Metric] = []
        self.failure = ""
        self.models: set[str] = set()  # the keys of those that it may send requests to
        self._answers: dict[type, asyncio.Future[Any]] = {}  # that are awaited, by their type
        self._silent_ticks = 0

    async def start(self, config: Config) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = sys.executable, "-P", "-m", "heedful_server.lifecycle.front_end"
            self.process = await asyncio.create_subprocess_exec(
                *command, str(theirs.fileno()), pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.link = await link.Link.over(ours, self._receive)
        self.link.send(link.Start(config, self.number))

    def open(self, ready: Ready) -> None:
        self.models.update(info.key for info in ready.models)
        self.link.send(ready)

    async def answer(self, kind: type[T]) -> T | None:
        """Its next message of this type, or None if it dies first."""
        self._answers[kind] = answer = asyncio.get_running_loop().create_future()
        await asyncio.wait([answer, self.link.closed], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else None

    async def watch(self, stall_seconds: float) -> int:
        """Returns its exit status. It counts ticks, so a suspension is not taken for a stall."""
        while not (await asyncio.wait([self.link.closed], timeout=_TICK))[0]:
            self._silent_ticks += self.serving.is_set()
            if self._silent_ticks * _TICK > 1 + stall_seconds:
                log.error("a front end has been stuck for %g s", stall_seconds)
                self.link.close()
                break
        return await self.stop()

    async def stop(self) -> int:
        self.link.close()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.process.wait(), _EXIT_SECONDS)
        with suppress(ProcessLookupError):
            self.process.kill()
        return await self.process.wait()

    def _receive(self, messages: list[Any]) -> None:
        self._silent_ticks, requests = 0, []
        for message in messages:
            if isinstance(message, Submit | Forget):
                requests.append(message)
            elif isinstance(message, link.Samples):
                self.samples = message.families
                self.scraped.set()
            elif isinstance(message, link.Listening):
                self.ports.set_result(message)
            elif isinstance(message, link.Serving):
                self.serving.set()
            elif isinstance(message, link.StartFailed):
                self.failure = message.reason
            elif isinstance(message, link.Released):
                self.models.discard(message.key)
            if self._answers and (answer := self._answers.pop(type(message), None)):
                answer.set_result(message)
        if requests:
            self._to_engine(requests)


class FrontEnds:
    """They share the ports. `failure` is set if one cannot start, and the server must exit."""

    def __init__(self, config: Config, to_engine: Callable[[Sequence[ToEngine]], None]) -> None:
        self.failure = asyncio.get_running_loop().create_future()
        self._config, self._to_engine = config, to_engine
        self._children: dict[int, Child] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._numbers = count()
        self._ready: Ready | None = None
        self._stopping = False
        self._retired: list[Metric] = []  # what front ends that have died had counted

    @property
    def are_serving(self) -> bool:
        return not self._stopping and any(x.serving.is_set() for x in self._children.values())

    async def listen(self) -> link.Listening:
        """Returns the ports. The first front end chooses those that are 0."""
        first = await self._spawn()
        self._keepers.append(asyncio.create_task(self._keep(first)))
        ports: link.Listening = await first.ports
        self._config = replace(self._config, **ports._asdict(), joins_port=True)
        for _ in range(self._config.front_ends - 1):
            self._keepers.append(asyncio.create_task(self._keep(await self._spawn())))
        return ports

    async def prepare(self, models: list[ModelInfo]) -> None:
        """Raises LoadError unless all are ready to switch to these."""
        children = list(self._children.values())
        for child in children:
            child.link.send(link.Prepare(models))
        for answer in await asyncio.gather(*(child.answer(link.Prepared) for child in children)):
            if answer and answer.failure:
                raise LoadError(answer.failure)

    async def open(self, ready: Ready) -> None:
        """Returns when all offer these models, or have died."""
        self._ready, children = ready, list(self._children.values())
        for child in children:
            child.open(ready)
        await asyncio.gather(*(child.answer(link.Serving) for child in children))

    async def until_serving(self) -> None:
        """If one cannot start, this never returns, and `failure` says why."""
        for child in list(self._children.values()):
            await child.serving.wait()

    def models_in_use(self) -> set[str]:
        return {key for child in self._children.values() for key in child.models}

    def deliver(self, report: StepReport) -> None:
        if child := self._children.get(report.front_end):
            child.link.send(report)
            child.link.flush()

    async def drain(self) -> None:
        """Returns when all have answered their calls and exited."""
        self._stopping = True
        for child in self._children.values():
            child.link.send(link.Drain())
        await asyncio.wait(self._keepers)

    async def stop(self) -> None:
        self._stopping = True
        await asyncio.gather(*(child.stop() for child in list(self._children.values())))

    async def samples(self) -> list[Metric]:
        children = [child for child in self._children.values() if child.ports.done()]
        for child in children:
            child.scraped.clear()
            child.link.send(link.Scrape())
        with suppress(TimeoutError):
            async with asyncio.timeout(_SCRAPE_SECONDS):
                for child in children:
                    await child.scraped.wait()
        return [*self._retired, *(one for x in self._children.values() for one in x.samples)]

    async def _spawn(self) -> Child:
        child = Child(next(self._numbers), self._to_engine)
        await child.start(self._config)
        self._children[child.number] = child
        if self._ready:
            child.open(self._ready)
        if self._stopping:
            child.link.close()
        return child

    async def _keep(self, child: Child) -> None:
        """Replaces a front end that dies. One that never came to serve would only fail again."""
        try:
            while True:
                status = await child.watch(self._config.stall_seconds)
                del self._children[child.number]
                self._retired = merge([*self._retired, *counted(child.samples)])
                self._to_engine([FrontEndGone(child.number)])
                if self._stopping:
                    return
                if not child.serving.is_set():
                    raise ServerError(
                        child.failure or f"a front end exited with {status} as it started"
                    )
                log.error("a front end exited with %d; starting another", status)
                child = await self._spawn()
        except (ServerError, OSError) as error:
            if not self.failure.done():
                self.failure.set_result(str(error))
