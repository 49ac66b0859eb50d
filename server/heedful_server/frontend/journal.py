"""Counts, logs and traces how calls end."""

import logging
import time
from collections.abc import Iterator

from google.protobuf.message import Message

from heedful_model.errors import InputError
from heedful_server.errors import Refusal
from heedful_server.frontend.call import Call
from heedful_server.frontend.status import Status, status_of
from heedful_server.monitoring.logs import fault_fields, log_event
from heedful_server.monitoring.metrics import UNKNOWN_MODEL, Metrics, series

# When all calls time out, none ends with OK. Documents take as long as they are, and are not timed.
_TIMED = ("OK", "DEADLINE_EXCEEDED", "CANCELLED")
_BY_SOURCE = ("Generate", "StreamGenerate", "GenerateBatch", "Score", "StreamScore", "ScoreBatch")
# What a span has of a line of the log. A bug's message and stack stay in the log.
_TRACED = (
    "request_id",
    "model",
    "code",
    "reason",
    "priority",
    "key",
    "source_tokens",
    "generated_tokens",
)


class Journal:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def ended(self, call: Call, code: str, **more: object) -> None:
        metrics, seconds = self._metrics, time.monotonic() - call.arrived
        labels = call.model, call.exchange.method, code
        series(metrics.requests, *labels).inc()
        series(metrics.request_duration, *labels).observe(seconds)
        if code != "OK" or not call.exchange.method.endswith("Batch"):
            self.request_ended(call, code)
        if call.source_tokens:
            more |= {"source_tokens": call.source_tokens, "generated_tokens": call.generated_tokens}
        if call.key:
            series(metrics.key_requests, call.key, code).inc()
            series(metrics.key_tokens, call.key).inc(call.source_tokens + call.generated_tokens)
        if call.trace:
            fields = _fields(call, code) | more
            call.trace.end({name: fields[name] for name in _TRACED if name in fields})
        self._log("call", call, code, seconds=round(seconds, 4), **more)

    def failed(self, call: Call, error: Exception) -> Status:
        status, details = self._explain(call, error)
        self.ended(call, status.code, **details)
        return status

    def refused(self, refusal: Refusal, request_id: str) -> Status:
        series(self._metrics.rejections, UNKNOWN_MODEL, refusal.reason).inc()
        line = {"request_id": request_id, "code": refusal.code, "reason": refusal.reason}
        log_event(logging.INFO, "refused", line)
        return status_of(refusal, request_id)

    def request_ended(self, call: Call, code: str = "OK") -> None:
        """For an item of a batch, or any other call."""
        labels = call.model, call.origin.priority.label
        series(self._metrics.priority_requests, *labels, code).inc()
        if code in _TIMED and call.exchange.method in _BY_SOURCE:
            series(self._metrics.priority_duration, *labels).observe(
                time.monotonic() - call.arrived
            )

    def item_failed(self, call: Call, index: int, error: Exception) -> Status:
        status, details = self._explain(call, error)
        self.request_ended(call, status.code)
        self._log("item", call, status.code, index=index, **details)
        return status

    def _explain(self, call: Call, error: Exception) -> tuple[Status, dict[str, object]]:
        status = status_of(error, call.id)
        if isinstance(error, InputError | Refusal):
            series(self._metrics.rejections, call.model, status.reason).inc()
        fault = fault_fields(error, _values(call.request)) if status.code == "INTERNAL" else {}
        error.__traceback__ = None  # Its frames hold maps, which should not wait for the collector.
        return status, {"reason": status.reason, **fault}

    def _log(self, message: str, call: Call, code: str, **more: object) -> None:
        level = logging.ERROR if code == "INTERNAL" else logging.INFO
        log_event(level, message, _fields(call, code) | more)


def _fields(call: Call, code: str) -> dict[str, object]:
    fields: dict[str, object] = {"request_id": call.id, "method": call.exchange.method}
    fields |= {"model": call.model, "code": code, "priority": call.origin.priority.label}
    if call.key:
        fields["key"] = call.key
    if call.trace:
        fields["trace_id"] = call.trace.id
    return fields


def _values(message: Message | None) -> Iterator[str]:
    """All that the caller wrote in a request, at any depth."""
    for _, value in message.ListFields() if message else ():
        for item in value if hasattr(value, "extend") else [value]:
            yield from _values(item) if isinstance(item, Message) else [str(item)]
