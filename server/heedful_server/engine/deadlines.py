"""The one test of a deadline, and the one sign of overload."""

import math
from collections.abc import Sequence

from heedful_server.engine.costs import CostModel
from heedful_server.engine.flows import Level
from heedful_server.errors import Overloaded
from heedful_server.messages import Origin

# The expected time is multiplied by one of these. A model with room to spare loses nothing by
# hoping for a short output. In an overload, later calls will slow this one down, and the time can
# go to others that are sure to fit.
_CALM_MARGIN, _OVERLOAD_MARGIN = 0.7, 2
_OVERLOAD_SECONDS = 1  # after a refusal, for that priority and the lower ones
_LONGEST_RETRY_SECONDS = 5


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
        step = costs.fixed + sum(level.load for level in self._levels[: origin.priority + 1])
        expected = costs.unit_seconds * (ahead + work + steps * step)
        is_overloaded = now < max(self._overloaded_until[: origin.priority + 1])
        margin = _OVERLOAD_MARGIN if is_overloaded else _CALM_MARGIN
        if (excess := margin * expected - left) <= 0:
            return None
        state = f"this call would take about {expected:.3g} s, and has {max(left, 0):.3g} s left"
        if _CALM_MARGIN * costs.unit_seconds * work > left > 0:  # even with the model to itself
            return Overloaded("QUEUE_TOO_SLOW", state, retry_after=None)
        self._overloaded_until[origin.priority] = now + _OVERLOAD_SECONDS
        return Overloaded("QUEUE_TOO_SLOW", state, min(excess, _LONGEST_RETRY_SECONDS))
