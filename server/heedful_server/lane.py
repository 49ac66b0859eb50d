"""One model's continuous batch."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from heedful_model.backends.batch import Batch, Candidates, Query
from heedful_model.decoding.cache import SlotPool
from heedful_model.errors import DeviceLost, InputError
from heedful_model.model import Model
from heedful_server.job import Finished, Job
from heedful_server.metrics import ModelMetrics
from heedful_server.scheduler import Scheduler

log = logging.getLogger(__name__)


@dataclass
class _LongPass:
    """The encoder pass of one source alone. A long one is spread over several steps."""

    job: Job
    sublayers: Iterator[None]


class Lane:
    def __init__(self, model: Model, metrics: ModelMetrics) -> None:
        self.model = model
        self.pool = SlotPool(model.backend.slots)
        self.scheduler: Scheduler[Job] = Scheduler()
        self._metrics = metrics
        self._long_passes: deque[_LongPass] = deque()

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
        encoded = [job for job in self.scheduler.running if job.encoded]
        alone = [[job] for job in encoded if job.alone]
        for jobs in [job for job in encoded if not job.alone], *alone:
            self._decode(jobs)
        self._metrics.step_duration.observe(time.monotonic() - began)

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
                self._metrics.queue_duration.observe(now - job.arrived)
                self._metrics.source_tokens.inc(job.source_tokens)
        return plan.admitted

    def _encode(self, admitted: Sequence[Job]) -> None:
        """Short sources are encoded together, at once. The oldest long one gets a slice."""
        budget, short = self.scheduler.step_tokens, []
        for job in admitted:
            if job.source_tokens <= budget and not job.alone:
                short.append(job)
                continue
            with self._pass([job]):
                self._long_passes.append(_LongPass(job, self._start([job])))
        if short:
            with self._pass(short):
                deque(self._start(short), maxlen=0)
                for job in short:
                    job.encoded = True
        if self._long_passes:
            oldest = self._long_passes[0]
            sublayers = 2 * self.model.architecture.encoder.layers
            share = max(1, sublayers * budget // oldest.job.source_tokens)
            with self._pass([oldest.job]):
                if sum(1 for _ in islice(oldest.sublayers, share)) < share:
                    self._long_passes.popleft().job.encoded = True

    def _start(self, jobs: Sequence[Job]) -> Iterator[None]:
        batch = Batch()
        for job in jobs:
            job.generation.start(batch)
        return self.model.backend.encode(batch)

    def _decode(self, jobs: Sequence[Job]) -> None:
        """One decoder pass."""
        if not jobs:
            return
        with self._pass(jobs):
            batch, queries, fed = self._feed(jobs)
            candidates = self.model.backend.decode(batch, queries)
            self._metrics.batch_rows.observe(len(batch.tokens))
            start, now, pause = 0, time.monotonic(), _pause_between_pieces(len(fed))
            for job, count in fed:
                self._record(job, candidates.part(start, start + count), now, pause)
                start += count

    def _feed(self, jobs: Sequence[Job]) -> tuple[Batch, list[Query], list[tuple[Job, int]]]:
        """The pass, and the jobs that are in it, with how many candidates each will get."""
        batch, backlog = Batch(), self.scheduler.step_tokens // 2
        queries, fed = [], []
        for job in jobs:
            catching_up = job.generation.catching_up
            if catching_up and backlog == 0:
                continue
            rows_before = len(batch.tokens)
            asked = job.generation.feed(batch, backlog)
            if catching_up:
                backlog -= len(batch.tokens) - rows_before
            queries += asked
            fed.append((job, len(asked) * asked[0].k if asked else 0))
        return batch, queries, fed

    def _record(self, job: Job, candidates: Candidates, now: float, pause: float) -> None:
        try:
            if job.generation.record(candidates):
                if job.first_token_at is None:
                    job.first_token_at = now
                    self._metrics.time_to_first_token.observe(now - job.arrived)
                job.report_progress(now, pause)
        except Exception as error:
            self.finish(job, error)
        else:
            if job.generation.done:
                self.finish(job)

    @contextmanager
    def _pass(self, jobs: Sequence[Job]) -> Iterator[None]:
        """If a shared pass fails, its jobs run again apart, so that only the culprit fails."""
        try:
            yield
        except DeviceLost:
            raise
        except Exception as error:
            if len(jobs) == 1:
                self.finish(jobs[0], error)
                return
            log.warning("a pass failed; running its %d requests apart", len(jobs), exc_info=True)
            for job in reversed(jobs):
                self._release(job)
                self.scheduler.put_back(job)
                job.alone = True

    def _release(self, job: Job) -> None:
        job.generation.release()
        if not job.encoded:
            self._long_passes = deque(p for p in self._long_passes if p.job is not job)
        job.encoded = False


def _pause_between_pieces(requests: int) -> float:
    """In a large batch, a message for each token would cost nearly as much as making the token."""
    return min(0.15, 0.0025 * max(0, requests - 8))


def outgrew_cache(capacity: int, needed: int | None = None) -> InputError:
    amount = f"at least {needed}" if needed else "more"
    return InputError(
        "CACHE_TOO_SMALL",
        f"the cache holds {capacity} tokens, and this request alone needs {amount};"
        " shorten it, use fewer beams, or raise the server's --cache-mib",
    )
