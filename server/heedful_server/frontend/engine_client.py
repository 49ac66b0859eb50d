"""The event loop's end of the engine's messages."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import count

from heedful_model.decoding.task import Task
from heedful_server.messages import Ending, Forget, Origin, Priority, StepReport, Submit, ToEngine

_IDS_EACH = 1 << 48
# When so many calls come within so many seconds, requests go to the engine in groups of as many.
# A group shares its encoder pass and its steps, and the engine can rest between groups.
_GROUP, _RUSH_SECONDS, _LONGEST_HOLD = 16, 0.064, 0.02


class RequestHandle:
    """What the engine has said of one request."""

    def __init__(self, number: int) -> None:
        self.id = number
        self.tokens: list[int] = []  # of the best output, as far as it is certain
        self.ending: Ending | None = None
        self._waiter: asyncio.Future[None] | None = None

    def changed(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class EngineClient:
    def __init__(self, front_end: int, send: Callable[[ToEngine], None]) -> None:
        # By model and priority, how many of our requests are in the batch.
        self.running: dict[str, list[int]] = defaultdict(lambda: [0] * len(Priority))
        self._send, self._ids = send, count(front_end * _IDS_EACH)
        self._handles: dict[int, RequestHandle] = {}
        self._arrivals, self._held = deque([-math.inf], _GROUP), list[Submit]()
        self._timer: asyncio.TimerHandle | None = None

    def submit(
        self, model: str, task: Task, origin: Origin, arrived: float, streams: bool, refusable: bool
    ) -> RequestHandle:
        number = next(self._ids)
        handle = self._handles[number] = RequestHandle(number)
        self._held.append(Submit(number, model, task, origin, arrived, streams, refusable))
        if refusable and arrived > self._arrivals[-1]:  # The items of a batch count as one call.
            self._arrivals.append(arrived)
        is_rush = arrived - self._arrivals[0] < _RUSH_SECONDS and origin.priority != Priority.HIGH
        if not is_rush or len(self._held) >= _GROUP:
            self._send_held()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD, self._send_held)
        return handle

    def forget(self, number: int) -> None:
        """Cancels a request or, after its ending, frees the memory that its maps were given."""
        if self._handles.pop(number, None):
            self._send_held()  # It may be among them.
        self._send(Forget(number))

    def receive(self, report: StepReport) -> None:
        self.running[report.model][:] = report.running
        for number, tokens in report.progress.items():
            if handle := self._handles.get(number):
                handle.tokens += tokens
                handle.wake()
        for ending in report.endings:
            if handle := self._handles.pop(ending.id, None):
                handle.ending = ending
                handle.wake()

    def _send_held(self) -> None:
        if self._timer:
            self._timer.cancel()
        for submit in self._held:
            self._send(submit)
        self._held, self._timer = [], None
