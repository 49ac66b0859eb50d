"""OpenTelemetry spans for each call. The library is imported only if OTEL_* variables ask for it.

Never give a span users' text, token ids, keys or an error's message, which may quote them.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from heedful_server.errors import missing_extra

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger(__name__)

_MOST_REQUESTS = 32  # of one call that get spans. The rest are only counted.
_FLUSH_SECONDS = 2  # A front end that takes 3 to exit is killed.
_STAGES = "queue", "encode", "decode"
_EXPORTERS = {"http/protobuf": "http", "grpc": "grpc"}  # by protocol
# By OpenTelemetry's conventions, a caller's own mistake is no error of a server's span.
_ERRORS = "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE"


def start_tracing() -> "Tracing | None":
    """A cluster may set the variables for all its programs, so a wrong one stops no server."""
    exporters = [x.strip() for x in _variable("TRACES_EXPORTER").split(",") if x]
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    if not (exporters or endpoint) or "none" in exporters or _variable("SDK_DISABLED") == "true":
        return None
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    try:
        if exporters and "otlp" not in exporters:
            raise ValueError("OTEL_TRACES_EXPORTER must be otlp or none")
        if protocol and protocol not in _EXPORTERS:
            raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_EXPORTERS)}")
        return Tracing(protocol or "http/protobuf")
    except Exception as error:  # The library's errors for a bad variable have no common base.
        why = missing_extra(error, "tracing") if isinstance(error, ModuleNotFoundError) else error
        log.warning("OTEL_* variables ask for traces, but none will be sent: %s", why)
        return None


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


class Tracing:
    """One process's exporter. It sends from a thread, and drops spans if it falls behind."""

    def __init__(self, protocol: str) -> None:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)  # It quotes bad headers.
        otlp = import_module(
            f"opentelemetry.exporter.otlp.proto.{_EXPORTERS[protocol]}.trace_exporter"
        )
        resource = Resource.create({"service.name": "heedful"})
        resource = resource.merge(OTELResourceDetector().detect())  # The variables' name wins.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(otlp.OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("heedful")
        self._propagator = TraceContextTextMapPropagator()

    def begin(self, method: str, header: Callable[[str], str], arrived: float) -> "Trace | None":
        """None if the call is not sampled."""
        parent = self._propagator.extract({x: header(x) for x in ("traceparent", "tracestate")})
        trace = Trace(self._tracer, f"heedful.v1.InferenceService/{method}", parent, arrived)
        return trace if trace.is_sampled else None

    def flush(self) -> None:
        """Before the process exits. A collector that does not answer cannot hold that up."""
        (sending := threading.Thread(target=self._provider.shutdown, daemon=True)).start()
        sending.join(_FLUSH_SECONDS)


class Trace:
    """One call's span, and those of its requests. Times are those of time.monotonic()."""

    def __init__(self, tracer: "Tracer", name: str, parent: Any, arrived: float) -> None:
        from opentelemetry.trace import SpanKind, set_span_in_context

        self._tracer, self._requests = tracer, 0
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._span = tracer.start_span(name, parent, SpanKind.SERVER, start_time=self._ns(arrived))
        self._context, self.is_sampled = set_span_in_context(self._span), self._span.is_recording()
        self.id = f"{self._span.get_span_context().trace_id:032x}"

    def add_request(self, times: Sequence[float | None], source_tokens: int) -> None:
        """When it arrived, was started, was encoded and ended. One that failed may lack some."""
        self._requests += 1
        if self._requests > _MOST_REQUESTS:
            return
        attributes = {"heedful.request": self._requests, "heedful.source_tokens": source_tokens}
        known = (self._ns(moment) for moment in times if moment is not None)
        for stage, (start, end) in zip(_STAGES, pairwise(known), strict=False):
            span = self._tracer.start_span(
                stage, self._context, attributes=attributes, start_time=start
            )
            span.end(end)

    def end(self, fields: Mapping[str, Any]) -> None:
        from opentelemetry.trace import StatusCode

        self._span.set_attributes({f"heedful.{name}": value for name, value in fields.items()})
        self._span.set_attribute("heedful.requests", self._requests)
        if fields["code"] in _ERRORS:
            self._span.set_status(StatusCode.ERROR, fields.get("reason", fields["code"]))
        self._span.end(self._ns(time.monotonic()))

    def _ns(self, moment: float) -> int:
        return self._epoch + round(moment * 1e9)
