"""Finds the request that makes a shared pass fail, by halving the pass until it is alone."""

from collections.abc import Iterable, Sequence

from heedful_server.engine.request import Request


def groups(requests: Iterable[Request]) -> Iterable[list[Request]]:
    """The requests that may share a pass. Unless one has failed, that is all of them."""
    found: dict[object, list[Request]] = {}
    for request in requests:
        found.setdefault(request.group, []).append(request)
    return found.values()


def halve(requests: Sequence[Request]) -> None:
    """If neither half fails, the pass was too large, and so they stay apart to the end."""
    halves = object(), object()
    for index, request in enumerate(requests):
        request.group = halves[2 * index >= len(requests)]


def reunite(requests: Iterable[Request]) -> None:
    """For when the culprit has been found."""
    for request in requests:
        request.group = None
