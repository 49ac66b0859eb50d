"""Encoder passes that are too long for one step. They run in slices, from pause to pause."""

from typing import NamedTuple

from heedful_server.engine.request import Request
from heedful_server.fair_queue import FairQueue

# A source that can be encoded within this many steps gets a slice in each, so that articles fill
# the batch. A longer one takes turns with the decoder, for equal times.
_FREE_STEPS = 12


class Slice(NamedTuple):
    request: Request
    pauses: int
    units: float


class LongSources:
    """Those of one priority. Callers take turns, and each one's cheapest source goes first."""

    def __init__(self) -> None:
        self.requests: dict[Request, float] = {}  # with their cost, which age makes up for
        self._callers = FairQueue[str]()
        self._sliced = 0.0  # the cost of all slices so far
        self._debt = 0.0  # the work that the decoder may do before the next slice

    def add(self, request: Request) -> None:
        self.requests[request] = self._sliced + request.cost.encode

    def remove(self, request: Request) -> None:
        self.requests.pop(request, None)
        request.encoding = None

    def next_slice(self, room: float, *, is_alone: bool) -> Slice | None:
        """None while the decoder, if it has any work, is still making up for the last slice."""
        if self._debt > 0 and not is_alone:
            return None
        by_cost = sorted(self.requests, key=self.requests.__getitem__, reverse=True)
        cheapest = {request.origin.caller: request for request in by_cost}
        request = cheapest[caller := next(self._callers.turns(cheapest))]
        each = request.cost.encode / request.cost.pauses
        pauses = max(1, int(room / each))
        units = pauses * each
        self._callers.charge(caller, units)
        self._sliced += units
        self._debt = units - (room if request.cost.encode <= _FREE_STEPS * room else 0)
        return Slice(request, pauses, units)

    def repay(self, units: float) -> None:
        self._debt = max(0, self._debt - units)
