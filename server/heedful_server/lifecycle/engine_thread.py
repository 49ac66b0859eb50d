"""Loads the models and runs the engine, on a thread of the main process."""

import gc
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from heedful_model.errors import LoadError
from heedful_server.config import Config
from heedful_server.engine.inbox import Inbox
from heedful_server.errors import missing_extra
from heedful_server.messages import EngineFailed, FromEngine, Ready
from heedful_server.monitoring.logs import adopt_logger
from heedful_server.monitoring.metrics import Metrics

if TYPE_CHECKING:
    from heedful_server.engine.loading import Loader
    from heedful_server.engine.loop import ToEngine

log = logging.getLogger(__name__)


class EngineThread(threading.Thread):
    """It imports torch at once, which takes seconds, and loads the models after `may_load`."""

    loader: "Loader"  # once it has sent Ready

    def __init__(
        self, config: Config, metrics: Metrics, send: Callable[[FromEngine], object]
    ) -> None:
        super().__init__(name="engine", daemon=True)
        self.inbox: Inbox[ToEngine] = Inbox()
        self.may_load = threading.Event()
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
        from heedful_server.engine.loading import Loader
        from heedful_server.engine.loop import Engine

        gc.freeze()  # A full collection would otherwise walk all of them, in the middle of a step.
        gc.enable()
        adopt_logger("huggingface_hub")
        self.may_load.wait()

        self.loader = Loader(config, metrics)
        models = self.loader.load(config.model)
        if not config.models_file:  # What is frozen could never be freed.
            gc.freeze()
        gc.set_threshold(20_000)  # A request makes dozens of objects, and no cycles.
        self._send(Ready(models))
        Engine(self.loader.maps, self.inbox, self._send).run(config.stall_seconds)
