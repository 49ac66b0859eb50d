"""Decides what each step does. It sees costs, rows and cache slots, and no tensors.

The highest priority that has work may fill the step, and each lower one adds a small share to it.
Within a priority, callers take turns to start requests, and so get equal work.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from heedful_model.decoding.cache import outgrew_cache
from heedful_model.decoding.decoder import Decoder
from heedful_server.engine.costs import CostModel
from heedful_server.engine.deadlines import Deadlines
from heedful_server.engine.flows import Flow, Level
from heedful_server.engine.long_sources import Slice
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.request import Request
from heedful_server.messages import PRIORITY_RATIO, Priority

# The work that fills a step, in multiples of its fixed cost. A lone flow wants throughput.
# Flows that share want short steps, and keep them for some seconds, since callers tend to return.
_LONE_STEP, _SHARED_STEP, _SHARED_SECONDS = 24, 10, 10
# A request starts only if every row then has slots for this many steps, or it would soon be paused.
HEADROOM = 8
_PATIENCE = 2  # seconds with nothing running, after which a lower priority may hold up higher ones
_MAP_STEPS = 32  # that a request takes memory for at a time, while there is plenty


class Plan(NamedTuple):
    started: list[Request]
    short: list[Request]  # those of them whose sources are encoded together, now
    slices: list[Slice]


class Choice(NamedTuple):
    """The decoder pass of a step. It has all rows that are ready, but for those that rest."""

    resting: list[Request]
    backlogs: dict[Request, int]  # how many known tokens each of these feeds
    holds: bool  # whether the next steps need no choice either, until a request comes or goes


class Scheduler:
    def __init__(
        self,
        decoder: Decoder[Request],
        costs: CostModel,
        maps: MapBudget,
        on_refusal: Callable[[Request, Exception], None],
        on_pause: Callable[[Request], object],
    ) -> None:
        """`on_refusal` must `remove` the request."""
        self.levels = [Level(priority) for priority in Priority]
        self.deadlines = Deadlines(costs, self.levels)
        self.headroom = HEADROOM
        self.step_size = 0.0  # the work that fills this step
        self.spent = 0.0  # the work that it has, apart from slices
        self._shared_until = -math.inf
        self._decoder, self._costs, self._maps = decoder, costs, maps
        self._refuse, self._on_pause = on_refusal, on_pause
        self._outgrown: dict[Request, None] = {}  # whose maps have filled the memory they took
        self._blocked: dict[Request, None] = {}  # in no level, for want of memory for maps
        self._releases_seen = 0

    @property
    def has_work(self) -> bool:
        if any(level.flows for level in self.levels):
            return True
        return bool(self._blocked) and self._releases_seen != self._maps.releases

    def add(self, request: Request, now: float) -> None:
        if not (level := self._level_of(request)).flows:
            level.served_at = now
        level.enqueue(request)

    def remove(self, request: Request) -> None:
        if request.number:
            self._decoder.release(request)
        if request in self._blocked:
            del self._blocked[request]
        else:
            self._level_of(request).remove(request)
        self._outgrown.pop(request, None)

    def pause(self, request: Request) -> None:
        """Puts a running request back at the head of its flow's queue."""
        self.remove(request)
        self._level_of(request).enqueue(request, first=True)
        self._on_pause(request)

    def encoded(self, request: Request) -> None:
        """Notes that a long source has had its last slice."""
        self._level_of(request).long_sources.remove(request)

    def outgrew_maps(self, requests: Iterable[Request]) -> None:
        self._outgrown |= dict.fromkeys(requests)

    def plan(self, now: float, *, in_flight: bool) -> Plan:
        """Makes room for the running requests' next step, and starts others in what is left."""
        self.spent, plan = 0.0, Plan([], [], [])
        self._grow_maps()
        if not in_flight:  # Otherwise that pass may yet free the slots.
            self._secure_slots()
        active = [level for level in self.levels if level.flows]
        self._give_credit(active, now)
        for level in sorted(active, key=self._has_its_rows):
            is_stuck = level.queued and not self._start_some(level, plan, now)
            if is_stuck and (level is active[0] or now > level.served_at + _PATIENCE):
                break  # The rows and slots that come free are kept for it.
        for level in active:
            if level.running:
                level.served_at = now
            if level.long_sources.requests and level.credit > 0:
                self._slice(level, plan, is_highest=level is active[0])
        return plan

    def compose(self) -> Choice | None:
        """After the plan's encoder passes, chooses the decoder's. None if it lacks slots."""
        decoder, resting, backlogs = self._decoder, list[Request](), dict[Request, int]()
        if decoder.searches.ready_rows() > decoder.searches.free_slots:
            return None
        running = [level for level in self.levels if level.running]
        holds = not any(level.queued for level in self.levels)
        for level in running:
            behind = [x for x in decoder.catching_up.values() if self._level_of(x) is level]
            is_contested = len(level.flows) > 1 and level.load > self.step_size
            if level is running[0] and not is_contested:
                idle = [*behind, *level.long_sources.requests]
                self._spend(level, level.load - sum(request.cost.step for request in idle))
                holds &= not idle
            else:
                resting += self._ration(level)
                holds = False
            if behind and (level is running[0] or level.credit > 0):
                backlogs |= self._spend_on_backlogs(level, behind)
        for level in running:
            level.long_sources.repay(self._costs.fixed + self.spent)
        return Choice(resting, backlogs, holds)

    def _give_credit(self, active: list[Level], now: float) -> None:
        if sum(len(level.flows) for level in active) > 1:
            self._shared_until = now + _SHARED_SECONDS
        is_shared = now < self._shared_until
        self.step_size = self._costs.fixed * (_SHARED_STEP if is_shared else _LONE_STEP)
        for level in active:
            share = min(level.credit, 0) + self.step_size / PRIORITY_RATIO
            level.credit = self.step_size if level is active[0] else share

    def _start_some(self, level: Level, plan: Plan, now: float) -> bool:
        """False if a request whose turn it is must wait for rows or slots.

        Then only flows with less running may go before it.
        """
        queued, stuck_load = dict(level.queued), math.inf
        for flow in level.starts.turns(queued):
            if level.credit <= 0:
                break
            request = next(iter(flow.waiting), None)
            if not request or flow.load >= stuck_load or not self._may_start(level, flow, request):
                del queued[flow]
            elif refusal := self._refusal(request, now):
                self._refuse(request, refusal)
            elif request.recorder and not self._grow_maps_of(request):
                self._block(request)
            elif self._make_room(level, flow, request, plan):
                self._start(level, flow, request, plan)
            else:
                stuck_load = flow.load
        return stuck_load == math.inf

    def _may_start(self, level: Level, flow: Flow, request: Request) -> bool:
        """Whether the step has room, or the flow would still have no more than its equal share."""
        if level.load < level.credit or not flow.running:
            return True
        return flow.load + request.cost.step <= level.credit / len(level.flows)

    def _refusal(self, request: Request, now: float) -> Exception | None:
        decoder, cost = self._decoder, request.cost
        try:
            slots = request.search.slots_to_start()
        except Exception as error:  # Its search is made here, and a fault in that is its own.
            return error
        if slots > decoder.slots:
            return outgrew_cache(decoder.slots)
        if request.is_whole_call and request.started_at is None and decoder.running:
            return self.deadlines.refusal(request.origin, now, cost.total, cost.steps)
        return None

    def _make_room(self, level: Level, flow: Flow, request: Request, plan: Plan) -> bool:
        while self._decoder.running and not self._fits(request):
            if not self._preempt_for(level, flow, request, plan):
                return False
        return True

    def _fits(self, request: Request) -> bool:
        searches, search = self._decoder.searches, request.search
        taken = self._decoder.max_rows - searches.free_rows
        needed = search.slots_to_start() + taken + self.headroom * (taken + search.width)
        return search.width <= searches.free_rows and needed <= searches.free_slots

    def _start(self, level: Level, flow: Flow, request: Request, plan: Plan) -> None:
        level.start(flow, request)
        self._decoder.start(request)
        plan.started.append(request)
        if request.cost.encode > self.step_size:
            level.long_sources.add(request)
        else:
            plan.short.append(request)
            self._spend(level, request.cost.encode)

    def _has_its_rows(self, level: Level, less: int = 0) -> bool:
        """Whether a priority has the share of the batch that it keeps, however low it is."""
        return (level.running - less) * (PRIORITY_RATIO + 1) > len(self._decoder.running)

    def _preempt_for(self, level: Level, flow: Flow, request: Request, plan: Plan) -> bool:
        """Pauses a request of a lower priority, or of a flow that would still have more running."""
        for other in reversed(self.levels[level.priority :]):
            if other.running and (other is level or self._has_its_rows(other, less=1)):
                heaviest = other.heaviest()
                victim = next(reversed(heaviest.running))
                is_fair = heaviest.load - victim.cost.step >= flow.load + request.cost.step
                if (is_fair or other is not level) and victim not in plan.started:
                    self.pause(victim)
                    return True
        return False

    def _secure_slots(self) -> None:
        """Pauses requests until every row that is left has a slot for its next token."""
        decoder = self._decoder
        while decoder.searches.free_slots < decoder.searches.ready_rows():
            if len(decoder.running) > 1:
                lowest = [level for level in self.levels if level.running][-1]
                self.pause(next(reversed(lowest.heaviest().running)))
            else:
                [alone] = decoder.running.values()
                self._refuse(alone, outgrew_cache(decoder.slots))

    def _slice(self, level: Level, plan: Plan, *, is_highest: bool) -> None:
        """In the highest priority, a slice comes on top of the step, so that others still start."""
        room = self.step_size / min(2, len(level.flows)) if is_highest else 0
        encoding = sum(len(other.long_sources.requests) for other in self.levels)
        is_alone = len(self._decoder.running) == encoding
        if found := level.long_sources.next_slice(room, is_alone=is_alone):
            plan.slices.append(found)
            level.credit -= 0 if is_highest else found.units

    def _ration(self, level: Level) -> set[Request]:
        """The level's requests whose step its credit does not pay for. They keep their slots."""
        resting = {request for flow in level.flows.values() for request in flow.running}
        for request in level.running_in_turn():
            if level.credit <= 0:
                break
            level.steps.charge(level.flows[request.origin.caller], request.cost.step)
            self._spend(level, request.cost.step)
            resting.remove(request)
        return resting

    def _spend_on_backlogs(self, level: Level, behind: list[Request]) -> dict[Request, int]:
        """How many of its known tokens each of these may feed. The first always feeds some."""
        fed: dict[Request, int] = {}
        for index, request in enumerate(behind):
            share = max(level.credit / (len(behind) - index), self._costs.fixed)
            fed[request] = min(request.search.backlog(), 1 + int(share / request.cost.row))
            self._spend(level, fed[request] * request.cost.row)
            if level.credit <= 0:
                break
        return fed

    def _level_of(self, request: Request) -> Level:
        return self.levels[request.origin.priority]

    def _spend(self, level: Level, units: float) -> None:
        level.credit -= units
        self.spent += units

    def _grow_maps(self) -> None:
        if self._releases_seen != self._maps.releases:
            self._releases_seen = self._maps.releases
            while self._blocked:
                request, _ = self._blocked.popitem()
                self._level_of(request).enqueue(request, first=True)
        outgrown, self._outgrown = self._outgrown, {}
        for request in outgrown:
            if not self._grow_maps_of(request):
                self.pause(request)
                self._block(request)

    def _grow_maps_of(self, request: Request) -> bool:
        """Allows it more steps, and takes memory for their maps. False if there is none."""
        assert request.recorder
        search, most = request.search, request.task.decoding.rules.max_length
        ahead = max(search.length + 1, min(search.length + _MAP_STEPS, most))
        if request.recorder.fits(ahead) and self._maps.grow(request, ahead, is_ahead=True):
            search.allowed_length = ahead
        elif self._maps.grow(request, search.length + 1):
            search.allowed_length = search.length + 1
        else:
            return False
        return True

    def _block(self, request: Request) -> None:
        self.remove(request)
        self._blocked[request] = None
