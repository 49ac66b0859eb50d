"""Admits or refuses each call to one model, and then keeps its requests within every limit.

It runs on the main process's event loop, between all front ends and the engine's thread. So its
counts are the only ones, and it answers even while the engine is in a long step.
"""

import time
from collections.abc import Callable

from heedful_server.config import MIB
from heedful_server.engine.ledger import AdmittedCall, Ledger
from heedful_server.engine.request import Enqueue
from heedful_server.engine.runner import ModelRunner
from heedful_server.errors import Overloaded
from heedful_server.fair_queue import FairQueue
from heedful_server.messages import (
    PRIORITY_RATIO,
    Admit,
    Decision,
    Ending,
    Forget,
    Leave,
    Origin,
    Shape,
    Spell,
    StepReport,
    Submit,
    ToAdmission,
    ToFrontEnd,
)

# One call may have this many places, and no more than this part of the queue. That is enough to
# fill a step, and it keeps the caller's next call from waiting behind all of a long one.
_MAX_PLACES_PER_CALL, _QUEUE_SHARE = 32, 1 / 4


class Admission:
    def __init__(
        self,
        runner: ModelRunner,
        max_places: int,
        max_bytes: int,
        to_engine: Callable[[Enqueue | Forget | Spell], None],
        to_front_end: Callable[[int, ToFrontEnd], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.ledger = Ledger()
        self._model, self._costs, self._maps = runner.key, runner.costs, runner.maps
        self._deadlines, self._clock = runner.scheduler.deadlines, clock
        self._max_places, self._max_bytes = max_places, max_bytes
        self._places_per_call = max(1, min(_MAX_PLACES_PER_CALL, int(max_places * _QUEUE_SHARE)))
        self._to_engine, self._to_front_end = to_engine, to_front_end
        self._owners: dict[int, AdmittedCall] = {}  # by a request's id
        self._holding: dict[AdmittedCall, None] = {}  # the calls whose requests need more places
        self._free_places = FairQueue[AdmittedCall]()

    def receive(self, message: ToAdmission) -> None:
        if isinstance(message, Admit):
            if (refusal := self._admit(message)) or not message.shapes:
                self._decide(message.origin, refusal)
        elif isinstance(message, Spell):
            self._to_engine(message)
        elif isinstance(message, Forget):
            if message.id in self._owners:
                self._forget(message.id)
        elif call := self.ledger.calls.get(message.call):
            if isinstance(message, Submit):
                self._hold(call, message)
            else:
                self._close(call)

    def report(self, report: StepReport) -> None:
        """Counts what a step has changed, and passes its news on to the front ends."""
        for number in report.started:
            # One that has lost its place meanwhile will be cancelled, and must start again.
            if (call := self._owners.get(number)) and number in call.waiting:
                call.running[number] = enqueue = call.waiting.pop(number)
                call.has_begun, work = True, enqueue.cost.total
                self.ledger.count(call, places=-1, running=1, work=-work, queued_work=-work)
        for news in report.news:
            if call := self._owners.get(news.id):
                self._to_front_end(call.origin.front_end, news)
                if isinstance(news, Ending):
                    if news.id in call.waiting and not call.open[news.id]:
                        self._to_engine(Forget(self._model, news.id))  # It may be queued again.
                    self._take_out(call, news.id)
                    if not call.open[news.id]:
                        del call.open[news.id], self._owners[news.id]

    def drop(self, front_end: int) -> None:
        """Ends the calls of a front end that has died."""
        for call in [x for x in self.ledger.calls.values() if x.origin.front_end == front_end]:
            self.receive(Leave(self._model, call.origin.call))

    def fill_queue(self) -> None:
        """Gives the free places to held requests. Call it after any messages or reports."""
        if self._holding:
            self._make_way_for_overdrawn()
        if not self._holding or self.ledger.places >= self._max_places:
            return
        wanting = dict(self._holding)
        for call in self._free_places.turns(wanting):
            if self._has_room_for(call):
                self._enqueue(call)
                self._free_places.charge(call, call.origin.priority.price)
            else:
                del wanting[call]

    def _admit(self, message: Admit) -> Overloaded | None:
        ledger, origin = self.ledger, message.origin
        call, displaced = ledger.calls.get(origin.call), None
        if not call:
            self.fill_queue()  # Calls that were admitted before have the first claim.
            if ledger.is_at_its_limit(origin):
                state = f"this key has its limit of {origin.limit} requests in progress"
                return Overloaded("KEY_LIMIT", state)
            # Its own size does not count, or small calls would keep a large one out for ever. And
            # a caller may always use the bytes that go with one place.
            own_bytes = ledger.bytes_of[origin.caller] + message.size
            if ledger.bytes >= self._max_bytes and own_bytes > self._max_bytes / self._max_places:
                return Overloaded("QUEUE_BYTES_FULL", f"{ledger.bytes / MIB:.1f} MiB are waiting")
            is_full = ledger.places >= self._max_places
            if is_full and not (displaced := next(ledger.giving_way_to(origin), None)):
                return self._queue_full()

        work, steps, requests = 0.0, 0.0, sum(message.shapes.values())
        for shape, count in message.shapes.items():
            # A call of many is not refused on a mere guess, which it would never get to correct.
            cost = self._costs.of(shape, unseen_ratio=requests == 1)
            work, steps = work + count * cost.total, max(steps, cost.steps)
        if call:
            ledger.count(call, work=-call.work)
        if requests and (refusal := self._too_slow(origin, requests, work, steps)):
            return refusal

        if displaced:
            self._displace(displaced)
        if call:
            ledger.count(call, work=work)
        else:
            ledger.open(call := AdmittedCall(origin, message.size), work)
        call.requests = requests
        return None

    def _too_slow(
        self, origin: Origin, requests: int, work: float, steps: float
    ) -> Overloaded | None:
        """Adds up the work that others will get before this call is done, and asks the deadline."""
        ledger, flow = self.ledger, self.ledger.flow_of(origin)
        *higher, level = ledger.levels[: origin.priority + 1]
        others = sum(x.running + x.places for x in (*higher, level)) - (origin.call in ledger.calls)
        if requests == 1 and not others:
            return None  # Trying it delays nobody.
        if not any(totals.running for totals in ledger.levels):
            self._costs.forget_slow_steps()
        # It waits behind its flow's queue, and then takes turns with the flow's other calls.
        ahead = min(flow.work, flow.queued_work + work * len(flow.calls))
        own = ahead + work
        ahead += min(level.work - flow.work, own * len(ledger.queued_flows[origin.priority]))
        ahead += min(sum(above.work for above in higher), own * PRIORITY_RATIO)
        return self._deadlines.refusal(origin, self._clock(), work, steps, ahead)

    def _displace(self, call: AdmittedCall) -> None:
        """Takes a place from a call. It is refused only if that loses no work and was its last."""
        if call.waiting and (call.has_begun or call.places > 1):
            self._recall(call, next(reversed(call.waiting)))
        else:
            self._decide(call.origin, self._queue_full())

    def _make_way_for_overdrawn(self) -> None:
        """Requests that lack memory for maps wait for one call, so they must not keep it out."""
        ledger, origin = self.ledger, self._maps.overdrawn
        call = origin and ledger.calls.get(origin.call)
        if not (call and call.held) or call.waiting or call.running:
            return
        for other in reversed(ledger.calls.values()):
            is_limited = ledger.is_at_its_limit(call.origin)
            if other.origin.caller == call.origin.caller or not is_limited:
                numbers = [*other.waiting, *(other.running if is_limited else ())]
                with_maps = [number for number in numbers if other.open[number]]
                if with_maps and not self._has_room_for(call):
                    self._recall(other, with_maps[0])
        if self._has_room_for(call):
            self._enqueue(call)

    def _recall(self, call: AdmittedCall, number: int) -> None:
        """Takes a request back from the engine, and holds it until there is room again."""
        call.held.appendleft(call.waiting.get(number) or call.running[number])
        self._holding[call] = None
        self._take_out(call, number)
        self._to_engine(Forget(self._model, number))

    def _decide(self, origin: Origin, refusal: Overloaded | None) -> None:
        if refusal and (call := self.ledger.calls.get(origin.call)):
            self._close(call)
        self._to_front_end(origin.front_end, Decision(origin.call, refusal))

    def _hold(self, call: AdmittedCall, submit: Submit) -> None:
        is_first, cost = call.is_being_read, self._costs.of(Shape.of(submit.task))
        call.held.append(Enqueue(submit, call.origin, cost, is_first and call.requests == 1))
        call.open[submit.id] = bool(submit.task.returns_arrays or submit.task.align)
        self._owners[submit.id], self._holding[call] = call, None
        if is_first:  # It takes the place that the call has had.
            call.is_being_read = False
            self._enqueue(call, new_places=0)

    def _has_room_for(self, call: AdmittedCall) -> bool:
        has_place = call.places < self._places_per_call and self.ledger.places < self._max_places
        return bool(call.held) and has_place and not self.ledger.is_at_its_limit(call.origin)

    def _enqueue(self, call: AdmittedCall, new_places: int = 1) -> None:
        enqueue = call.held.popleft()
        if not call.held:
            del self._holding[call]
        call.waiting[enqueue.submit.id] = enqueue
        self.ledger.count(call, places=new_places, queued_work=enqueue.cost.total)
        self._to_engine(enqueue)

    def _take_out(self, call: AdmittedCall, number: int) -> None:
        """Stops counting a request, wherever it is."""
        if call.running.pop(number, None):
            self.ledger.count(call, running=-1)
        elif enqueue := call.waiting.pop(number, None):
            self.ledger.count(call, places=-1, queued_work=-enqueue.cost.total)
        elif enqueue := next((x for x in call.held if x.submit.id == number), None):
            call.held.remove(enqueue)
            if not call.held:
                del self._holding[call]

    def _forget(self, number: int) -> None:
        call = self._owners.pop(number)
        del call.open[number]
        self._take_out(call, number)
        self._to_engine(Forget(self._model, number))

    def _close(self, call: AdmittedCall) -> None:
        call.held.clear()
        self._holding.pop(call, None)
        for number in list(call.open):
            self._forget(number)
        self.ledger.close(call)

    def _queue_full(self) -> Overloaded:
        return Overloaded("QUEUE_FULL", f"{self._max_places} requests are waiting")
