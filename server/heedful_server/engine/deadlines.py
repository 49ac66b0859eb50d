"""The one test of a deadline, and the one sign of overload."""

import math
from collections.abc import Sequence

from heedful_server.engine.costs import CostModel
from heedful_server.engine.flows import Level
from heedful_server.errors import Overloaded
from heedful_server.messages import Origin

# In an overload, a call must have this many times its expected time. Later calls will slow it down,
# and the model's time can go to others that are sure to fit.
_OVERLOAD_MARGIN = 2
_OVERLOAD_SECONDS = 1  # after a refusal, for that priority and the lower ones


class Deadlines:
    """Admission asks it when a call arrives, and the scheduler again before a request starts."""

    def __init__(self, costs: CostModel, levels: Sequence[Level]) -> None:
        self._costs, self._levels = costs, levels
        self._overloaded_until = [-math.inf] * len(levels)  # by priority

    def refusal(
        self, origin: Origin, now: float, work: float, steps: float, ahead: float = 0
    ) -> Overloaded | None:
        """Refuses `work` that takes this many `steps`, if the work `ahead` of it makes it late."""
        costs, left = self._costs, origin.deadline - now
        running = sum(level.load for level in self._levels[: origin.priority + 1])
        alone = costs.unit_seconds * (work + steps * costs.fixed)
        expected = alone + costs.unit_seconds * (ahead + steps * running)
        is_overloaded = now < max(self._overloaded_until[: origin.priority + 1])
        margin = _OVERLOAD_MARGIN if is_overloaded else 1
        if (excess := margin * expected - left) <= 0:
            return None
        state = f"this call would take about {expected:.3g} s, and has {max(left, 0):.3g} s left"
        if alone > origin.deadline - origin.arrived or not (ahead or running or is_overloaded):
            return Overloaded("QUEUE_TOO_SLOW", state, retry_after=None)  # Load is not the cause.
        self._overloaded_until[origin.priority] = now + _OVERLOAD_SECONDS
        return Overloaded("QUEUE_TOO_SLOW", state, min(excess, _OVERLOAD_SECONDS))
