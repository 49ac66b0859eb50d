"""One front-end process, as the main process sees it."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from prometheus_client import Metric

from heedful_server.config import TICK_SECONDS
from heedful_server.lifecycle import link
from heedful_server.messages import Ready, ToAdmission

log = logging.getLogger(__name__)

T = TypeVar("T")

_START_SECONDS = 10  # that it may be silent for while it starts, beyond --stall-seconds
_EXIT_SECONDS = 3


class Child:
    process: asyncio.subprocess.Process
    link: link.Link

    def __init__(self, number: int, relay: Callable[[Sequence[ToAdmission]], None]) -> None:
        self.number, self._relay = number, relay
        self.ports: link.Listening | None = None
        self.is_serving = False
        self.failure = ""  # why it could not start, if it has said so
        self.samples: list[Metric] = []
        self.models: set[str] = set()  # the keys of those that it may send calls to
        self._answers: dict[type, asyncio.Future[Any]] = {}  # that are awaited, by their type
        self._silent_ticks = 0

    async def start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = sys.executable, "-P", "-m", "heedful_server.lifecycle.front_end"
            self.process = await asyncio.create_subprocess_exec(
                *command, str(theirs.fileno()), pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.link = await link.Link.over(ours, self._receive)
        self.link.closed.add_done_callback(lambda _: self._give_up())

    def open(self, ready: Ready) -> asyncio.Future[Any]:
        self.models.update(info.key for info in ready.models)
        return self.ask(ready, link.Serving)

    def ask(self, question: object, kind: type[T]) -> asyncio.Future[T | None]:
        """Its next message of this type, or None if it dies first.

        It is no coroutine, since the answer could then come before anything waited for it.
        """
        answer = self._answers.setdefault(kind, asyncio.get_running_loop().create_future())
        self.link.send(question)
        if self.link.closed.done():
            self._give_up()
        return asyncio.shield(answer)

    async def watch(self, stall_seconds: float) -> int:
        """Kills it if it freezes, and returns its exit status.

        Ticks are counted, not time, so that a server that was suspended is not taken for frozen.
        """
        while not (await asyncio.wait([self.link.closed], timeout=TICK_SECONDS))[0]:
            self._silent_ticks += 1
            allowed = stall_seconds + (1 if self.is_serving else _START_SECONDS)
            if self._silent_ticks * TICK_SECONDS > allowed:
                log.error("a front end has been stuck for %g s", allowed)
                return await self.stop(patience=0)
        return await self.stop()

    async def stop(self, patience: float = _EXIT_SECONDS) -> int:
        self.link.close()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.process.wait(), patience)
        with suppress(ProcessLookupError):
            self.process.kill()
        return await self.process.wait()

    def _give_up(self) -> None:
        while self._answers:
            self._answers.popitem()[1].set_result(None)

    def _receive(self, messages: list[Any]) -> None:
        self._silent_ticks = 0
        if calls := [message for message in messages if isinstance(message, ToAdmission)]:
            self._relay(calls)
        for message in messages if len(calls) < len(messages) else ():
            match message:
                case link.Samples(families):
                    self.samples = families
                case link.Listening():
                    self.ports = message
                case link.Serving():
                    self.is_serving = True
                case link.StartFailed(reason):
                    self.failure = reason
                case link.Released(key):
                    self.models.discard(key)
            if answer := self._answers.pop(type(message), None):
                answer.set_result(message)
