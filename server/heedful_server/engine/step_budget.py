"""How long a step may be, and how its time is shared.

The highest priority that has work gets the step. Lower ones get what keeps it short, though never
nothing. Within a priority, callers get equal parts.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Ints
from heedful_model.decoding.table import HypothesisTable
from heedful_server.engine.flows import Flow, Level
from heedful_server.engine.request import Request
from heedful_server.messages import Priority

# In multiples of a step's fixed cost.
_ALONE = 24  # for a single flow, which wants throughput
_SHARED = 10  # when flows compete, or deadlines are being missed
_BESIDE_HIGHER = 1.25  # up to which lower priorities may fill a step
_LOWER_SHARE = 1 / 12  # of a step, which they get in any case
_LEAST_BACKLOG = 32  # tokens that a request feeds at a time
_SHARED_SECONDS = 10  # for which steps stay short after flows competed: a caller tends to come back


class StepBudget:
    def __init__(self, table: HypothesisTable, fixed: float) -> None:
        self.size = self.spent = 0.0  # of this step
        self.credit = [0.0] * len(Priority)  # what each may still spend; a debt carries over
        self._table, self.fixed, self._shared_until = table, fixed, -math.inf
        self._row_priority, self._row_flow = np.zeros((2, len(table.request)), np.int64)
        self._row_cost = np.zeros(len(table.request))

    def open(self, active: Sequence[Level], now: float, *, congested: bool) -> None:
        """Begins a step. `active` are the levels that have work, the highest first."""
        if sum(len(level.flows) for level in active) > 1:
            self._shared_until = now + _SHARED_SECONDS
        shared = congested or now < self._shared_until
        self.size, self.spent = self.fixed * (_SHARED if shared else _ALONE), 0.0
        above = 0.0
        for level in active:
            if level is active[0]:
                self.credit[level.priority] = room = self.size
            else:
                room = max(_BESIDE_HIGHER * self.fixed - above, _LOWER_SHARE * (self.fixed + above))
                self.credit[level.priority] = min(self.credit[level.priority], 0) + room
            above += min(room, level.load + level.work)

    def spend(self, level: Level, units: float) -> None:
        self.credit[level.priority] -= units
        self.spent += units

    def may_start(self, level: Level, flow: Flow, request: Request) -> bool:
        """Whether the level has room for another request, or owes it to a flow below its share."""
        if level.load < self.credit[level.priority] or not flow.running:
            return True
        return len(level.flows) > 1 and flow.load + request.cost.step <= self.size / len(
            level.flows
        )

    def label(self, request: Request, flow: Flow) -> None:
        """Notes whose the rows of a request are, when it has started."""
        rows = request.rows.item() if len(request.rows) == 1 else request.rows
        self._row_priority[rows], self._row_flow[rows] = request.origin.priority, flow.number
        self._row_cost[rows] = request.cost.row

    def choose_rows(self, rows: Ints, running: Sequence[Level]) -> Ints:
        """Of the rows that are ready, those that step. The others keep their slots and wait."""
        for level in running:
            is_over = level.load > self.credit[level.priority] and len(level.flows) > 1
            if is_over or len(running) > 1:
                rows, units = self._ration(rows, level, is_highest=level is running[0])
            else:
                units = float(self._row_cost[rows].sum())
            self.spend(level, units)
        return rows

    def choose_backlogs(
        self, behind: Sequence[Request], running: Sequence[Level]
    ) -> dict[Request, int]:
        """How many tokens each request that is catching up may feed."""
        chosen: dict[Request, int] = {}
        for level in running:
            own = [request for request in behind if request.origin.priority == level.priority]
            for index, request in enumerate(own):
                credit = self.credit[level.priority]
                if credit <= 0 and (chosen or level is not running[0]):
                    break
                share = int(credit / (len(own) - index) / request.cost.row)
                chosen[request] = tokens = min(request.next_backlog(), max(share, _LEAST_BACKLOG))
                self.spend(level, tokens * request.cost.row)
        return chosen

    def _ration(self, rows: Ints, level: Level, *, is_highest: bool) -> tuple[Ints, float]:
        """Drops the level's rows that its credit does not cover, and gives the cost of the rest.

        Each flow's oldest requests go first. In the highest level, each steps at least one.
        """
        own = (self._row_priority[rows] == level.priority).nonzero()[0]
        owners = self._table.owner[rows[own]]
        _, firsts, request_of = np.unique(owners, return_index=True, return_inverse=True)
        costs = np.bincount(request_of, self._row_cost[rows[own]])
        before = _sums_before(costs, self._row_flow[rows[own[firsts]]])
        order, chosen = before.argsort(kind="stable"), np.empty(len(costs), np.bool_)
        chosen[order] = costs[order].cumsum() - costs[order] < self.credit[level.priority]
        chosen |= is_highest & (before == 0)
        return np.delete(rows, own[~chosen[request_of]]), costs[chosen].sum()


def _sums_before(values: NDArray[np.generic], groups: Ints) -> NDArray[np.float64]:
    """For each value, the sum of the earlier ones in its group."""
    order, result = groups.argsort(kind="stable"), np.empty(len(values))
    sums = np.concatenate(([0], values[order].cumsum()))
    result[order] = sums[:-1] - sums[groups[order].searchsorted(groups[order])]
    return result
