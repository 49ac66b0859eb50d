"""The models that a front end offers now, and those that it has yet to let go."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from heedful_server.config import Config
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.models import ServedModel, calibration_of, serve_model
from heedful_server.messages import ModelInfo, Priority
from heedful_server.monitoring.metrics import Metrics


class Catalog:
    def __init__(self, engine: EngineClient, config: Config, metrics: Metrics) -> None:
        self._engine, self._config, self._metrics = engine, config, metrics
        self.models: dict[str, ServedModel] = {}  # by name, the default one first
        self.retired: dict[str, ServedModel] = {}  # by key
        self._prepared: dict[str, ServedModel] = {}  # by key

    def prepare(self, infos: Sequence[ModelInfo]) -> None:
        """Reads tokenizers and calibrations for the next switch. A thread may do it."""
        self._prepared = {info.key: self._read(info) for info in infos}

    def switch(self, infos: Sequence[ModelInfo]) -> None:
        """To models that are offered already, or prepared, or else are read now."""
        old = {served.info.key: served for served in self.models.values()}
        # After a reload that has failed elsewhere, what was prepared here is not what is named.
        known = self._prepared if list(self._prepared) == [x.key for x in infos] else old
        self.models = {x.name: known.get(x.key) or self._read(x) for x in infos}
        self.retired |= {key: old[key] for key in old.keys() - {info.key for info in infos}}
        self._prepared = {}
        self._export()

    def forget(self, key: str) -> None:
        """For a retired model that has no call left."""
        del self.retired[key]
        self._export()

    def _read(self, info: ModelInfo) -> ServedModel:
        """Raises LoadError."""
        if (served := self.models.get(info.name)) and served.info.key == info.key:
            return replace(served, calibration=calibration_of(info, self._config))
        return serve_model(info, self._config, self._engine.running[info.key])

    def _export(self) -> None:
        """A name's gauges count its old versions too."""
        metrics, everyone = self._metrics, [*self.models.values(), *self.retired.values()]
        for gauge in (metrics.waiting, metrics.priority_waiting, metrics.priority_running):
            gauge.clear()
        for name in {served.info.name for served in everyone}:
            versions = [served for served in everyone if served.info.name == name]
            metrics.waiting.labels(name).set_function(partial(_waiting, versions, None))
            for priority in Priority:
                gauge = metrics.priority_waiting.labels(name, priority.label)
                gauge.set_function(partial(_waiting, versions, priority))
                gauge = metrics.priority_running.labels(name, priority.label)
                gauge.set_function(partial(self._running, versions, priority))

    def _running(self, versions: Sequence[ServedModel], priority: Priority) -> int:
        return sum(self._engine.running[served.info.key][priority] for served in versions)


def _waiting(versions: Sequence[ServedModel], priority: Priority | None) -> int:
    return sum(served.queue.waiting(priority) for served in versions)
