"""The requests of one model, by priority and by caller, and whose turn it is to start one."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Generator
from itertools import count

from heedful_server.engine.request import Request
from heedful_server.messages import Priority


class Flow:
    """The requests of one caller at one priority. Each collection has the oldest first."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.waiting: OrderedDict[Request, None] = OrderedDict()
        self.blocked: OrderedDict[Request, None] = OrderedDict()  # waiting for memory for maps
        self.running: dict[Request, None] = {}
        self.work = 0.0  # the cost of all that waits
        self.load = 0.0  # the cost of a step of all that runs
        self.turn: float | None = None  # when its next request starts, on its level's clock

    @property
    def queued(self) -> int:
        return len(self.waiting) + len(self.blocked)

    def __len__(self) -> int:
        return self.queued + len(self.running)


class Level:
    """One priority. Its flows take turns by self-clocked fair queueing, and so get equal work."""

    def __init__(self, priority: Priority) -> None:
        self.priority = priority
        self.flows: dict[str, Flow] = {}  # by caller; none is empty
        self.queued = self.running = 0
        self.work = self.load = 0.0  # the sums of its flows'
        self.served_at = 0.0  # when it last had a request running
        self._clock, self._numbers = 0.0, count()
        self._turns: list[tuple[float, int, Flow]] = []  # a heap, which may hold stale entries

    def flow_of(self, request: Request) -> Flow:
        if (flow := self.flows.get(request.origin.caller)) is None:
            flow = self.flows[request.origin.caller] = Flow(next(self._numbers))
        return flow

    def turns(
        self, may_start: Callable[[Flow, Request], bool]
    ) -> Generator[tuple[Flow, Request], None, None]:
        """The request whose turn it is, again and again. Flows that may not start keep their turn.

        The caller must start each one, block it or remove it, or else close the iterator.
        """
        passed = []
        try:
            while self._turns:
                turn, _, flow = self._turns[0]
                if flow.turn != turn:
                    heapq.heappop(self._turns)
                elif may_start(flow, request := next(iter(flow.waiting))):
                    yield flow, request
                else:
                    passed.append(heapq.heappop(self._turns))
        finally:
            for entry in passed:
                heapq.heappush(self._turns, entry)

    def heaviest(self) -> Flow:
        """The flow with the most load, if any request is running."""
        return max((flow for flow in self.flows.values() if flow.running), key=lambda x: x.load)

    def enqueue(self, request: Request, *, first: bool = False) -> None:
        flow = self.flow_of(request)
        flow.waiting[request] = None
        flow.waiting.move_to_end(request, last=not first)
        self._count_queued(flow, request, 1)
        if flow.turn is None:
            self._give_turn(flow)

    def block(self, request: Request) -> None:
        """Sets a waiting request aside, until `unblock`."""
        flow = self.flow_of(request)
        flow.blocked[request] = flow.waiting.pop(request)
        if not flow.waiting:
            flow.turn = None

    def unblock(self, request: Request) -> None:
        self.remove(request)
        self.enqueue(request, first=True)

    def start(self, flow: Flow, request: Request) -> None:
        """For what `turns` gave."""
        assert flow.turn is not None
        self._clock = max(self._clock, flow.turn)
        del flow.waiting[request]
        self._count_queued(flow, request, -1)
        self._give_turn(flow)
        flow.running[request] = None
        self._count_running(flow, request, 1)

    def remove(self, request: Request) -> None:
        flow = self.flow_of(request)
        if request in flow.running:
            del flow.running[request]
            self._count_running(flow, request, -1)
        else:
            del (flow.waiting if request in flow.waiting else flow.blocked)[request]
            self._count_queued(flow, request, -1)
        if not flow.waiting:
            flow.turn = None
        if not flow:
            del self.flows[request.origin.caller]
        if not self.flows:  # which also clears the rounding errors of the sums
            self.work = self.load = self._clock = 0.0
            self._turns.clear()

    def _give_turn(self, flow: Flow) -> None:
        flow.turn = None
        if flow.waiting:
            flow.turn = self._clock + next(iter(flow.waiting)).cost.total
            heapq.heappush(self._turns, (flow.turn, next(self._numbers), flow))

    def _count_queued(self, flow: Flow, request: Request, sign: int) -> None:
        self.queued += sign
        flow.work += sign * request.cost.total
        self.work += sign * request.cost.total

    def _count_running(self, flow: Flow, request: Request, sign: int) -> None:
        self.running += sign
        flow.load += sign * request.cost.step
        self.load += sign * request.cost.step
