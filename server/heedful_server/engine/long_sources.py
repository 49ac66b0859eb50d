"""Encoder passes that are too long for one step. They run in slices, from pause to pause."""

from typing import NamedTuple

from heedful_server.engine.request import Request

# A source that is encoded within so many steps gets their room for nothing, which fills the batch.
# A longer one takes turns with other work, for equal times.
_FREE_STEPS = 12


class Slice(NamedTuple):
    request: Request
    pauses: int
    units: float


class LongSources:
    """Those of one priority. The cheapest goes first, with age and a caller's others counted in."""

    def __init__(self) -> None:
        self.turns: dict[Request, float] = {}
        self._clock = 0.0  # the cost of all slices so far
        self._debt = 0.0  # the work that others may do before the next slice

    def add(self, request: Request) -> None:
        others = sum(other.origin.caller == request.origin.caller for other in self.turns)
        self.turns[request] = self._clock + (1 + others) * request.cost.encode

    def remove(self, request: Request) -> None:
        self.turns.pop(request, None)
        request.encoding = None

    def next_slice(self, room: float, *, is_alone: bool) -> Slice | None:
        """None while other work, if there is any, is still making up for the last slice."""
        if not self.turns or (self._debt > 0 and not is_alone):
            return None
        request = min(self.turns, key=self.turns.__getitem__)
        each = request.cost.encode / request.cost.pauses
        pauses = max(1, int(room / each))
        units = pauses * each
        self._clock += units
        self._debt = units - (room if request.cost.encode <= _FREE_STEPS * room else 0)
        return Slice(request, pauses, units)

    def repay(self, units: float) -> None:
        self._debt = max(0, self._debt - units)
