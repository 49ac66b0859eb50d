"""Makes one server's metrics out of those of its processes."""

from collections.abc import Iterable
from copy import copy

from prometheus_client import Metric
from prometheus_client.samples import Sample

_NOT_ADDED = ("process_start_time_seconds", "process_max_fds")


def merge(families: Iterable[Metric]) -> list[Metric]:
    """Adds up the samples that have the same name and labels. Of a few, the first stands."""
    merged: dict[str, tuple[Metric, dict[object, Sample]]] = {}
    for family in families:
        _, samples = merged.setdefault(family.name, (copy(family), {}))
        for sample in family.samples:
            key = sample.name, *sample.labels.items()
            if (first := samples.get(key)) is None:
                samples[key] = sample
            elif sample.name not in _NOT_ADDED:
                samples[key] = first._replace(value=first.value + sample.value)
    for family, samples in merged.values():
        family.samples = list(samples.values())
    return [family for family, _ in merged.values()]


def counted(families: Iterable[Metric]) -> list[Metric]:
    """What must outlive its process, since Prometheus would take a fall for a restart."""
    return [family for family in families if family.type in ("counter", "histogram")]
