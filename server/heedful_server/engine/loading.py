"""Loads models onto their back end, describes them for the front ends, and lets them go."""

import gc
import logging
import time
import weakref
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from statistics import median
from typing import NamedTuple

import torch

from heedful_model.alignment.calibration import Calibration, read_calibration, usual_calibration
from heedful_model.backends.base import Adapter
from heedful_model.backends.selection import Selection, select_backend
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.files import pack_tokenizer_files
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_model.errors import LoadError
from heedful_model.model import Model, load_model, open_weights
from heedful_model.precision import load_checked
from heedful_server import memory
from heedful_server.config import MIB, TICK_SECONDS, Config, ModelSource
from heedful_server.engine.lineup import Lineup, Member, loading
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.request import Enqueue
from heedful_server.engine.runner import ModelRunner
from heedful_server.messages import ModelInfo, Origin, Shape, Submit
from heedful_server.monitoring.metrics import EngineMetrics, Metrics

log = logging.getLogger(__name__)

_VERSIONS = count(1)


class Loaded(NamedTuple):
    """What a model needs kept in memory."""

    runner: ModelRunner
    adapter: Adapter | None
    shares: int  # among how many runners the cache was split, when its own was made


class Loader:
    """Every model that is in memory, by its key. One thread at a time may load or free."""

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self.maps = maps = MapBudget(config.attention_budget_mib * MIB)
        metrics.attention_budget_usage.set_function(lambda: min(1, maps.used / maps.capacity))
        self.models: dict[str, Loaded] = {}
        self._selection = self._select()

    def load(
        self, sources: Sequence[ModelSource], serving: Sequence[ModelInfo] = ()
    ) -> list[ModelInfo]:
        """Keeps the weights and adapters of `serving` that are still wanted. Raises LoadError."""
        if serving and serving[0].device == "cpu":
            # Models of one selection share blocks of memory, so the old would not be wholly freed.
            self._selection = self._select()
        lineup = Lineup.of(sources, may_grow=bool(self._config.models_file))
        # A runner cannot stay if its cache is too large for the new number of them.
        kept = {x.name: x for x in serving if self.models[x.key].shares >= lineup.runners}
        infos: dict[str, ModelInfo] = {}
        for member in sorted(lineup.members, key=lambda x: (bool(x.lora), x.name not in kept)):
            host = self._host_for(member, kept, infos.values())
            host = host or self._load_weights(member, lineup.runners, is_reload=bool(serving))
            info, runner = kept.get(member.name), host.runner.key
            if info and info.runner == runner and info.revision == member.checkpoint.revision:
                key, files = info.key, info.tokenizer_files
            else:
                key, files = self._add(member, host, [*serving, *infos.values()])
            base = lineup.base_of(member, {x.name for x in infos.values() if x.runner == runner})
            infos[member.name] = self._describe(member, base, key, files)
        return [infos[name] for name, _ in sources]

    def free(self, keys: Collection[str]) -> None:
        """Returns when their memory is back. The engine must have been told to drop them."""
        gone = weakref.WeakSet(self.models.pop(key).runner for key in keys)
        gone -= {model.runner for model in self.models.values()}
        deadline = time.monotonic() + self._config.stall_seconds  # The engine ends its step first.
        gc.collect()
        while gone:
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
        adaptable = bool(config.models_file or config.model[1:])
        selection = select_backend(
            config.precision, config.threads, config.isa, config.device, adaptable
        )
        selection.configure_torch()
        return selection

    def _host_for(
        self, member: Member, kept: Mapping[str, ModelInfo], placed: Collection[ModelInfo]
    ) -> Loaded | None:
        """A model whose runner has this one's weights. No two whole models share a runner."""
        if member.lora:
            before = kept[member.name].runner if member.name in kept else None
            candidates = [*sorted(placed, key=lambda x: x.runner != before), *kept.values()]
        else:
            own_first = sorted(kept.values(), key=lambda info: info.name != member.name)
            candidates = [x for x in own_first if all(x.runner != y.runner for y in placed)]
        hosts, revision = (self.models[info.key] for info in candidates), member.weights.revision
        return next((x for x in hosts if x.runner.model.checkpoint.revision == revision), None)

    def _load_weights(self, member: Member, runners: int, *, is_reload: bool) -> Loaded:
        config, checkpoint = self._config, member.weights
        cache_bytes = config.cache_mib * MIB if config.cache_mib else None
        # Left to itself, a GPU's cache would leave no room for the models that replace these.
        shares = runners * (2 if config.models_file and not cache_bytes else 1)

        def load(selection: Selection) -> Model:
            if is_reload or selection is not self._selection:
                memory.require_room(open_weights(checkpoint).architecture, selection.cpu_precision)
            return load_model(checkpoint, selection, cache_bytes, shares)

        _require_fast(config, self._selection.fallback)
        with loading(member.checkpoint.source):
            model = load_checked(checkpoint, self._selection, load)
        name = checkpoint.source if member.lora else member.name
        return Loaded(start_runner(name, model, self.maps, config, self._metrics), None, runners)

    def _add(self, member: Member, host: Loaded, others: Sequence[ModelInfo]) -> tuple[str, bytes]:
        """Returns its key, and its tokenizer's files. Those are shared if others have the same."""
        checkpoint, key = member.checkpoint, f"{member.name} #{next(_VERSIONS)}"
        with loading(checkpoint.source):
            files = pack_tokenizer_files(checkpoint.folder, checkpoint.weights)
            adapter = host.runner.model.adapt(member.lora) if member.lora else None
        if adapter:
            log.info("added %s as an adapter of %s", member.name, member.weights.source)
        self.models[key] = host._replace(adapter=adapter)
        return key, next((x.tokenizer_files for x in others if x.tokenizer_files == files), files)

    def _describe(self, member: Member, base: str, key: str, files: bytes) -> ModelInfo:
        runner, adapter, _ = self.models[key]
        model, backend = runner.model, runner.model.backend
        return ModelInfo(
            key=key,
            runner=runner.key,
            adapter=adapter.number if adapter else 0,
            name=member.name,
            base=base,
            source=member.checkpoint.source,
            revision=member.checkpoint.revision,
            architecture=model.architecture,
            defaults=model.defaults,
            tokenizer_files=files,
            calibration=_calibration(member, base, model.architecture, self._config),
            backend=backend.name,
            device=backend.device,
            precision=backend.precision,
            isa=backend.isa,
            cache_slots=backend.slots,
            max_rows=backend.max_rows,
        )


def start_runner(
    name: str, model: Model, maps: MapBudget, config: Config, metrics: Metrics
) -> ModelRunner:
    backend = model.backend
    _require_fast(config, backend.fallback)
    if backend.fallback:
        log.warning("serving on torch, which is slower: %s", backend.fallback)
    elif config.require_fast_backend and backend.name == "torch":
        raise LoadError(
            f"--require-fast-backend is set, but a CPU runs {config.precision} on torch"
        )
    how = backend.name, backend.device, backend.precision, backend.isa
    log.info("loaded %s (%s) on %d threads", name, ", ".join(filter(None, how)), config.threads)
    runner = ModelRunner(f"{name} #{next(_VERSIONS)}", model, maps, EngineMetrics(metrics, name))
    _measure_speed(runner)
    return runner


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
    member: Member, base: str, architecture: Architecture, config: Config
) -> Calibration:
    """An adapter that has no heads of its own takes its base's."""
    paths = {name or config.model[0].name: path for name, path in reversed(config.alignment)}
    if path := paths.get(member.name) or paths.get(base):
        try:
            return read_calibration(path, architecture)
        except LoadError as error:
            raise LoadError(f"cannot use --alignment for {member.name}: {error}") from error
    whole = member.checkpoint.base or member.checkpoint
    return usual_calibration(architecture, whole.source.partition("@")[0], whole.revision)


def _require_fast(config: Config, fallback: str) -> None:
    if fallback and config.require_fast_backend:
        raise LoadError(f"--require-fast-backend is set, but {fallback}")
