"""The one thread that computes. It takes messages between steps, and reports after each."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from heedful_model.errors import DeviceLost
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.runner import ModelRunner
from heedful_server.messages import EngineFailed, Forget, FromEngine, FrontEndGone, Submit, ToEngine

log = logging.getLogger(__name__)

_TICK = 0.25  # seconds between two looks of the watchdog


class Runners(NamedTuple):
    """All that the engine is to have from now on. Those that are left out must have no requests."""

    runners: Sequence[ModelRunner]


class Engine:
    def __init__(
        self,
        runners: Sequence[ModelRunner],
        maps: MapBudget,
        inbox: queue.SimpleQueue[Sequence[ToEngine | Runners]],
        send: Callable[[FromEngine], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._runners = {runner.key: runner for runner in runners}
        self._maps, self._inbox, self._send, self._clock = maps, inbox, send, clock
        self._seconds = dict.fromkeys(runners, 0.0)  # how much of the device each model has had
        self._step_began: float | None = None  # None between steps

    def run(self, stall_seconds: float) -> None:
        """Returns only if it has failed."""
        threading.Thread(target=self._watch, args=[stall_seconds], daemon=True).start()
        try:
            while True:
                self.turn()
        except BaseException as error:
            log.exception("the engine crashed")
            cause = error if isinstance(error, DeviceLost) else type(error).__name__
            self._send(EngineFailed(f"the engine crashed: {cause}"))

    def turn(self) -> None:
        """Takes the messages that have come, and steps the model that has had the least time."""
        busy = [runner for runner in self._seconds if runner.busy]
        if deliveries := self._inbox.qsize() or not busy:
            for _ in range(deliveries):
                for message in self._inbox.get():
                    self._receive(message)
            busy = self._level(busy)
            self._report()  # Refusals should not wait for a step.
        if busy:
            runner = min(busy, key=self._seconds.__getitem__)
            self._step_began = began = self._clock()
            runner.step()
            self._step_began = None
            self._seconds[runner] += self._clock() - began
            self._report()

    def _receive(self, message: ToEngine | Runners) -> None:
        if isinstance(message, Submit):
            self._runners[message.model].add(message)
        elif isinstance(message, Forget):
            self._maps.release(message.id)
            for runner in self._runners.values():
                runner.cancel(message.id)
        elif isinstance(message, FrontEndGone):
            self._maps.release_all(message.front_end)
            for runner in self._runners.values():
                for request in list(runner.requests.values()):
                    if request.origin.front_end == message.front_end:
                        runner.cancel(request.id)
        else:
            self._report()
            self._runners = {runner.key: runner for runner in message.runners}
            self._seconds = {runner: self._seconds.get(runner, 0) for runner in message.runners}

    def _level(self, were_busy: Sequence[ModelRunner]) -> list[ModelRunner]:
        """A model that was idle starts level with the busy ones, unless it is ahead of them."""
        least = min((self._seconds[x] for x in were_busy if x in self._seconds), default=None)
        for runner, seconds in self._seconds.items():
            self._seconds[runner] = 0 if least is None else max(seconds, least)
        return [runner for runner in self._seconds if runner.busy]

    def _report(self) -> None:
        for runner in self._seconds:
            for report in runner.reporter.take():
                self._send(report)

    def _watch(self, stall_seconds: float) -> None:
        # Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
        step, ticks = None, 0
        while ticks * _TICK < stall_seconds:
            time.sleep(_TICK)
            previous, step = step, self._step_began
            ticks = ticks + 1 if step and step == previous else 0
        self._send(EngineFailed(f"the engine has made no step for {stall_seconds:g} s"))
