"""A model as the server offers it: with a name, limits and a lane in the engine."""

from dataclasses import dataclass

from heedful_model.alignment.calibration import Calibration, read_calibration, usual_calibration
from heedful_model.backends.selection import Selection
from heedful_model.decoding.resolve import Limits
from heedful_model.errors import LoadError
from heedful_model.model import Model, load_model
from heedful_server.admission import Queue
from heedful_server.config import MIB, Config, ModelSource
from heedful_server.lane import Lane
from heedful_server.metrics import Metrics, ModelMetrics

# For models that have no position table to set a limit.
_SOURCE_TOKENS, _NEW_TOKENS = 4096, 1024


@dataclass(frozen=True)
class ServedModel:
    name: str
    model: Model
    lane: Lane
    queue: Queue
    metrics: ModelMetrics
    limits: Limits
    max_source_tokens: int
    max_attention_bytes: int
    heads: Calibration  # those that align


def serve_model(
    which: ModelSource, selection: Selection, config: Config, metrics: Metrics
) -> ServedModel:
    cache_bytes = config.cache_mib * MIB if config.cache_mib else None
    try:
        model = load_model(which.source, selection, cache_bytes, len(config.model))
    except (LoadError, OSError, MemoryError, RuntimeError) as error:  # torch's and C++'s too
        raise LoadError(f"cannot load {which.source}: {error}") from error

    def limit(asked: int | None, fallback: int) -> int:
        table = model.architecture.max_positions
        return min(asked or table, table) if table else asked or fallback

    own_metrics = ModelMetrics(metrics, which.name, model)
    lane = Lane(model, own_metrics)
    queue = Queue(config.max_queue, config.max_queue_mib * MIB, lambda: len(lane.scheduler.running))
    own_metrics.watch(lane, queue)
    new_tokens = limit(config.max_new_tokens, _NEW_TOKENS)
    return ServedModel(
        name=which.name,
        model=model,
        lane=lane,
        queue=queue,
        metrics=own_metrics,
        limits=Limits(model.architecture.vocab_size, new_tokens, config.max_beams),
        max_source_tokens=limit(config.max_source_tokens, _SOURCE_TOKENS),
        max_attention_bytes=config.max_attention_mib * MIB,
        heads=_heads(which, model, config),
    )


def _heads(which: ModelSource, model: Model, config: Config) -> Calibration:
    for name, path in config.alignment:
        if which.name == name or (name is None and which == config.model[0]):
            try:
                return read_calibration(path, model.architecture)
            except LoadError as error:
                raise LoadError(f"cannot use --alignment for {which.name}: {error}") from error
    return usual_calibration(model.architecture, which.source.partition("@")[0], model.revision)
