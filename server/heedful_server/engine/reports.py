"""Gathers what front ends must hear of one model, and keeps the engine's metrics."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from heedful_model.backends.batch import Ints
from heedful_model.decoding.decoder import Decoder
from heedful_model.decoding.task import Outcome
from heedful_model.errors import InputError, ModelFault
from heedful_server.engine.request import Request
from heedful_server.errors import CallError, Fault
from heedful_server.messages import Ending, Priority, StepReport
from heedful_server.monitoring.metrics import EngineMetrics

# In a large batch, a message for each token would cost nearly as much as making the token.
_UNPACED, _PAUSE_EACH, _LONGEST_PAUSE = 8, 0.0025, 0.15  # requests, and seconds


class Reporter:
    def __init__(self, model: str, decoder: Decoder[Request], metrics: EngineMetrics) -> None:
        self._model, self._decoder, self.metrics = model, decoder, metrics
        self._reports: dict[int, StepReport] = {}  # by front end
        self._running: dict[int, list[int]] = defaultdict(lambda: [0] * len(Priority))
        self._due = np.full(len(decoder.table.request), math.inf)  # by row, a stream's next piece
        self._streams = 0

    def take(self) -> list[StepReport]:
        reports, self._reports = self._reports, {}
        for front_end, report in reports.items():
            report.running.extend(self._running[front_end])
        return list(reports.values())

    def started(self, request: Request, now: float) -> None:
        self._count(request, 1)
        if request.streams:
            self._due[request.rows] = 0
        if request.started_at is None:
            request.started_at = now
            self.metrics.started(now - request.arrived, len(request.task.source))

    def stopped(self, request: Request) -> None:
        """It has left the batch, for good or not, if it was in it."""
        if request.is_counted:
            self._count(request, -1)

    def encoded(self, requests: Iterable[Request], now: float) -> None:
        for request in requests:
            if request.encoded_at is None:
                request.encoded_at = now

    def first_token(self, request: Request, now: float) -> None:
        if request.first_token_at is None:
            request.first_token_at = now
            self.metrics.time_to_first_token.observe(now - request.arrived)

    def ended(self, request: Request, outcome: Outcome | Exception, now: float) -> None:
        if isinstance(outcome, Exception):
            is_known = isinstance(outcome, InputError | ModelFault | CallError)
            outcome = outcome.with_traceback(None) if is_known else Fault.of(outcome)
        times = request.started_at, request.first_token_at, request.encoded_at, now
        self._report_for(request).endings.append(Ending(request.id, outcome, *times))

    def stepped(self, rows: Ints, now: float) -> None:
        """Reports the new tokens of the streams among these rows whose turn it is."""
        if not self._streams:
            return
        decoder = self._decoder
        pause = min(_LONGEST_PAUSE, _PAUSE_EACH * max(0, len(decoder.running) - _UNPACED))
        owners = decoder.table.owner[rows[self._due[rows] <= now]].tolist()
        for request in map(decoder.running.__getitem__, decoder.running.keys() & owners):
            if not request.streams:  # The time is that of the row's last owner.
                self._due[request.rows] = math.inf
            elif tokens := decoder.certain(request, request.reported):
                self._report_for(request).progress.setdefault(request.id, []).extend(tokens)
                request.reported += len(tokens)
                self._due[request.rows] = now + pause

    def _count(self, request: Request, change: int) -> None:
        request.is_counted = change > 0
        self._streams += change * request.streams
        self._running[request.origin.front_end][request.origin.priority] += change
        self._report_for(request)

    def _report_for(self, request: Request) -> StepReport:
        if (front_end := request.origin.front_end) not in self._reports:
            self._reports[front_end] = StepReport(front_end, self._model, [], {}, [])
        return self._reports[front_end]
