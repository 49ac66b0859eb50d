"""The one thread that computes. It takes messages between steps, and reports after each."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from heedful_model.backends.base import Adapter
from heedful_model.errors import DeviceLost
from heedful_server.config import TICK_SECONDS
from heedful_server.engine.inbox import Inbox
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.request import Enqueue
from heedful_server.engine.runner import ModelRunner
from heedful_server.fair_queue import FairQueue
from heedful_server.messages import EngineFailed, Forget, FromEngine, Spell

log = logging.getLogger(__name__)

# How long a model that has the device to itself may step without Python, if no message comes.
_SLICE_SECONDS = 0.05


class Runners(NamedTuple):
    """All that the engine is to have from now on. Those that are left out must have no requests."""

    runners: Sequence[ModelRunner]
    adapters: Sequence[Adapter] = ()


ToEngine: TypeAlias = Enqueue | Forget | Spell | Runners


class Engine:
    def __init__(
        self,
        maps: MapBudget,
        inbox: Inbox[ToEngine],
        send: Callable[[FromEngine], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._maps, self._inbox, self._send, self._clock = maps, inbox, send, clock
        self._runners: dict[str, ModelRunner] = {}
        self._adapters: Sequence[Adapter] = ()  # They are kept until no step can name them.
        self._device = FairQueue[str]()  # Models are charged for the seconds of their steps.
        self._step_began: float | None = None  # None between steps

    def run(self, stall_seconds: float) -> None:
        """Returns only if it has failed."""
        threading.Thread(target=self._watch, args=[stall_seconds], daemon=True).start()
        try:
            while True:
                if not self.turn():
                    self._receive(self._inbox.wait())
        except BaseException as error:
            log.exception("the engine crashed")
            cause = error if isinstance(error, DeviceLost) else type(error).__name__
            self._send(EngineFailed(f"the engine crashed: {cause}"))

    def turn(self) -> bool:
        """Takes the messages that have come, and steps one model. False if none has any work."""
        for message in self._inbox.take_all():
            self._receive(message)
        if not (busy := [key for key, runner in self._runners.items() if runner.busy]):
            return False
        key = next(self._device.turns(busy)) if len(self._runners) > 1 else busy[0]
        self._step_began = began = self._clock()
        self._runners[key].step(_SLICE_SECONDS if len(busy) == 1 else 0, self._inbox.has_mail)
        self._step_began = None
        self._device.charge(key, self._clock() - began)
        if report := self._runners[key].reporter.take():
            self._send(report)
        return True

    def _receive(self, message: ToEngine) -> None:
        if isinstance(message, Enqueue):
            self._runners[message.submit.model].add(message)
        elif isinstance(message, Forget):
            self._maps.release(message.id)
            self._runners[message.model].cancel(message.id)
        elif isinstance(message, Spell):
            self._runners[message.model].masks.learn(message.vocabulary, message.spellings)
        else:
            self._runners = {runner.key: runner for runner in message.runners}
            self._adapters = message.adapters

    def _watch(self, stall_seconds: float) -> None:
        # Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
        step, ticks = None, 0
        while ticks * TICK_SECONDS < stall_seconds:
            time.sleep(TICK_SECONDS)
            previous, step = step, self._step_began
            ticks = ticks + 1 if step and step == previous else 0
        self._send(EngineFailed(f"the engine has made no step for {stall_seconds:g} s"))
