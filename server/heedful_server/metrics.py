"""Every Prometheus metric, declared in one place. No label takes a value that a client chose."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from heedful_model.cache import SlotPool
from heedful_model.model import Model
from heedful_server.scheduler import Scheduler

UNKNOWN_MODEL = "(unknown)"

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300)
_STEP_SECONDS = (0.0005, 0.001, 0.0025, *_SECONDS[:-3])
_ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def common(*labels: str) -> dict[str, Any]:
            return {
                "labelnames": ("model", *labels),
                "namespace": "heedful",
                "registry": self.registry,
            }

        self.requests = Counter("requests", "Calls that have ended.", **common("method", "code"))
        self.request_duration = Histogram(
            "request_duration_seconds",
            "From a call's arrival to its end.",
            buckets=_SECONDS,
            **common("method", "code"),
        )
        self.source_tokens = Counter("source_tokens", "Tokens of started requests.", **common())
        self.generated_tokens = Counter(
            "generated_tokens", "Tokens of the hypotheses that were returned.", **common()
        )
        self.attention_bytes = Counter("attention_bytes", "Bytes of returned maps.", **common())
        self.preemptions = Counter(
            "preemptions", "Requests put back in the queue for want of cache.", **common()
        )
        self.running = Gauge("requests_running", "Requests in the batch.", **common())
        self.waiting = Gauge("requests_waiting", "Requests in the queue.", **common())
        self.cache_usage = Gauge("cache_usage_ratio", "The share of the cache in use.", **common())
        self.step_duration = Histogram(
            "step_duration_seconds", "One step of the engine.", buckets=_STEP_SECONDS, **common()
        )
        self.batch_rows = Histogram(
            "batch_rows", "Rows in a decoder pass.", buckets=_ROWS, **common()
        )
        self.model_info = Gauge(
            "model_info",
            "Always 1; the labels say how a model is served.",
            **common("revision", "device", "precision", "backend"),
        )

    def expect(self, model: str, methods: Iterable[str]) -> None:
        """Exports series at zero, so that rate() sees their first increase."""
        for method in methods:
            self.requests.labels(model, method, "OK")

    def ended(self, model: str, method: str, code: str, seconds: float) -> None:
        self.requests.labels(model, method, code).inc()
        self.request_duration.labels(model, method, code).observe(seconds)


class ModelMetrics:
    """One model's series."""

    def __init__(self, metrics: Metrics, name: str, model: Model) -> None:
        self._metrics, self._name = metrics, name
        self.source_tokens = metrics.source_tokens.labels(name)
        self.generated_tokens = metrics.generated_tokens.labels(name)
        self.attention_bytes = metrics.attention_bytes.labels(name)
        self.preemptions = metrics.preemptions.labels(name)
        self._step_duration = metrics.step_duration.labels(name)
        self._batch_rows = metrics.batch_rows.labels(name)
        backend = model.backend
        labels = name, model.revision, backend.device, backend.precision, backend.name
        metrics.model_info.labels(*labels).set(1)

    def watch(self, scheduler: Scheduler[Any], pool: SlotPool) -> None:
        """Gauges are read when they are scraped, and so cannot drift."""
        metrics, name = self._metrics, self._name
        metrics.running.labels(name).set_function(lambda: len(scheduler.running))
        metrics.waiting.labels(name).set_function(lambda: len(scheduler.waiting))
        metrics.cache_usage.labels(name).set_function(lambda: 1 - pool.free / pool.capacity)

    def stepped(self, rows: int, seconds: float) -> None:
        self._step_duration.observe(seconds)
        if rows:
            self._batch_rows.observe(rows)
