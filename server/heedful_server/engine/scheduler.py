"""Decides what each step does. It sees costs, rows and cache slots, and no tensors."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from heedful_model.backends.batch import Ints
from heedful_model.decoding.cache import outgrew_cache
from heedful_model.decoding.decoder import Decoder
from heedful_server.engine.admission import Admission
from heedful_server.engine.costs import CostModel
from heedful_server.engine.flows import Flow, Level
from heedful_server.engine.long_sources import LongSources, Slice
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.request import Request
from heedful_server.engine.step_budget import StepBudget
from heedful_server.messages import Priority

# Steps for which every row must have slots, so that a newcomer is not preempted at once.
HEADROOM = 8
# A priority that has less of the batch than this starts first, and is not preempted.
_RESERVED_SHARE = 1 / 20
_PATIENCE = 2  # seconds with nothing running, after which a lower priority may hold up higher ones
_SWEEP_SECONDS = 0.05  # between two looks for requests that have become hopeless
_SWEEP_DEPTH = 16  # of each flow's oldest waiting requests


class Plan(NamedTuple):
    started: list[Request]
    short: list[Request]  # those of them whose sources are encoded together, now
    slices: list[Slice]


_NOTHING = Plan([], [], [])


class Scheduler:
    def __init__(
        self,
        decoder: Decoder[Request],
        costs: CostModel,
        maps: MapBudget,
        capacity: int,
        on_refusal: Callable[[Request, Exception], None],
        on_pause: Callable[[Request], None],
    ) -> None:
        """`on_refusal` must `remove` the request."""
        self.levels = [Level(priority) for priority in Priority]
        self.admission = Admission(self.levels, costs, capacity)
        self.budget = StepBudget(decoder.table, costs.fixed)
        self.headroom = HEADROOM
        self._decoder, self._fixed, self._maps = decoder, costs.fixed, maps
        self._refuse, self._on_pause = on_refusal, on_pause
        self._long = [LongSources() for _ in Priority]
        self._with_maps: dict[Request, None] = {}  # of the running requests
        self._blocked: dict[Request, None] = {}  # for want of memory for maps
        self._releases_seen, self._swept_at = 0, -math.inf
        self._may_settle = False  # whether this step's plan had nothing to decide
        self._is_steady = False  # whether the next step is just the last again

    @property
    def has_work(self) -> bool:
        if self._is_steady:
            return True
        blocked = len(self._blocked) if self._releases_seen == self._maps.releases else 0
        return sum(level.queued + level.running for level in self.levels) > blocked

    def add(self, request: Request, now: float) -> None:
        """Raises Overloaded."""
        self._is_steady = False
        if displaced := self.admission.check(request, now):
            self._refuse(displaced, self.admission.queue_full())
        if not (level := self.levels[request.origin.priority]).flows:
            level.served_at = now
        level.enqueue(request)

    def remove(self, request: Request) -> None:
        self._is_steady = False
        if request.owner:
            self._decoder.release(request)
        self.levels[request.origin.priority].remove(request)
        self._long[request.origin.priority].remove(request)
        self._with_maps.pop(request, None)
        self._blocked.pop(request, None)

    def pause(self, request: Request) -> None:
        """Puts a running request back at the head of its flow's queue."""
        self._decoder.pause(request)
        self.remove(request)
        self.levels[request.origin.priority].enqueue(request, first=True)
        self._on_pause(request)

    def encoded(self, request: Request) -> None:
        """For a long source, after its last slice."""
        self._long[request.origin.priority].remove(request)

    def plan(self, now: float, *, in_flight: bool) -> Plan:
        """Makes room for the running requests' next step, and starts others in what is left."""
        if self._is_steady and self._decoder.pool.free >= len(self._decoder.table.ready):
            return _NOTHING
        self._is_steady = False
        plan, congested = Plan([], [], []), now < self.admission.congested_until
        self._grow_maps()
        if congested and now >= self._swept_at + _SWEEP_SECONDS:
            self._drop_hopeless(now)
        if not in_flight:  # Otherwise that pass may yet free the slots.
            self._secure_slots()
        active = [level for level in self.levels if level.flows]
        self.budget.open(active, now, congested=congested)
        for level in sorted(active, key=self._has_its_share) if len(active) > 1 else active:
            is_stuck = level.queued and not self._start_some(level, plan, now)
            if is_stuck and (level is active[0] or now > level.served_at + _PATIENCE):
                break  # The rows and slots that come free are kept for it.
        for level in active:
            if level.running:
                level.served_at = now
            if self._long[level.priority].turns and self.budget.credit[level.priority] > 0:
                self._slice(level, plan, is_highest=level is active[0])
        self._may_settle = not (congested or plan.started or any(level.queued for level in active))
        return plan

    def compose(self) -> tuple[Ints, dict[Request, int]]:
        """After the plan's encoder passes: the rows that step, and the backlogs that join them."""
        decoder, rows = self._decoder, self._decoder.ready_rows()
        if self._is_steady:
            return rows, {}
        if len(rows) > decoder.pool.free:
            return rows[:0], {}
        running, ready = [level for level in self.levels if level.running], rows
        rows, behind = self.budget.choose_rows(ready, running), list(decoder.catching_up.values())
        backlogs = self.budget.choose_backlogs(behind, running) if behind else {}
        for long in self._long:
            long.repay(self._fixed + self.budget.spent)
        is_all = rows is ready and len(rows) == len(decoder.table.ready) - decoder.table.free_rows
        self._is_steady = is_all and bool(running) and self._may_settle and not self._with_maps
        return rows, backlogs

    def _secure_slots(self) -> None:
        decoder = self._decoder
        while decoder.pool.free < np.count_nonzero(decoder.table.ready):
            if len(decoder.running) > 1:
                lowest = [level for level in self.levels if level.running][-1]
                self.pause(next(reversed(lowest.heaviest().running)))
            else:
                [alone] = decoder.running.values()
                self._refuse(alone, outgrew_cache(decoder.pool.capacity))

    def _has_its_share(self, level: Level, less: int = 0) -> bool:
        """Whether a priority has the part of the batch that is its own, however low it is."""
        return level.running - less > _RESERVED_SHARE * len(self._decoder.running)

    def _start_some(self, level: Level, plan: Plan, now: float) -> bool:
        """False if the request whose turn it is waits for rows or slots."""
        decoder = self._decoder
        with closing(level.turns(partial(self.budget.may_start, level))) as turns:
            while self.budget.credit[level.priority] > 0 and (turn := next(turns, None)):
                flow, request = turn
                if decoder.running and self.admission.is_hopeless(request, request.length, now):
                    self._refuse(request, self.admission.too_slow(now))
                elif request.recorder and not self._maps.grow(request, request.length + 1):
                    self._block(request)
                elif (slots := request.slots_to_start()) > decoder.pool.capacity:
                    self._refuse(request, outgrew_cache(decoder.pool.capacity))
                else:
                    while not self._fits(request.width, slots):
                        if not self._preempt_for(level, flow, request, plan):
                            return False
                    self._start(level, flow, request, plan)
        return True

    def _fits(self, rows: int, slots: int) -> bool:
        table = self._decoder.table
        taken = len(table.request) - table.free_rows
        spare = table.pool.free - slots - taken - self.headroom * (taken + rows)
        return not taken or (rows <= table.free_rows and spare >= 0)

    def _start(self, level: Level, flow: Flow, request: Request, plan: Plan) -> None:
        level.start(flow, request)
        self._decoder.start(request)
        self.budget.label(request, flow)
        plan.started.append(request)
        if request.recorder:
            self._with_maps[request] = None
        if request.cost.encode > self.budget.size:
            self._long[level.priority].add(request)
        else:
            plan.short.append(request)
            self.budget.spend(level, request.cost.encode)

    def _preempt_for(self, level: Level, flow: Flow, request: Request, plan: Plan) -> bool:
        """Pauses a request of a lower priority, or of a flow that would still have more running."""
        for other in reversed(self.levels[level.priority :]):
            if other.running and (other is level or self._has_its_share(other, less=1)):
                heaviest = other.heaviest()
                victim = next(reversed(heaviest.running))
                is_fair = heaviest.load - victim.cost.step >= flow.load + request.cost.step
                if (is_fair or other is not level) and victim not in plan.started:
                    self.pause(victim)
                    return True
        return False

    def _slice(self, level: Level, plan: Plan, *, is_highest: bool) -> None:
        """In the highest priority, a slice comes on top of the step, so that others still start."""
        room = self.budget.size / min(2, len(level.flows)) if is_highest else 0
        is_alone = len(self._decoder.running) == sum(len(long.turns) for long in self._long)
        if found := self._long[level.priority].next_slice(room, is_alone=is_alone):
            plan.slices.append(found)
            if not is_highest:
                self.budget.credit[level.priority] -= found.units

    def _drop_hopeless(self, now: float) -> None:
        self._swept_at, lengths = now, self._decoder.table.length
        for request in list(self._decoder.running.values())[1:]:  # The oldest is let finish.
            if self.admission.is_hopeless(request, lengths.item(request.live[0]), now):
                self._refuse(request, self.admission.too_slow(now))
        for flow in [flow for level in self.levels for flow in level.flows.values()]:
            for request in list(islice(flow.waiting, _SWEEP_DEPTH)):
                if self.admission.is_hopeless(request, request.length, now):
                    self._refuse(request, self.admission.too_slow(now))

    def _grow_maps(self) -> None:
        if self._releases_seen != self._maps.releases:
            self._releases_seen = self._maps.releases
            for request in reversed(self._blocked):
                self.levels[request.origin.priority].unblock(request)
            self._blocked.clear()
        for request in list(self._with_maps):
            if not self._maps.grow(request, self._decoder.table.length.item(request.live[0]) + 1):
                self.pause(request)
                self._block(request)

    def _block(self, request: Request) -> None:
        self.levels[request.origin.priority].block(request)
        self._blocked[request] = None
