"""The calls that one model has admitted, and the sums of what they hold."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from heedful_server.engine.request import Enqueue
from heedful_server.messages import Origin, Priority


@dataclass(eq=False)
class Totals:
    """What the calls of one flow, or of one priority, hold together. Work is as in `CostModel`."""

    places: int = 0  # in the queue
    running: int = 0  # requests
    work: float = 0  # that has not started
    queued_work: float = 0  # the part of it that has places
    calls: dict["AdmittedCall", None] = field(default_factory=dict)  # the oldest first


class AdmittedCall:
    """Each of its requests is held, then waits in the queue, and then runs."""

    def __init__(self, origin: Origin, size: int) -> None:
        self.origin, self.size = origin, size
        self.requests = 0  # that it said it has
        self.work = 0.0  # that has not started
        self.is_being_read = True  # Until its first request comes, it has a place for that.
        self.has_begun = False
        self.held: deque[Enqueue] = deque()
        self.waiting: dict[int, Enqueue] = {}  # by id
        self.running: dict[int, Enqueue] = {}
        # All of those, and ended ones whose maps have not been sent. True for those with maps.
        self.open: dict[int, bool] = {}

    @property
    def places(self) -> int:
        return len(self.waiting) + self.is_being_read


class Ledger:
    def __init__(self) -> None:
        self.calls: dict[int, AdmittedCall] = {}  # by number
        self.levels = [Totals() for _ in Priority]
        self.flows: list[dict[str, Totals]] = [{} for _ in Priority]  # by caller
        self.queued_flows: list[dict[Totals, None]] = [{} for _ in Priority]  # those with a place
        self.places = self.bytes = 0
        self.bytes_of = Counter[str]()  # by caller
        self._limited = Counter[str]()  # by a key that has a limit: its places and running requests

    def open(self, call: AdmittedCall, work: float) -> None:
        origin = call.origin
        self.calls[origin.call] = call
        self.flows[origin.priority].setdefault(origin.caller, Totals()).calls[call] = None
        self.bytes += call.size
        self.bytes_of[origin.caller] += call.size
        self.count(call, places=1, work=work)

    def close(self, call: AdmittedCall) -> None:
        """None of its requests may be waiting or running any more."""
        origin, flows = call.origin, self.flows[call.origin.priority]
        if call.places or call.work:
            self.count(call, places=-call.places, work=-call.work)
        del self.calls[origin.call], flows[origin.caller].calls[call]
        if not flows[origin.caller].calls:
            del flows[origin.caller]
        self.bytes -= call.size
        self.bytes_of[origin.caller] -= call.size
        if not self.bytes_of[origin.caller]:
            del self.bytes_of[origin.caller]

    def count(
        self,
        call: AdmittedCall,
        *,
        places: int = 0,
        running: int = 0,
        work: float = 0,
        queued_work: float = 0,
    ) -> None:
        priority, work = call.origin.priority, max(work, -call.work)
        flow = self.flows[priority][call.origin.caller]
        call.work += work
        self.places += places
        if call.origin.limit:
            self._limited[call.origin.caller] += places + running
        for totals in (flow, self.levels[priority]):
            totals.places += places
            totals.running += running
            totals.work += work
            totals.queued_work += queued_work
        if flow.places:
            self.queued_flows[priority][flow] = None
        else:
            self.queued_flows[priority].pop(flow, None)

    def flow_of(self, origin: Origin) -> Totals:
        return self.flows[origin.priority].get(origin.caller) or Totals()

    def is_at_its_limit(self, origin: Origin) -> bool:
        """Whether the caller has as many requests waiting and running as its key allows."""
        return origin.limit is not None and self._limited[origin.caller] >= origin.limit

    def giving_way_to(self, origin: Origin) -> Iterator[AdmittedCall]:
        """The calls that a newcomer may take a place from, in the order in which they lose one.

        They are in the longest flow of a lower priority, or else in a longer flow of its own.
        """
        for priority in reversed(range(origin.priority, len(Priority))):
            longest = max(self.queued_flows[priority], key=lambda x: x.places, default=Totals())
            is_lower = priority > origin.priority
            # A lower priority keeps one place, so that it is never shut out for good.
            if self.levels[priority].places > 1 and (
                is_lower or longest.places > self.flow_of(origin).places + 1
            ):
                yield from (call for call in reversed(longest.calls) if call.places)
