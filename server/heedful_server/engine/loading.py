"""Loads models onto their back end, describes them for the front ends, and lets them go."""

import gc
import logging
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from statistics import median

import torch

from heedful_model.alignment.calibration import Calibration, read_calibration, usual_calibration
from heedful_model.backends.selection import Selection, select_backend
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.files import pack_tokenizer_files
from heedful_model.checkpoint.hub import locate
from heedful_model.checkpoint.settings import Settings
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_model.errors import LoadError
from heedful_model.model import load_model
from heedful_server import memory
from heedful_server.config import MIB, TICK_SECONDS, Config, ModelSource
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.request import Enqueue
from heedful_server.engine.runner import ModelRunner
from heedful_server.messages import ModelInfo, Origin, Shape, Submit
from heedful_server.monitoring.metrics import EngineMetrics, Metrics

log = logging.getLogger(__name__)

_VERSIONS = count(1)


class Loader:
    """Every model that is in memory, by its key. One thread at a time may load or free."""

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self.maps = maps = MapBudget(config.attention_budget_mib * MIB)
        metrics.attention_budget_usage.set_function(lambda: min(1, maps.used / maps.capacity))
        self.runners: dict[str, ModelRunner] = {}
        self._shares: dict[str, int] = {}  # among how many models each one's cache was split
        self._selection = self._select()

    def load(
        self, sources: Sequence[ModelSource], serving: Sequence[ModelInfo] = ()
    ) -> list[ModelInfo]:
        """Keeps those of `serving` that have not changed. Raises LoadError."""
        config = replace(self._config, model=tuple(sources))
        if serving and serving[0].device == "cpu":
            # Models of one selection share blocks of memory, so the old would not be wholly freed.
            self._selection = self._select()
        infos = []
        for which in sources:
            if not (serving and (info := self._unchanged(which, serving, len(sources)))):
                runner, info = load_runner(which, self._selection, self.maps, config, self._metrics)
                self.runners[info.key], self._shares[info.key] = runner, len(sources)
            infos.append(info)
        return infos

    def free(self, keys: Collection[str]) -> None:
        """Returns when their memory is back. The engine must have been told to drop them."""
        gone = [weakref.ref(self.runners.pop(key)) for key in keys]
        self._shares = {key: self._shares[key] for key in self.runners}
        deadline = time.monotonic() + self._config.stall_seconds  # The engine ends its step first.
        gc.collect()
        while any(runner() for runner in gone):
            if time.monotonic() > deadline:
                log.warning(
                    "an old model is still in memory after %g s", self._config.stall_seconds
                )
                break
            time.sleep(TICK_SECONDS)
            gc.collect()
        torch.cuda.empty_cache()
        memory.give_back_memory()

    def _select(self) -> Selection:
        config = self._config
        selection = select_backend(config.precision, config.threads, config.isa, config.device)
        selection.configure_torch()
        return selection

    def _unchanged(
        self, which: ModelSource, serving: Sequence[ModelInfo], models: int
    ) -> ModelInfo | None:
        """The served model, if it can stay. Raises LoadError if a new one will not fit in memory.

        A model cannot stay if its cache is too large for the new number of models.
        """
        with _loading(which):
            checkpoint = locate(which.source)
            for info in serving:
                is_same = (info.name, info.source, info.revision) == (*which, checkpoint.revision)
                if is_same and self._shares[info.key] >= models:
                    calibration = _calibration(
                        which, info.architecture, info.revision, self._config
                    )
                    return info._replace(calibration=calibration)
            settings = Settings.read(checkpoint.base / "config.json")
            architecture = family_of(settings).architecture(settings)
            needed = memory.bytes_to_load(architecture, serving[0].device, serving[0].precision)
            if needed > (free := memory.free_bytes()):
                raise LoadError(
                    f"it does not fit: it needs about {needed / MIB:.0f} MiB of memory,"
                    f" and {max(free, 0) / MIB:.0f} are free"
                )
        return None


def load_runner(
    which: ModelSource, selection: Selection, maps: MapBudget, config: Config, metrics: Metrics
) -> tuple[ModelRunner, ModelInfo]:
    _require_fast(config, selection.fallback)
    cache_bytes = config.cache_mib * MIB if config.cache_mib else None
    # Left to itself, a GPU's cache would leave no room for the models that replace these.
    shares = len(config.model) * (2 if config.models_file and not cache_bytes else 1)
    with _loading(which):
        model = load_model(which.source, selection, cache_bytes, shares)
        files = pack_tokenizer_files(model.checkpoint.folder)
    backend, architecture, revision = model.backend, model.architecture, model.checkpoint.revision
    calibration = _calibration(which, architecture, revision, config)
    _require_fast(config, backend.fallback)
    if backend.fallback:
        log.warning("serving on torch, which is slower: %s", backend.fallback)
    elif config.require_fast_backend and backend.name == "torch":
        raise LoadError(
            f"--require-fast-backend is set, but a CPU runs {config.precision} on torch"
        )
    how = backend.name, backend.device, backend.precision, backend.isa
    log.info(
        "loaded %s (%s) on %d threads", which.name, ", ".join(filter(None, how)), config.threads
    )

    key = f"{which.name} #{next(_VERSIONS)}"
    about = revision, architecture, model.defaults, files, calibration
    runner = ModelRunner(key, model, maps, EngineMetrics(metrics, which.name))
    _measure_speed(runner)
    return runner, ModelInfo(
        key, which.name, which.source, *about, *how, backend.slots, backend.max_rows
    )


def _measure_speed(runner: ModelRunner) -> None:
    """Runs a short request, so that even the first call's deadline can be judged."""
    model, costs = runner.model, runner.costs
    trial = ModelRunner("", model, MapBudget(1), EngineMetrics(Metrics(), ""))
    task = Task([model.defaults.start] * 8, Decoding((model.defaults.start,), Rules(max_length=8)))
    cost, seconds = costs.of(Shape.of(task)), []
    trial.add(Enqueue(Submit("", 0, 0, task, 0), Origin(0, 0, ""), cost, is_whole_call=False))
    while trial.busy:
        began = time.monotonic()
        trial.step()
        seconds.append(time.monotonic() - began)
    costs.observe_step(costs.fixed + cost.step, median(seconds))


def _calibration(
    which: ModelSource, architecture: Architecture, revision: str, config: Config
) -> Calibration:
    for name, path in config.alignment:
        if which.name == (name or config.model[0].name):
            try:
                return read_calibration(path, architecture)
            except LoadError as error:
                raise LoadError(f"cannot use --alignment for {which.name}: {error}") from error
    return usual_calibration(architecture, which.source.partition("@")[0], revision)


@contextmanager
def _loading(which: ModelSource) -> Iterator[None]:
    try:
        yield
    except (LoadError, OSError, MemoryError, RuntimeError) as error:  # torch's and C++'s too
        raise LoadError(f"cannot load {which.source}: {error}") from error


def _require_fast(config: Config, fallback: str) -> None:
    if fallback and config.require_fast_backend:
        raise LoadError(f"--require-fast-backend is set, but {fallback}")
