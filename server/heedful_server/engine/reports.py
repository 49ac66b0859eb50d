"""Gathers what each step of one model has changed, and keeps the engine's metrics."""

import math
from collections.abc import Iterable

from heedful_model.decoding.task import Outcome
from heedful_model.errors import InputError, ModelFault
from heedful_server.engine.request import Request
from heedful_server.errors import CallError, Fault
from heedful_server.messages import Ending, Progress, StepReport
from heedful_server.monitoring.metrics import EngineMetrics

# A message costs nearly as much as a token. So after one, a stream pauses this many seconds for
# each other request in the batch, up to the second figure.
_PAUSE_EACH, _LONGEST_PAUSE = 0.002, 0.15


class Reporter:
    def __init__(self, model: str, metrics: EngineMetrics) -> None:
        self.metrics = metrics
        self._report = StepReport(model, [], [])
        self.streams: dict[
            Request, float
        ] = {}  # those that have begun, and their next piece's time

    @property
    def next_news_at(self) -> float:
        """When a stream's piece is due, unless there is news to be sent already."""
        return -math.inf if self._report.news else min(self.streams.values(), default=math.inf)

    def take(self) -> StepReport | None:
        if not ((report := self._report).started or report.news):
            return None
        self._report = StepReport(report.model, [], [])
        return report

    def started(self, request: Request, now: float) -> None:
        if request.started_at is None:
            request.started_at = now
            self._report.started.append(request.id)
            self.metrics.started(
                request.origin.name, now - request.arrived, len(request.task.source)
            )

    def paused(self, request: Request) -> None:
        self.metrics.paused(request.origin.name)

    def encoded(self, requests: Iterable[Request], now: float) -> None:
        for request in requests:
            if request.encoded_at is None:
                request.encoded_at = now

    def first_token(self, request: Request, now: float) -> None:
        if request.streams:
            self.streams[request] = now
        if request.first_token_at is None:
            request.first_token_at = now
            self.metrics.first_token(request.origin.name, now - request.arrived)

    def ended(self, request: Request, outcome: Outcome | Exception, now: float) -> None:
        if isinstance(outcome, Exception):
            is_known = isinstance(outcome, InputError | ModelFault | CallError)
            outcome = outcome.with_traceback(None) if is_known else Fault.of(outcome)
        times = request.started_at, request.first_token_at, request.encoded_at, now
        self._report.news.append(Ending(request.id, outcome, *times))

    def stepped(self, running: int, now: float) -> None:
        """Reports the new tokens of the streams whose turn it is."""
        pause = min(_LONGEST_PAUSE, _PAUSE_EACH * (running - 1))
        for request in [request for request, due in self.streams.items() if due <= now]:
            if tokens := request.search.certain(request.reported):
                self._report.news.append(Progress(request.id, request.reported - 1, tokens))
                request.reported += len(tokens)
                self.streams[request] = now + pause
