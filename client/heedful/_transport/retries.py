"""Whether, where and when to try a call again. Nothing here waits, so both clients share it."""

import copy
import logging
import math
import random
import time
from typing import Any, Generic, Self, TypeVar, cast

import grpc

from heedful._transport.endpoint import Endpoint, Route
from heedful._wire.calls import Call
from heedful._wire.status import translate
from heedful.errors import HeedfulError, ResourceExhaustedError, UnavailableError

log = logging.getLogger("heedful")
T = TypeVar("T")

# All in seconds.
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
# How long to retry an unreachable server: longer if it has answered, since it may be restarting.
PATIENCE, RESTART_PATIENCE = 0.3, 10.0
LAST_ATTEMPT = 0.1  # a pause leaves this much of the timeout for the attempt after it


class Attempts(Generic[T]):
    """One call's attempts, in rounds: each replica is tried at once, and then comes a pause."""

    def __init__(self, endpoint: Endpoint, call: Call[T]) -> None:
        self._endpoint, self.call = endpoint, call
        timeout = endpoint.timeout if call.sending.timeout is None else call.sending.timeout
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._backoff = FIRST_PAUSE
        self._give_up_at: float | None = None  # set while nothing answers
        # Of this round:
        self._route: Route | None = None
        self._tried: set[Route] = set()
        self._refusal: HeedfulError | None = None

    def fork(self) -> Self:
        """For part of a batch that goes on alone, with the same deadline and history."""
        fork = copy.copy(self)
        fork._tried = set(self._tried)
        return fork

    def start(self) -> Any:
        """Makes the next attempt, and returns whatever gRPC does for this kind of call."""
        route = self._route or self._endpoint.next_route(())
        assert route is not None
        self._tried.add(route)
        method = self._endpoint.method(route, self.call.method)
        timeout = None if self._deadline == math.inf else self._deadline - time.monotonic()
        metadata = [*self._endpoint.metadata, *self.call.sending.metadata]
        return method(self.call.request, timeout=timeout, metadata=metadata)

    def answered(self) -> None:
        self._endpoint.answers, self._give_up_at = True, None

    def read(self, reply: Any) -> T:
        self.answered()
        return self.call.read(reply)

    def pause_after(self, failure: BaseException) -> float:
        """The seconds until the next attempt. Raises the call's error if there is to be none."""
        self._endpoint.check_open()  # After close(), gRPC raises errors of several kinds.
        if not isinstance(failure, grpc.RpcError):
            raise failure
        # Both the blocking and the asyncio failures have the methods of a finished call.
        call = cast(grpc.Call, failure)
        return self.pause_after_error(translate(call, self._endpoint.target, self._endpoint.proxy))

    def pause_after_error(self, error: HeedfulError) -> float:
        if error.reason or error.retry_after is not None:
            self.answered()
            self._refusal = error
        if not (self._endpoint.retry and is_transient(error)):
            raise error from None

        self._route = self._endpoint.next_route(self._tried)
        if not self._route and not self._refusal:
            self._route = self._endpoint.plain_route(self._tried)
        if self._route and time.monotonic() < self._deadline:
            return 0
        return self._end_round(self._refusal or error)

    def _end_round(self, error: HeedfulError) -> float:
        now = time.monotonic()
        if not self._refusal:
            patience = RESTART_PATIENCE if self._endpoint.answers else PATIENCE
            self._give_up_at = self._give_up_at or now + patience
            if now >= self._give_up_at:
                self._endpoint.answers = False
                raise error from None

        least = error.retry_after or 0
        pause = max(least, self._backoff) * random.uniform(1, 1.5)
        pause = min(pause, self._deadline - LAST_ATTEMPT - now)
        if pause < least:
            raise error from None
        if self._refusal:
            log.info("%s", error, extra={"reason": error.reason})
        self._backoff = min(2 * self._backoff, LONGEST_PAUSE)
        self._route, self._tried, self._refusal = None, set(), None
        return pause


def is_transient(error: HeedfulError) -> bool:
    if isinstance(error, ResourceExhaustedError):
        return error.retry_after is not None  # Without it, the message was too large.
    return isinstance(error, UnavailableError)
