"""Finds the request that makes a shared pass fail, by halving the pass until it is alone."""

from collections.abc import Iterable, Sequence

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

    def left_out(self, requests: Iterable[Request]) -> list[Request]:
        """Those that must wait out a decoder pass. The groups take turns."""
        groups = self.apart(requests)
        self._turn += 1
        return [x for i, group in enumerate(groups) if i != self._turn % len(groups) for x in group]
