"""One model's continuous batch."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from heedful_model.batch import Batch, Query
from heedful_model.cache import SlotPool
from heedful_model.errors import InputError
from heedful_model.model import Model
from heedful_server.job import Finished, Job
from heedful_server.metrics import ModelMetrics
from heedful_server.scheduler import Scheduler


@dataclass
class _LongPass:
    """The encoder pass of one long source, which is spread over several steps."""

    job: Job
    sublayers: Iterator[None]


class Lane:
    def __init__(self, model: Model, metrics: ModelMetrics) -> None:
        self.model = model
        self.pool = SlotPool(model.backend.slots)
        self.scheduler: Scheduler[Job] = Scheduler()
        self._metrics = metrics
        self._long_passes: deque[_LongPass] = deque()
        metrics.watch(self.scheduler, self.pool)

    @property
    def jobs(self) -> list[Job]:
        return [*self.scheduler.running, *self.scheduler.waiting]

    @property
    def busy(self) -> bool:
        return bool(self.scheduler.running or self.scheduler.waiting)

    def add(self, job: Job) -> None:
        self.scheduler.waiting.append(job)

    def drop(self, job: Job) -> None:
        """Forgets a job, which may have finished already."""
        if job in self.scheduler.running or job in self.scheduler.waiting:
            self.scheduler.remove(job)
            self._release(job)

    def finish(self, job: Job, error: Exception | None = None) -> None:
        self.drop(job)
        job.notify(Finished(error))

    def step(self) -> None:
        began = time.monotonic()
        admitted = self._schedule(began)
        self._encode(admitted)
        rows = self._decode()
        self._metrics.stepped(rows, time.monotonic() - began)

    def _schedule(self, now: float) -> list[Job]:
        plan = self.scheduler.plan(self.pool.free)
        for job in plan.preempted:
            self._release(job)
            self._metrics.preemptions.inc()
        for job in plan.too_large:
            self._release(job)
            job.notify(Finished(outgrew_cache(self.pool.capacity)))
        for job in plan.admitted:
            if job.started_at is None:
                job.started_at = now
                self._metrics.source_tokens.inc(job.source_tokens)
        return plan.admitted

    def _encode(self, admitted: Sequence[Job]) -> None:
        """Short sources are encoded together, at once. The oldest long one gets a slice."""
        backend, budget = self.model.backend, self.scheduler.step_tokens
        short, batch = [], Batch()
        for job in admitted:
            if job.source_tokens <= budget:
                short.append(job)
                job.generation.start(batch)
            else:
                job.generation.start(alone := Batch())
                self._long_passes.append(_LongPass(job, backend.encode(alone)))
        if short:
            self._advance(short, backend.encode(batch), None)
        if self._long_passes:
            oldest = self._long_passes[0]
            sublayers = 2 * self.model.architecture.encoder.layers
            share = max(1, sublayers * budget // oldest.job.source_tokens)
            self._advance([oldest.job], oldest.sublayers, share)
            if oldest.job.encoded:
                self._long_passes.popleft()

    def _advance(self, jobs: Sequence[Job], sublayers: Iterator[None], most: int | None) -> None:
        try:
            ran = sum(1 for _ in islice(sublayers, most))
        except Exception as error:
            for job in jobs:
                self.finish(job, error)
        else:
            for job in jobs:
                job.encoded = ran != most

    def _decode(self) -> int:
        """Runs one decoder pass for all encoded jobs, and returns how many rows it had."""
        batch, backlog = Batch(), self.scheduler.step_tokens // 2
        queries: list[Query] = []
        fed: list[tuple[Job, int]] = []  # with how many candidates each will get
        for job in self.scheduler.running:
            catching_up = job.generation.catching_up
            if not job.encoded or (catching_up and backlog == 0):
                continue
            rows_before = len(batch.tokens)
            asked = job.generation.feed(batch, backlog)
            if catching_up:
                backlog -= len(batch.tokens) - rows_before
            queries += asked
            fed.append((job, len(asked) * asked[0].k if asked else 0))
        if not fed:
            return 0

        try:
            candidates = self.model.backend.decode(batch, queries)
        except Exception as error:
            for job, _ in fed:
                self.finish(job, error)
            return len(batch.tokens)

        start = 0
        for job, count in fed:
            try:
                if job.generation.record(candidates.part(start, start + count)):
                    job.report_progress()
            except Exception as error:
                self.finish(job, error)
            else:
                if job.generation.done:
                    self.finish(job)
            start += count
        return len(batch.tokens)

    def _release(self, job: Job) -> None:
        job.generation.release()
        if not job.encoded:
            self._long_passes = deque(p for p in self._long_passes if p.job is not job)
        job.encoded = False


def outgrew_cache(capacity: int, needed: int | None = None) -> InputError:
    amount = f"at least {needed}" if needed else "more"
    return InputError(
        "CACHE_TOO_SMALL",
        f"the cache holds {capacity} tokens, and this request alone needs {amount};"
        " shorten it, use fewer beams, or raise the server's --cache-mib",
    )
