"""Whether the server is alive: its engine makes steps, and its event loop turns."""

import asyncio
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heedful_server.engine import Engine

_TICK = 0.25  # seconds


class Watchdog:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._last_tick: float | None = None
        self.failure = ""

    def is_alive(self) -> bool:
        """For the probe's thread, which still answers when the event loop is stuck."""
        silence = time.monotonic() - self._last_tick if self._last_tick else 0
        return not self.failure and silence < _TICK + self._stall_seconds

    async def watch(self, engine: "Engine") -> None:
        """Returns when the engine has failed."""
        # Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
        step, ticks = None, 0
        while not self.failure:
            self._last_tick = time.monotonic()
            await asyncio.sleep(_TICK)
            previous, step = step, engine.step_began
            ticks = ticks + 1 if step and step == previous else 0
            if ticks * _TICK >= self._stall_seconds:
                self.failure = f"the engine has made no step for {self._stall_seconds:g} s"
            self.failure = engine.failure or self.failure
