"""Loads the models and runs the engine, on a thread of the main process."""

import gc
import logging
import queue
import threading
from collections.abc import Callable, Sequence

from heedful_model.errors import LoadError
from heedful_server.config import MIB, Config
from heedful_server.errors import missing_extra
from heedful_server.messages import EngineFailed, FromEngine, Ready, ToEngine
from heedful_server.monitoring.logs import adopt_logger
from heedful_server.monitoring.metrics import Metrics

log = logging.getLogger(__name__)


class EngineThread(threading.Thread):
    """It imports torch at once, which takes seconds, and loads the models after `may_load`."""

    def __init__(
        self, config: Config, metrics: Metrics, send: Callable[[FromEngine], object]
    ) -> None:
        super().__init__(name="engine", daemon=True)
        self.inbox, self.may_load = queue.SimpleQueue[Sequence[ToEngine]](), threading.Event()
        self._config, self._metrics, self._send = config, metrics, send

    def run(self) -> None:
        try:
            self._run(self._config, self._metrics)
        except ModuleNotFoundError as error:
            self._send(EngineFailed(missing_extra(error)))
        except Exception as error:
            if not isinstance(error, LoadError):
                log.exception("the engine did not start")
            self._send(EngineFailed(str(error)))

    def _run(self, config: Config, metrics: Metrics) -> None:
        gc.disable()  # Importing torch makes a million objects and no garbage.
        from heedful_model.backends.selection import select_backend
        from heedful_server.engine.loading import load_runner
        from heedful_server.engine.loop import Engine
        from heedful_server.engine.map_budget import MapBudget

        gc.freeze()  # A full collection would otherwise walk all of them, in the middle of a step.
        gc.enable()
        adopt_logger("huggingface_hub")
        self.may_load.wait()

        selection = select_backend(config.precision, config.threads, config.isa, config.device)
        selection.configure_torch()
        maps = MapBudget(config.attention_budget_mib * MIB)
        metrics.attention_budget_usage.set_function(lambda: min(1, maps.used / maps.capacity))
        loaded = [load_runner(which, selection, maps, config, metrics) for which in config.model]
        gc.freeze()
        gc.set_threshold(20_000)  # A request makes dozens of objects, and no cycles.
        self._send(Ready([info for _, info in loaded]))
        Engine([runner for runner, _ in loaded], maps, self.inbox, self._send).run(
            config.stall_seconds
        )
