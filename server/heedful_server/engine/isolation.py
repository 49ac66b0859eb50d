"""Finds the request that makes a shared pass fail, by halving the pass until it is alone."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from heedful_model.backends.batch import Ints
from heedful_server.engine.request import Request


class Isolation:
    """Requests share a pass only with those of their own group. Usually, there is only one."""

    def __init__(self) -> None:
        self.groups: dict[Request, object] = {}  # of the suspects
        self._turn = 0

    def halve(self, requests: Sequence[Request]) -> None:
        """If neither half fails, the pass was too large, and so they stay apart to the end."""
        halves = object(), object()
        self.groups |= {x: halves[2 * index >= len(requests)] for index, x in enumerate(requests)}

    def apart(self, requests: Iterable[Request]) -> list[list[Request]]:
        found: dict[object, list[Request]] = {}
        for request in requests:
            found.setdefault(self.groups.get(request), []).append(request)
        return list(found.values())

    def narrow(
        self,
        rows: Ints,
        owners: Ints,
        backlogs: Mapping[Request, int],
        running: Mapping[int, Request],
    ) -> tuple[Ints, dict[Request, int]]:
        """The part of a decoder pass that is of one group. The groups take turns."""
        groups = self.apart([*map(running.__getitem__, np.unique(owners).tolist()), *backlogs])
        self._turn += 1
        group = groups[self._turn % len(groups)]
        kept = np.isin(owners, [request.owner for request in group])
        return rows[kept], {request: backlogs[request] for request in group if request in backlogs}
