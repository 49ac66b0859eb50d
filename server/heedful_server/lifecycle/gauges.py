"""Points the gauges of each model at its queue, its batch and its cache."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from heedful_server.messages import ModelInfo, Origin, Priority
from heedful_server.monitoring.metrics import Metrics

if TYPE_CHECKING:  # These import torch.
    from heedful_server.engine.ledger import AdmittedCall, Ledger
    from heedful_server.engine.runner import ModelRunner

Host: TypeAlias = tuple["ModelRunner", "Ledger"]


def set_gauges(
    metrics: Metrics,
    serving: Sequence[ModelInfo],
    running: Sequence[ModelInfo],
    hosts: Mapping[str, Host],
    max_queue: int,
) -> None:
    """`running` has those that are served, and old versions with calls. `hosts` has their runners.

    Requests count under the name that was called, and a cache under its runner's.
    """
    for gauge in metrics.model_gauges:
        gauge.clear()
    metrics.keep_only({name for info in running for name in (info.name, info.runner_name)})
    for info in serving:
        how = info.revision, info.device, info.precision, info.backend
        metrics.model_info.labels(info.name, *how).set(1)
        metrics.queue_capacity.labels(info.name).set(max_queue)

    by_name, by_runner_name = defaultdict[str, set[Host]](set), defaultdict[str, set[Host]](set)
    for info in running:
        by_name[info.name].add(hosts[info.runner])
        hosts[info.runner][0].reporter.metrics.expect(info.name)
    for key, name in {info.runner: info.runner_name for info in (*running, *serving)}.items():
        by_runner_name[name].add(hosts[key])
        hosts[key][0].reporter.metrics.rename(name)

    for name, own in by_runner_name.items():
        metrics.cache_usage.labels(name).set_function(partial(_cache_usage, own))
        metrics.low_priority.labels(name).set_function(partial(_low_priority, own))
        metrics.device_memory.labels(name).set_function(partial(_device_memory, own))
    for name, own in by_name.items():
        total = partial(_total, own, name)
        metrics.running.labels(name).set_function(partial(_in_batch, own, name))
        metrics.waiting.labels(name).set_function(partial(total, set(Priority), _places))
        for priority in Priority:
            labels = name, priority.label
            metrics.priority_waiting.labels(*labels).set_function(
                partial(total, [priority], _places)
            )
            metrics.priority_running.labels(*labels).set_function(
                partial(total, [priority], _begun)
            )


def _total(
    hosts: set[Host],
    name: str,
    priorities: Collection[Priority],
    count: Callable[["AdmittedCall"], int],
) -> float:
    calls = (call for _, ledger in hosts for call in list(ledger.calls.values()))
    return sum(count(x) for x in calls if x.origin.name == name and x.origin.priority in priorities)


def _places(call: "AdmittedCall") -> int:
    return call.places


def _begun(call: "AdmittedCall") -> int:
    return len(call.running)


def _in_batch(hosts: set[Host], name: str) -> float:
    return sum(origin.name == name for origin in _batch(hosts))


def _low_priority(hosts: set[Host]) -> float:
    batch = _batch(hosts)
    return sum(origin.priority == Priority.LOW for origin in batch) / max(1, len(batch))


def _batch(hosts: set[Host]) -> list[Origin]:
    """The engine's thread changes the batch, so it is copied first."""
    return [x.origin for runner, _ in hosts for x in list(runner.decoder.running.values())]


def _cache_usage(hosts: set[Host]) -> float:
    return max(1 - x.decoder.searches.free_slots / x.decoder.slots for x, _ in hosts)


def _device_memory(hosts: set[Host]) -> float:
    return sum(runner.model.backend.memory_bytes() for runner, _ in hosts)
