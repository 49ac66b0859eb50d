"""Fair queueing, for every resource that is shared: the device, a batch, the queue and threads."""

import heapq
from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

P = TypeVar("P")


class FairQueue(Generic[P]):
    """Gives the next turn to the party that has been charged the least.

    The clock shows what a party would have been charged if all who wait had been served evenly. A
    newcomer starts at the clock, so nobody earns credit by staying away, or sheds a debt by it.
    """

    def __init__(self) -> None:
        self._charged: dict[P, float] = {}
        self._clock, self._parties = 0.0, 1

    def turns(self, waiting: Collection[P]) -> Iterator[P]:
        """Yields the party whose turn it is, until the caller has taken all out of `waiting`."""
        charged, clock = self._charged, self._clock
        self._charged = {party: amount for party, amount in charged.items() if amount > clock}
        self._charged |= {party: charged.get(party, clock) for party in waiting}
        heap = [(self._charged[party], order, party) for order, party in enumerate(waiting)]
        heapq.heapify(heap)
        while heap:
            _, order, party = heapq.heappop(heap)
            self._parties = len(heap) + 1
            yield party
            if party in waiting:
                heapq.heappush(heap, (self._charged[party], order, party))

    def charge(self, party: P, amount: float) -> None:
        self._charged[party] = self._charged.get(party, self._clock) + amount
        self._clock += amount / self._parties
