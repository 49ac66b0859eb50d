"""Which requests are refused: those that cannot finish in time, and those with no place."""

import math
from collections.abc import Sequence

from heedful_server.engine.costs import CostModel
from heedful_server.engine.flows import Level
from heedful_server.engine.request import Request
from heedful_server.errors import Overloaded

# Of its time, what a newcomer may be expected to need: when none are being refused, and when a
# quarter are. Then those that come later will slow it down.
_CALM_SHARE, _CROWDED_SHARE, _CROWDED = 1.0, 0.7, 0.25
_REFUSAL_MEMORY = 0.97  # the weight of the past in the share of requests that are refused
_LUCK = 0.7  # A request is hopeless if it would be late even with this share of its expected steps.
_MARGIN = 1.3  # replaces _LUCK for a request that has not started, while many are being refused
_STEP_MEMORY = 0.8  # the weight of the past in the average time of a step
_RETRY_SECONDS = 0.05, 5  # the least and the most that a caller is told to wait
_CONGESTED_SECONDS = 1  # after a refusal


class Admission:
    def __init__(self, levels: Sequence[Level], costs: CostModel, capacity: int) -> None:
        self._levels, self._costs, self._capacity = levels, costs, capacity
        self._step_seconds = [0.0] * len(levels)  # by priority; 0 while nothing of it runs
        self.congested_until, self._refused = -math.inf, 0.0

    def observe_step(self, seconds: float) -> None:
        for level in self._levels:
            mean = _STEP_MEMORY * self._step_seconds[level.priority] + (1 - _STEP_MEMORY) * seconds
            self._step_seconds[level.priority] = mean if level.running else 0

    def check(self, request: Request, now: float) -> Request | None:
        """Raises Overloaded. Or else returns the request that must give up its place, if any."""
        if not request.refusable:
            return None
        caller, limit = request.origin.caller, request.origin.limit
        if limit and sum(len(level.flows.get(caller, ())) for level in self._levels) >= limit:
            raise Overloaded("KEY_LIMIT", f"this key has its limit of {limit} requests in progress")
        self._check_deadline(request, now)
        if sum(level.queued for level in self._levels) < self._capacity:
            return None
        if displaced := self._displaced_by(request):
            return displaced
        raise self.queue_full()

    def queue_full(self) -> Overloaded:
        return Overloaded("QUEUE_FULL", f"{self._capacity} requests are waiting")

    def is_hopeless(self, request: Request, length: int, now: float) -> bool:
        """Whether a request that has come to `length` tokens is too late to be worth its work.

        Under overload, one that has not started needs time to spare: others wait that have more.
        """
        if not request.refusable:
            return False
        share = self._by_crowding(_LUCK, _MARGIN) if request.started_at is None else _LUCK
        steps = share * request.cost.steps - (length - len(request.task.decoding.prompt))
        return now + steps * self._step_seconds[request.origin.priority] > request.origin.deadline

    def too_slow(self, now: float, excess: float = 0) -> Overloaded:
        self._refused += 1 - _REFUSAL_MEMORY
        self.congested_until = now + _CONGESTED_SECONDS
        least, most = _RETRY_SECONDS
        state = "this request could not finish before its deadline"
        return Overloaded("QUEUE_TOO_SLOW", state, retry_after=min(max(excess, least), most))

    def _by_crowding(self, calm: float, crowded: float) -> float:
        return calm + min(1, self._refused / _CROWDED) * (crowded - calm)

    def _check_deadline(self, request: Request, now: float) -> None:
        costs, cost, priority = self._costs, request.cost, request.origin.priority
        *higher, level = self._levels[: priority + 1]
        self._refused *= _REFUSAL_MEMORY
        if not (level.flows or any(above.flows for above in higher)):
            return  # Nothing is in its way, so waiting would not help.
        allowed = self._by_crowding(_CALM_SHARE, _CROWDED_SHARE) * (request.origin.deadline - now)
        load = sum(above.load for above in higher) + level.load
        step = max(self._step_seconds[priority], costs.seconds(costs.fixed + load))
        # A server with room to spare loses nothing by hoping for a short output.
        decoding = self._by_crowding(_LUCK, 1) * cost.steps * step
        ahead = sum(above.work for above in higher)
        own = level.flows[caller].work if (caller := request.origin.caller) in level.flows else 0
        own += cost.total
        if decoding + costs.seconds(ahead + own * (1 + len(level.flows))) <= allowed:
            return
        # Before its turn, each other flow with a backlog starts as much work as its own does. In
        # an overload, they will have sent more by then.
        backlogs = (
            flow.work for name, flow in level.flows.items() if flow.waiting and name != caller
        )
        is_congested = now < self.congested_until
        ahead += own + sum(own if is_congested else min(work, own) for work in backlogs)
        if (expected := decoding + costs.seconds(ahead)) > allowed:
            raise self.too_slow(now, expected - allowed)

    def _displaced_by(self, request: Request) -> Request | None:
        """The newest of the longest queue, if that has a lower priority or is longer than its."""
        own = self._levels[request.origin.priority]
        mine = own.flows[caller].queued if (caller := request.origin.caller) in own.flows else 0
        for level in reversed(self._levels[own.priority :]):
            flow = max(level.flows.values(), key=lambda flow: flow.queued, default=None)
            # A lower priority keeps one place, so that it is never shut out for good.
            if flow and (flow.queued > mine + 1 if level is own else level.queued > 1):
                for line in (flow.waiting, flow.blocked):
                    for other in reversed(line):
                        if other.refusable and other.started_at is None:
                            return other
        return None
