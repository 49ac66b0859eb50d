"""One model's continuous batch."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

from heedful_model.decoding.decoder import Decoder, Launched
from heedful_model.decoding.task import Outcome
from heedful_model.errors import DeviceLost
from heedful_model.model import Model
from heedful_server.engine.costs import CostModel
from heedful_server.engine.isolation import Isolation
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.reports import Reporter
from heedful_server.engine.request import Enqueue, Request
from heedful_server.engine.scheduler import Plan, Scheduler
from heedful_server.monitoring.metrics import EngineMetrics

log = logging.getLogger(__name__)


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
        self.scheduler = Scheduler(
            self.decoder, self.costs, maps, self._end, metrics.preemptions.inc
        )
        self.reporter = Reporter(key, self.decoder, metrics)
        self.requests: dict[int, Request] = {}
        self._isolation = Isolation()
        self._in_flight: Launched | None = None

    @property
    def busy(self) -> bool:
        return bool(self._in_flight) or self.scheduler.has_work

    def add(self, enqueue: Enqueue) -> None:
        self.requests[enqueue.submit.id] = request = Request(enqueue)
        self.scheduler.add(request, self._clock())

    def cancel(self, number: int) -> None:
        """Forgets a request, which may have ended already."""
        if request := self.requests.pop(number, None):
            self.scheduler.remove(request)
            self.reporter.streams.discard(number)
            self._isolation.groups.pop(request, None)

    def step(self) -> None:
        began = self._clock()
        plan = self._schedule(began)
        launched = self._launch(plan)
        units = self._units(plan, launched)
        if self.model.backend.overlaps:  # The device works on this pass while we collect the last.
            launched, self._in_flight = self._in_flight, launched
        if launched:
            self._collect(launched)
        self._measure(units, self._clock() - began)

    def _schedule(self, now: float) -> Plan:
        plan = self.scheduler.plan(now, in_flight=bool(self._in_flight))
        for request in plan.started:
            self.reporter.started(request, now)
        return plan

    def _launch(self, plan: Plan) -> Launched | None:
        if plan.short or plan.slices:
            self._encode(plan)
        decoder, (rows, backlogs) = self.decoder, self.scheduler.compose(plan)
        if not (len(rows) or backlogs):
            return None
        owners = decoder.table.owner
        if self._isolation.groups:
            rows, backlogs = self._isolation.narrow(rows, owners[rows], backlogs, decoder.running)
        try:
            return decoder.launch(rows, backlogs)
        except Exception as error:
            self._failed(decoder.members(owners[rows], backlogs), error)
            return None

    def _encode(self, plan: Plan) -> None:
        for group in self._isolation.apart(plan.short):
            try:
                deque(self.decoder.encode(group), maxlen=0)
                self.reporter.encoded(group, self._clock())
            except Exception as error:
                self._failed(group, error)
        for request, pauses, _ in plan.slices:
            request.encoding = request.encoding or self.decoder.encode([request])
            try:
                if sum(1 for _ in islice(request.encoding, pauses)) < pauses:
                    self.scheduler.encoded(request)
                    self.reporter.encoded([request], self._clock())
            except Exception as error:
                self._failed([request], error)

    def _collect(self, launched: Launched) -> None:
        contents = launched.contents
        try:
            found = launched.result()
        except Exception as error:
            behind = (x.generation for x in contents.chunks if x.generation.owner == x.owner)
            return self._failed(self.decoder.members(contents.lineup.owners, behind), error)
        first_tokens, endings = self.decoder.collect(contents, found)
        now = self._clock()
        for request in first_tokens:
            self.reporter.first_token(request, now)
        for request, outcome in endings:
            self._end(request, outcome)
        self.reporter.stepped(contents.lineup.rows, now)
        return self.reporter.metrics.batch_rows.observe(contents.size)

    def _units(self, plan: Plan, launched: Launched | None) -> float:
        """What the step should cost. An encoder pass reads about half as many weights."""
        passes = bool(launched) + bool(plan.short) / 2
        sliced = sum(part.units for part in plan.slices) if plan.slices else 0
        return self.costs.fixed * passes + self.scheduler.spent + sliced

    def _measure(self, units: float, seconds: float) -> None:
        self.costs.observe_step(units, seconds)
        self.reporter.metrics.step_duration.observe(seconds)

    def _end(self, request: Request, outcome: Outcome | Exception) -> None:
        self.cancel(request.id)
        self.reporter.ended(request, outcome, self._clock())
        if isinstance(outcome, Exception):
            self.maps.release(request.id)
        else:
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
