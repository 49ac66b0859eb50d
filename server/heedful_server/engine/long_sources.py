"""Encoder passes that are too long for one step. They run a few sublayers at a time."""

from typing import NamedTuple

from heedful_server.engine.request import Request


class Slice(NamedTuple):
    request: Request
    sublayers: int
    units: float


class LongSources:
    """Those of one priority. The cheapest goes first, with age and a caller's others counted in."""

    def __init__(self, sublayers: int) -> None:
        self.turns: dict[Request, float] = {}
        self._sublayers = sublayers
        self._clock = 0.0  # the cost of all slices so far
        self._debt = 0.0  # of a sublayer that took more than its room

    def add(self, request: Request) -> None:
        others = sum(other.origin.caller == request.origin.caller for other in self.turns)
        self.turns[request] = self._clock + (1 + others) * request.cost.encode

    def remove(self, request: Request) -> None:
        self.turns.pop(request, None)
        request.sublayers = None

    def next_slice(self, room: float, *, is_alone: bool) -> Slice | None:
        """None while other work, if there is any, is still making up for an oversized slice."""
        if not self.turns or (self._debt > 0 and not is_alone):
            return None
        request = min(self.turns, key=self.turns.__getitem__)
        each = request.cost.encode / self._sublayers
        sublayers = max(1, int(room / each))
        self._clock += sublayers * each
        self._debt = sublayers * each - room
        return Slice(request, sublayers, sublayers * each)

    def repay(self, units: float) -> None:
        self._debt = max(0, self._debt - units)
