"""One model's continuous batch."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from heedful_model.backends.batch import Batch, Candidates
from heedful_model.decoding.cache import SlotPool, outgrew_cache
from heedful_model.decoding.generation import Generation
from heedful_model.errors import DeviceLost
from heedful_model.model import Model
from heedful_server.engine import isolation
from heedful_server.engine.encoder import Encoder
from heedful_server.engine.request import Request
from heedful_server.engine.scheduler import Scheduler
from heedful_server.messages import StepReport, Submit
from heedful_server.monitoring.metrics import EngineMetrics

log = logging.getLogger(__name__)


class _Pass(NamedTuple):
    candidates: Candidates
    shares: list[tuple[Request, int]]  # how many of them are each request's


class ModelRunner:
    def __init__(self, name: str, model: Model, metrics: EngineMetrics) -> None:
        self.name, self.model, self._metrics = name, model, metrics
        self.pool = SlotPool(model.backend.slots)
        self.scheduler, self._encoder = Scheduler(), Encoder(model)
        self._requests: dict[int, Request] = {}
        self._report, self._reported = StepReport(name, 0, {}, []), 0
        metrics.running.set_function(lambda: len(self.scheduler.running))
        metrics.cache_usage.set_function(lambda: 1 - self.pool.free / self.pool.capacity)

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    def add(self, submit: Submit) -> None:
        generation = Generation(submit.task, self.pool, self.model.architecture.vocab_size)
        self._requests[submit.id] = request = Request(submit, generation)
        self.scheduler.waiting.append(request)

    def cancel(self, number: int) -> None:
        """Forgets a request, which may have ended already."""
        if request := self._requests.pop(number, None):
            self.scheduler.remove(request)
            self._release(request)

    def step(self) -> None:
        with self._metrics.step_duration.time():
            admitted = self._schedule()
            passes = self._launch(admitted)
            self._collect(passes)

    def report(self) -> StepReport | None:
        """What has happened since the last report, if anything."""
        report = self._report._replace(running=len(self.scheduler.running))
        if not (report.progress or report.endings or report.running != self._reported):
            return None
        self._report, self._reported = StepReport(self.name, 0, {}, []), report.running
        return report

    def _schedule(self) -> list[Request]:
        plan, now = self.scheduler.plan(self.pool.free), time.monotonic()
        for request in plan.preempted:
            self._release(request)
            self._metrics.preemptions.inc()
        for request in plan.too_large:
            self._finish(request, outgrew_cache(self.pool.capacity))
        for request in plan.admitted:
            if request.started_at is None:
                request.started_at = now
                self._metrics.started(now - request.arrived, request.source_tokens)
        return plan.admitted

    def _launch(self, admitted: Sequence[Request]) -> list[_Pass]:
        """Encodes the new short sources and a slice of the oldest long one, and then decodes."""
        budget, passes = self.scheduler.step_tokens, []
        for group in isolation.groups(x for x in admitted if x.source_tokens <= budget):
            with self._guarded(group):
                self._encoder.encode(group)
        for request in (x for x in admitted if x.source_tokens > budget):
            with self._guarded([request]):
                self._encoder.begin(request)
        if oldest := next(iter(self._encoder.unfinished), None):
            with self._guarded([oldest]):
                self._encoder.advance(oldest, budget)
        for group in isolation.groups(x for x in self.scheduler.running if x.encoded):
            with self._guarded(group):
                passes.append(self._decode(group))
        return passes

    def _decode(self, requests: Sequence[Request]) -> _Pass:
        batch, backlog = Batch(), self.scheduler.step_tokens // 2
        queries, shares = [], []
        for request in requests:
            catching_up, rows_before = request.generation.catching_up, len(batch.tokens)
            if backlog or not catching_up:
                queries += (asked := request.generation.feed(batch, backlog))
                backlog -= catching_up * (len(batch.tokens) - rows_before)
                shares.append((request, sum(query.k for query in asked)))
        self._metrics.batch_rows.observe(len(batch.tokens))
        return _Pass(self.model.backend.decode(batch, queries), shares)

    def _collect(self, passes: Sequence[_Pass]) -> None:
        now = time.monotonic()
        for candidates, shares in passes:
            start = 0
            for request, count in shares:
                try:
                    self._record(request, candidates.part(start, start + count), now)
                except Exception as error:
                    self._finish(request, error)
                start += count

    def _record(self, request: Request, candidates: Candidates, now: float) -> None:
        generated = request.generation.record(candidates)
        if generated and request.first_token_at is None:
            request.first_token_at = now
            self._metrics.time_to_first_token.observe(now - request.arrived)
        if request.generation.done:
            self._finish(request)
        elif generated and (news := request.progress(now, len(self.scheduler.running))):
            self._report.progress[request.id] = news

    def _finish(self, request: Request, error: Exception | None = None) -> None:
        self._report.endings.append(request.ending(error))
        self.cancel(request.id)

    def _release(self, request: Request) -> None:
        request.generation.release()
        self._encoder.unfinished.pop(request, None)
        request.encoded = False

    @contextmanager
    def _guarded(self, requests: Sequence[Request]) -> Iterator[None]:
        """Around a pass. If it fails, its requests start again, until one fails alone."""
        try:
            yield
        except DeviceLost:
            raise
        except Exception as error:
            if len(requests) == 1:
                self._finish(requests[0], error)
                isolation.reunite(self._requests.values())
                return
            log.warning("a pass of %d requests failed; halving it", len(requests), exc_info=True)
            isolation.halve(requests)
            for request in reversed(requests):
                self._release(request)
                self.scheduler.put_back(request)
