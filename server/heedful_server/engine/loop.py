"""The one thread that computes. It takes messages between steps, and sends one after each."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence

from heedful_model.errors import DeviceLost
from heedful_server.engine.runner import ModelRunner
from heedful_server.messages import EngineFailed, FromEngine, Submit, ToEngine

log = logging.getLogger(__name__)

_TICK = 0.25  # seconds between two looks of the watchdog


class Engine:
    def __init__(
        self,
        runners: Sequence[ModelRunner],
        inbox: queue.SimpleQueue[ToEngine],
        send: Callable[[FromEngine], None],
    ) -> None:
        self._runners = {runner.name: runner for runner in runners}
        self._inbox, self._send = inbox, send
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
        """Takes a message or, with none waiting, steps the model that has had the least time."""
        busy = [runner for runner in self._seconds if runner.busy]
        if not busy or not self._inbox.empty():
            runner = self._receive(self._inbox.get(), busy)
        else:
            runner = min(busy, key=self._seconds.__getitem__)
            self._step_began = began = time.monotonic()
            runner.step()
            self._step_began = None
            self._seconds[runner] += time.monotonic() - began
        if report := runner.report():
            self._send(report)

    def _receive(self, message: ToEngine, busy: Sequence[ModelRunner]) -> ModelRunner:
        runner, seconds = self._runners[message.model], self._seconds
        if not isinstance(message, Submit):
            runner.cancel(message.id)
            return runner
        if busy:  # A model that was idle starts level with the busy ones, unless it is ahead.
            seconds[runner] = max(seconds[runner], min(map(seconds.__getitem__, busy)))
        else:
            self._seconds = dict.fromkeys(seconds, 0.0)
        runner.add(message)
        return runner

    def _watch(self, stall_seconds: float) -> None:
        # Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
        step, ticks = None, 0
        while ticks * _TICK < stall_seconds:
            time.sleep(_TICK)
            previous, step = step, self._step_began
            ticks = ticks + 1 if step and step == previous else 0
        self._send(EngineFailed(f"the engine has made no step for {stall_seconds:g} s"))
