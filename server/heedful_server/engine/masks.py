"""Gives constrained requests the masks that their next steps wait for.

Most masks take a few microseconds, and are made between two steps. A grammar that is not compiled
yet or has proved heavy goes to a thread instead, and its request sits out until that is done.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeAlias

from heedful_model.constraints.grammar import Spellings
from heedful_model.constraints.guide import Guide
from heedful_model.constraints.vocabulary import Vocabulary
from heedful_server.engine.request import Request
from heedful_server.fair_queue import FairQueue

_STEP_SECONDS = 0.005  # that masks may add to one step

Work: TypeAlias = Callable[[], list[bytes]]


class Masks:
    def __init__(
        self, on_failure: Callable[[Request, Exception], None], on_seconds: Callable[[float], None]
    ) -> None:
        """`on_failure` must `remove` the request."""
        self.guides: dict[Request, Guide] = {}  # of the requests that have started
        self._fail, self._count = on_failure, on_seconds
        self._vocabularies: dict[str, Vocabulary] = {}
        self._pending: dict[Request, Future[list[bytes]]] = {}
        self._thread = _SharedThread(on_seconds)

    def learn(self, digest: str, spellings: Spellings) -> None:
        """Each front end sends these before its first constrained request."""
        self._vocabularies.setdefault(digest, Vocabulary(spellings))

    def add(self, request: Request) -> None:
        grammar, decoding = request.task.grammar, request.task.decoding
        if decoding.is_masked and request not in self.guides:
            assert grammar
            # The token that reaches the length limit ends the search, and could not be taken back.
            loose_below = decoding.rules.max_length - 1 if decoding.is_greedy else 0
            compiled = self._vocabularies[request.vocabulary].compiled(grammar)
            self.guides[request] = Guide(compiled, loose_below)

    def remove(self, request: Request) -> None:
        self.guides.pop(request, None)
        if future := self._pending.pop(request, None):
            future.cancel()

    def give(self) -> None:
        """Sets the masks that are ready or quick to make, and has the thread make the rest."""
        began = time.perf_counter()
        for request, guide in [x for x in self.guides.items() if x[0].search.needs_masks]:
            if future := self._pending.get(request):
                if future.done():
                    self._set(request, self._pending.pop(request).result)
                continue
            work = partial(guide.masks, request.search.live_tokens())
            if guide.compiled.is_quick and time.perf_counter() - began < _STEP_SECONDS:
                self._set(request, work)
            else:
                self._pending[request] = self._thread.submit(request.origin.caller, work)
        self._count(time.perf_counter() - began)

    def confirm(self) -> None:
        """Takes back what loose masks have let through. It must follow each pass at once."""
        began = time.perf_counter()
        for request, guide in [x for x in self.guides.items() if x[1].loose]:
            if (search := request.search).needs_masks and request not in self._pending:
                try:
                    if (masks := guide.confirm(*search.live_tokens())) is None:
                        search.retract()
                    elif masks:
                        search.set_masks(masks)
                except Exception as error:
                    self._fail(request, error)
        self._count(time.perf_counter() - began)

    def wait(self, seconds: float) -> None:
        """For a step that has nothing else to do: waits for the thread's next masks."""
        if self._pending and wait(self._pending.values(), seconds, FIRST_COMPLETED).done:
            self.give()

    def _set(self, request: Request, work: Work) -> None:
        try:
            request.search.set_masks(work())
        except Exception as error:
            self._fail(request, error)


class _SharedThread:
    """Callers get equal shares of its time. It starts with the first piece of work."""

    def __init__(self, on_seconds: Callable[[float], None]) -> None:
        self._pool, self._lock = ThreadPoolExecutor(1, "masks"), threading.Lock()
        self._waiting: dict[str, deque[tuple[Work, Future[list[bytes]]]]] = {}
        self._callers, self._count = FairQueue[str](), on_seconds

    def submit(self, caller: str, work: Work) -> Future[list[bytes]]:
        future = Future[list[bytes]]()
        with self._lock:
            self._waiting.setdefault(caller, deque()).append((work, future))
        self._pool.submit(self._take_turn)
        return future

    def _take_turn(self) -> None:
        with self._lock:
            caller = next(self._callers.turns(self._waiting))
            work, future = self._waiting[caller].popleft()
            if not self._waiting[caller]:
                del self._waiting[caller]
        began = time.perf_counter()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
        self._callers.charge(caller, seconds := time.perf_counter() - began)
        self._count(seconds)
