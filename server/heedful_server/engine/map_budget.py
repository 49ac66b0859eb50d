"""Memory for attention maps, over all models, which requests take as their maps grow."""

from collections import Counter

from heedful_server.engine.request import Request
from heedful_server.messages import Origin

_COPIES = 3  # of a map that exist at once, between the steps that make it and the socket
_PLENTY = 1 / 8  # of the budget. While no more is used, a request may take memory ahead of need.


class MapBudget:
    """A caller may hold no more than is left free, so that it never shuts the others out.

    One call at a time may go beyond that, to whatever it needs, so that some call can always
    finish. It counts for at most half of the budget.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self.releases = 0  # When this changes, a request that was turned down may ask again.
        self._held: dict[int, tuple[Origin, int]] = {}  # by a request's id: whose, and its bytes
        self._callers, self._calls = Counter[object](), Counter[object]()
        self.overdrawn: Origin | None = None

    def grow(self, request: Request, length: int, *, is_ahead: bool = False) -> bool:
        """Whether the request has memory for hypotheses of this length, or can take it now."""
        origin, held = self._held.get(request.id, (request.origin, 0))
        size = _COPIES * request.task.map_bytes([length - 1] * request.task.decoding.width)
        if size <= held:
            return True
        if is_ahead and self.used + size - held > _PLENTY * self.capacity:
            return False
        if not self._has_room(origin, size - held):
            if self.overdrawn and self.overdrawn.call != origin.call:
                return False
            self.overdrawn = origin
        self._held[request.id] = origin, size
        self._count(origin, size - held)
        return True

    def release(self, number: int) -> None:
        if number in self._held:
            origin, size = self._held.pop(number)
            self._count(origin, -size)
            self.releases += 1
            if self.overdrawn and self.overdrawn.call not in self._calls:
                self.overdrawn = None

    def _has_room(self, origin: Origin, more: int) -> bool:
        used, own = self.used, self._callers[origin.caller]
        if overdrawn := self.overdrawn:
            used -= max(0, self._calls[overdrawn.call] - self.capacity // 2)
            own -= self._calls[overdrawn.call] * (overdrawn.caller == origin.caller)
        return own + more <= self.capacity - used - more

    def _count(self, origin: Origin, size: int) -> None:
        self.used += size
        for totals, name in ((self._callers, origin.caller), (self._calls, origin.call)):
            totals[name] += size
            if not totals[name]:
                del totals[name]
