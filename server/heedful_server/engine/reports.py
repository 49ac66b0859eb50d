"""Gathers what each step of one model has changed, and keeps the engine's metrics."""

import math
from collections.abc import Iterable

import numpy as np

from heedful_model.backends.batch import Ints
from heedful_model.decoding.decoder import Decoder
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
    def __init__(self, model: str, decoder: Decoder[Request], metrics: EngineMetrics) -> None:
        self._decoder, self.metrics = decoder, metrics
        self._report = StepReport(model, [], [])
        self._due = np.full(len(decoder.table.request), math.inf)  # by row, a stream's next piece
        self.streams: set[int] = set()  # the ids of those that have started

    def take(self) -> StepReport | None:
        if not ((report := self._report).started or report.news):
            return None
        self._report = StepReport(report.model, [], [])
        return report

    def started(self, request: Request, now: float) -> None:
        if request.streams:
            self.streams.add(request.id)
            self._due[request.rows] = 0
        if request.started_at is None:
            request.started_at = now
            self._report.started.append(request.id)
            self.metrics.started(now - request.arrived, len(request.task.source))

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
        self._report.news.append(Ending(request.id, outcome, *times))

    def stepped(self, rows: Ints, now: float) -> None:
        """Reports the new tokens of the streams among these rows whose turn it is."""
        if not self.streams:
            return
        decoder = self._decoder
        pause = min(_LONGEST_PAUSE, _PAUSE_EACH * (len(decoder.running) - 1))
        owners = decoder.table.owner[rows[self._due[rows] <= now]].tolist()
        for request in map(decoder.running.__getitem__, decoder.running.keys() & owners):
            if not request.streams:  # The time is that of the row's last owner.
                self._due[request.rows] = math.inf
            elif tokens := decoder.certain(request, request.reported):
                self._report.news.append(Progress(request.id, request.reported - 1, tokens))
                request.reported += len(tokens)
                self._due[request.rows] = now + pause
