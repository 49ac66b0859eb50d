"""The requests in one model's engine, by priority and by caller."""

from collections import OrderedDict
from collections.abc import Iterator

from heedful_server.engine.long_sources import LongSources
from heedful_server.engine.request import Request
from heedful_server.fair_queue import FairQueue
from heedful_server.messages import Priority


class Flow:
    """The requests of one caller at one priority. Both collections have the oldest first."""

    def __init__(self) -> None:
        self.waiting: OrderedDict[Request, None] = OrderedDict()
        self.running: dict[Request, None] = {}
        self.load = 0.0  # the cost of one step of all that runs


class Level:
    """The flows of one priority."""

    def __init__(self, priority: Priority) -> None:
        self.priority = priority
        self.flows: dict[str, Flow] = {}  # by caller; none is empty
        self.queued: dict[Flow, None] = {}  # those of them that have a request waiting
        self.running, self.load = 0, 0.0  # the sums of its flows'
        self.credit = 0.0  # the work that it may still add to this step; a debt carries over
        self.served_at = 0.0  # when it last had a request running
        self.starts, self.steps = FairQueue[Flow](), FairQueue[Flow]()
        self.long_sources = LongSources()

    def enqueue(self, request: Request, *, first: bool = False) -> None:
        if (flow := self.flows.get(request.origin.caller)) is None:
            flow = self.flows[request.origin.caller] = Flow()
        flow.waiting[request] = self.queued[flow] = None
        flow.waiting.move_to_end(request, last=not first)

    def start(self, flow: Flow, request: Request) -> None:
        self._dequeue(flow, request)
        self.starts.charge(flow, request.cost.total)
        flow.running[request] = None
        self._count_running(flow, request, 1)

    def remove(self, request: Request) -> None:
        flow = self.flows[request.origin.caller]
        if request in flow.running:
            del flow.running[request]
            self._count_running(flow, request, -1)
            self.long_sources.remove(request)
        else:
            self._dequeue(flow, request)
        if not (flow.waiting or flow.running):
            del self.flows[request.origin.caller]

    def heaviest(self) -> Flow:
        """The flow with the most load. Some request must be running."""
        return max((flow for flow in self.flows.values() if flow.running), key=lambda x: x.load)

    def running_in_turn(self) -> Iterator[Request]:
        """The requests that can take a step, as `steps` orders their flows, and oldest first."""
        left = {flow: iter(flow.running) for flow in self.flows.values() if flow.running}
        for flow in self.steps.turns(left):
            if not (request := next(left[flow], None)):
                del left[flow]
            elif not (request.search.backlog() or request in self.long_sources.requests):
                yield request

    def _dequeue(self, flow: Flow, request: Request) -> None:
        del flow.waiting[request]
        if not flow.waiting:
            del self.queued[flow]

    def _count_running(self, flow: Flow, request: Request, sign: int) -> None:
        self.running += sign
        # The sums return to exactly 0, whatever their rounding errors.
        flow.load = flow.load + sign * request.cost.step if flow.running else 0
        self.load = self.load + sign * request.cost.step if self.running else 0
