"""Loads a model onto its back end, and describes it for the front end."""

import logging

from heedful_model.backends.selection import Selection
from heedful_model.errors import LoadError
from heedful_model.model import load_model
from heedful_server.config import MIB, Config, ModelSource
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.runner import ModelRunner
from heedful_server.messages import ModelInfo
from heedful_server.monitoring.metrics import EngineMetrics, Metrics

log = logging.getLogger(__name__)


def load_runner(
    which: ModelSource, selection: Selection, maps: MapBudget, config: Config, metrics: Metrics
) -> tuple[ModelRunner, ModelInfo]:
    _require_fast(config, selection.fallback)
    cache_bytes = config.cache_mib * MIB if config.cache_mib else None
    try:
        model = load_model(which.source, selection, cache_bytes, len(config.model))
    except (LoadError, OSError, MemoryError, RuntimeError) as error:  # torch's and C++'s too
        raise LoadError(f"cannot load {which.source}: {error}") from error
    backend, folder, revision = model.backend, model.checkpoint.folder, model.checkpoint.revision
    _require_fast(config, backend.fallback)
    if backend.fallback:
        log.warning("serving on torch, which is slower: %s", backend.fallback)
    elif config.require_fast_backend and backend.name == "torch":
        raise LoadError(
            f"--require-fast-backend needs int8 on a CPU, but --precision is {config.precision}"
        )
    how = backend.name, backend.device, backend.precision, backend.isa
    log.info(
        "loaded %s (%s) on %d threads", which.name, ", ".join(filter(None, how)), config.threads
    )

    labels = which.name, revision, backend.device, backend.precision, backend.name
    metrics.queue_capacity.labels(which.name).set(config.max_queue)
    metrics.model_info.labels(*labels).set(1)
    metrics.device_memory.labels(which.name).set_function(backend.memory_bytes)
    info = ModelInfo(
        *which, folder, revision, model.architecture, model.defaults, *how, backend.slots
    )
    return ModelRunner(
        which.name, model, maps, config.max_queue, EngineMetrics(metrics, which.name)
    ), info


def _require_fast(config: Config, fallback: str) -> None:
    if fallback and config.require_fast_backend:
        raise LoadError(f"--require-fast-backend is set, but {fallback}")
