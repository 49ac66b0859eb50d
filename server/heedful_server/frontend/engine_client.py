"""A front end's end of the messages to and from the engine."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any

from heedful_model.constraints.vocabulary import Vocabulary
from heedful_server.messages import Admit, Priority, Spell, ToAdmission, ToFrontEnd

_NUMBERS_EACH = 1 << 48
# In a rush, calls go to the main process in groups of this many, or after waiting this long. A
# group wakes it once, and shares an encoder pass.
_GROUP, _HOLD_SECONDS = 16, 0.016


class EngineClient:
    def __init__(self, front_end: int, send: Callable[[ToAdmission], None]) -> None:
        self.front_end, self._send = front_end, send
        self.numbers = count(front_end * _NUMBERS_EACH)  # for calls and requests alike
        self.listeners: dict[int, Callable[[Any], None]] = {}  # by such a number
        self._arrivals = deque([-math.inf], _GROUP)  # of the latest calls
        self._held, self._held_calls = list[ToAdmission](), 0
        self._timer: asyncio.TimerHandle | None = None
        self._introduced: set[tuple[str, str]] = set()

    def send(self, message: ToAdmission) -> None:
        """A rush is over 250 calls a second, with many in progress."""
        now = time.monotonic()
        if isinstance(message, Admit):
            self._arrivals.append(now)
            # A call with no shapes does nothing until it has been answered.
            is_urgent = message.origin.priority == Priority.HIGH or not message.shapes
            self._held_calls += _GROUP if is_urgent else 1
            if self._held_calls >= _GROUP:  # Its first request follows in this turn of the loop.
                asyncio.get_running_loop().call_soon(self._send_held)
        self._held.append(message)
        if now - self._arrivals[0] > 4 * _HOLD_SECONDS or len(self.listeners) < _GROUP:
            self._send_held()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._send_held)

    def introduce(self, model: str, vocabulary: Vocabulary) -> str:
        """Sends a runner its spellings, unless that has been done. Returns their digest."""
        if (model, digest := vocabulary.digest) not in self._introduced:
            self._introduced.add((model, digest))
            self.send(Spell(model, digest, vocabulary.spellings))
        return digest

    def receive(self, message: ToFrontEnd) -> None:
        if listener := self.listeners.get(message[0]):
            listener(message)

    def _send_held(self) -> None:
        if self._timer:
            self._timer.cancel()
        for message in self._held:
            self._send(message)
        self._held, self._held_calls, self._timer = [], 0, None
