"""One model's continuous batch."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

from heedful_model.backends.base import Steps
from heedful_model.decoding.decoder import Collected, Decoder, Launched
from heedful_model.decoding.task import Outcome
from heedful_model.errors import DeviceLost
from heedful_model.model import Model
from heedful_server.engine.costs import CostModel
from heedful_server.engine.isolation import Isolation
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.masks import Masks
from heedful_server.engine.reports import Reporter
from heedful_server.engine.request import Enqueue, Request
from heedful_server.engine.scheduler import Choice, Plan, Scheduler
from heedful_server.monitoring.metrics import EngineMetrics

log = logging.getLogger(__name__)

_MASK_WAIT = 0.002  # seconds, and so the longest that an idle step keeps a message waiting


class ModelRunner:
    def __init__(
        self,
        key: str,
        model: Model,
        maps: MapBudget,
        metrics: EngineMetrics,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.key, self.model, self.maps, self._clock = key, model, maps, clock
        backend, vocab_size = model.backend, model.architecture.vocab_size
        self.decoder = Decoder[Request](backend, vocab_size, model.defaults.end_tokens)
        self.costs = CostModel(model.architecture, backend)
        self.reporter = Reporter(key, metrics)
        self.scheduler = Scheduler(self.decoder, self.costs, maps, self._end, self.reporter.paused)
        self.masks = Masks(self._end, metrics.masked)
        self.requests: dict[int, Request] = {}
        self._isolation = Isolation()
        self._in_flight: Launched | None = None

    @property
    def busy(self) -> bool:
        return bool(self._in_flight) or self.scheduler.has_work

    def add(self, enqueue: Enqueue) -> None:
        self.requests[enqueue.submit.id] = request = Request(enqueue, self.decoder.searches)
        self.scheduler.add(request, self._clock())

    def cancel(self, number: int) -> None:
        """Forgets a request, which may have ended already."""
        if request := self.requests.pop(number, None):
            self.scheduler.remove(request)
            self.masks.remove(request)
            self.reporter.streams.pop(request, None)
            self._isolation.groups.pop(request, None)

    def step(self, seconds: float = 0, interrupt: bytearray | None = None) -> None:
        """Takes a step. While nothing needs Python, a back end that can may go on for `seconds`.

        Another thread ends that by setting `interrupt[0]`.
        """
        began, scheduler, costs = self._clock(), self.scheduler, self.costs
        plan = scheduler.plan(began, in_flight=bool(self._in_flight))
        for request in plan.started:
            self.reporter.started(request, began)
            self.masks.add(request)
        self._encode(plan)
        if self.masks.guides:
            began += self._give_masks(may_wait=seconds > 0 and not (plan.slices or self._in_flight))
            seconds = 0  # Each of their steps needs new ones.
        choice = scheduler.compose()
        if choice and self._isolation.groups:
            choice = self._isolate(choice)

        load = sum(level.load for level in scheduler.levels)
        if choice and choice.holds and self.decoder.stepper:
            seconds = min(seconds, self.reporter.next_news_at - self._clock())
            steps = self._take_steps(seconds, interrupt or bytearray(1))
        else:
            steps = self._take_step(choice)

        if self.masks.guides and not (steps.rows or plan.short or plan.slices):
            return  # All were waiting for masks, which says nothing of the device's speed.
        # An encoder pass reads about half as many weights as the decoder's.
        units = costs.fixed * (len(steps.rows) + bool(plan.short) / 2) + scheduler.spent
        units += load * len(steps.rows[1:]) + steps.drafted + sum(x.units for x in plan.slices)
        costs.observe_step(units, elapsed := self._clock() - began)
        self.reporter.metrics.stepped(elapsed, *steps)

    def _give_masks(self, *, may_wait: bool) -> float:
        """Returns the seconds for which it has waited, which were no work."""
        self.masks.give()
        if not may_wait or self.decoder.catching_up or self.decoder.searches.ready_rows():
            return 0
        began = self._clock()
        self.masks.wait(_MASK_WAIT)
        return self._clock() - began

    def _encode(self, plan: Plan) -> None:
        for group in self._isolation.apart(plan.short):
            try:
                deque(self.decoder.encode(group), maxlen=0)
            except Exception as error:
                self._failed(group, error)
            else:
                self._after_encoding(group)
        for request, pauses, _ in plan.slices:
            request.encoding = request.encoding or self.decoder.encode([request])
            try:
                if sum(1 for _ in islice(request.encoding, pauses)) < pauses:
                    self.scheduler.encoded(request)
                    self._after_encoding([request])
            except Exception as error:
                self._failed([request], error)

    def _after_encoding(self, requests: Sequence[Request]) -> None:
        self.reporter.encoded(requests, self._clock())
        for request in requests:
            if request.task.states:
                self._end(request, self.decoder.outcome(request))

    def _isolate(self, choice: Choice) -> Choice:
        resting = set(choice.resting) - choice.backlogs.keys()
        waiting = set(self._isolation.left_out(x for x in self._encoded() if x not in resting))
        backlogs = {x: most for x, most in choice.backlogs.items() if x not in waiting}
        return Choice([*choice.resting, *waiting], backlogs, holds=False)

    def _take_steps(self, seconds: float, interrupt: bytearray) -> Steps:
        try:
            collected, steps = self.decoder.take_steps(seconds, interrupt)
        except Exception as error:
            self._failed(self._encoded(), error)
            return Steps([], [])
        self._report(collected)
        return steps

    def _take_step(self, choice: Choice | None) -> Steps:
        launched = self._launch(choice) if choice else None
        steps = Steps([launched.contents.rows] if launched else [], [])
        if self.model.backend.overlaps:  # The device works on this pass while we collect the last.
            launched, self._in_flight = self._in_flight, launched
        if launched:
            self._collect(launched)
        return steps

    def _launch(self, choice: Choice) -> Launched | None:
        contents = None
        try:
            contents = self.decoder.compose(choice.resting, choice.backlogs)
            return self.decoder.launch(contents)
        except Exception as error:
            self._failed(self.decoder.members(contents) if contents else self._encoded(), error)
            return None

    def _collect(self, launched: Launched) -> None:
        try:
            found = launched.result()
        except Exception as error:
            self._failed(self.decoder.members(launched.contents), error)
        else:
            self._report(self.decoder.collect(launched.contents, found))

    def _report(self, collected: Collected[Request]) -> None:
        now = self._clock()
        for request in collected.first_tokens:
            self.reporter.first_token(request, now)
        for request, outcome in collected.endings:
            self._end(request, outcome)
        self.scheduler.outgrew_maps(collected.at_limit)
        if self.masks.guides:
            self.masks.confirm()
        self.reporter.stepped(len(self.decoder.running), now)

    def _encoded(self) -> list[Request]:
        return [request for request in self.decoder.running.values() if request.search.is_encoded]

    def _end(self, request: Request, outcome: Outcome | Exception) -> None:
        self.cancel(request.id)
        self.reporter.ended(request, outcome, self._clock())
        if isinstance(outcome, Exception):
            self.maps.release(request.id)
        elif outcome.outputs:
            self.costs.observe_output(request.task, len(outcome.outputs[0].token_ids))

    def _failed(self, requests: Sequence[Request], error: Exception) -> None:
        """The requests of a failed pass start again in two halves, until one fails alone."""
        if isinstance(error, DeviceLost):
            raise error
        if len(requests) == 1:
            self._end(requests[0], error)
            self._isolation.groups.clear()
        elif requests:
            log.warning("a pass of %d requests failed; halving it", len(requests), exc_info=error)
            self._isolation.halve(requests)
            for request in reversed(requests):
                self.scheduler.pause(request)
