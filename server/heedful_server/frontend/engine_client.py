"""A front end's end of the messages to and from the engine."""

from collections.abc import Callable
from itertools import count
from typing import Any

from heedful_server.messages import ToAdmission, ToFrontEnd

_NUMBERS_EACH = 1 << 48


class EngineClient:
    def __init__(self, front_end: int, send: Callable[[ToAdmission], None]) -> None:
        self.front_end, self.send = front_end, send
        self.numbers = count(front_end * _NUMBERS_EACH)  # for calls and requests alike
        self.listeners: dict[int, Callable[[Any], None]] = {}  # by such a number

    def receive(self, message: ToFrontEnd) -> None:
        if listener := self.listeners.get(message[0]):
            listener(message)
