"""Which models are served, and their replacement when --models-file changes.

New models load and warm up beside the old. Then every front end loads their tokenizers, and only
if all can do they switch. An old model is freed when no front end has a call on it any more.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

from heedful_model.errors import LoadError
from heedful_server.config import TICK_SECONDS, Config, ModelSource
from heedful_server.lifecycle.children import FrontEnds
from heedful_server.lifecycle.engine_thread import EngineThread
from heedful_server.lifecycle.gauges import set_gauges
from heedful_server.messages import ModelInfo, Ready
from heedful_server.models_file import read_models
from heedful_server.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

T = TypeVar("T")
_Contents: TypeAlias = tuple[ModelSource, ...] | str  # the file's models, or why it has none


class Models:
    def __init__(
        self, config: Config, engine: EngineThread, front_ends: FrontEnds, metrics: Metrics
    ) -> None:
        self._config, self._engine, self._front_ends = config, engine, front_ends
        self._metrics, self._thread = metrics, ThreadPoolExecutor(1, "loader")
        self._serving: list[ModelInfo] = []
        self._running: dict[str, ModelInfo] = {}  # by key: those, and old ones with calls
        self._asked = asyncio.Event()

    def ask_for_reload(self) -> None:
        self._asked.set()

    async def open(self, models: list[ModelInfo]) -> None:
        self._serving = models
        self._run([*self._running.values(), *models])
        await self._front_ends.open(Ready(models))

    async def follow(self, path: Path) -> None:
        """Never returns."""
        read: _Contents = self._config.model
        seen = read
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), 2 * TICK_SECONDS)
            before, seen = seen, _look_at(path)
            # A file that has changed since the last look may be only half written.
            if self._asked.is_set() or before == seen != read:
                self._asked.clear()
                read = seen
                await self._reload(seen)
            await self._free_unused()

    async def _reload(self, sources: _Contents) -> None:
        await self._free_unused()
        try:
            if isinstance(sources, str):
                raise LoadError(sources)
            log.info("reloading %s", self._config.models_file)
            models = await self._on_thread(self._engine.loader.load, sources, self._serving)
            await self._front_ends.prepare(models)
        except Exception as error:
            is_known = isinstance(error, LoadError)
            cause = str(error) if is_known else type(error).__name__
            log.error("reload failed, and all stays as it was: %s", cause, exc_info=not is_known)
            failed = True
        else:
            failed = False
        await self.open(self._serving if failed else models)
        await self._free_unused(tidy=failed)
        if not failed:
            log.info("reloaded: %s", ", ".join(f"{x.name} at {x.revision}" for x in models))
        self._metrics.reload_failed.set(failed)
        self._metrics.reloads.labels("failed" if failed else "ok").inc()

    async def _free_unused(self, *, tidy: bool = False) -> None:
        """`tidy` is for what a failed load has left."""
        loader, used = self._engine.loader, self._front_ends.models_in_use()
        unused = loader.models.keys() - used - {info.key for info in self._serving}
        if unused or tidy:
            old = [info for key, info in self._running.items() if key in unused]
            self._run([info for key, info in self._running.items() if key not in unused])
            await self._on_thread(loader.free, unused)
            for info in old:
                log.info("freed %s at %s", info.name, info.revision)

    def _run(self, models: Sequence[ModelInfo]) -> None:
        self._running = {info.key: info for info in models}
        loaded, relay = self._engine.loader.models, self._front_ends.relay
        relay.use([loaded[key] for key in self._running])
        hosts = {
            info.runner: (loaded[info.key].runner, relay.admissions[info.runner].ledger)
            for info in models
        }
        set_gauges(self._metrics, self._serving, models, hosts, self._config.max_queue)

    async def _on_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _look_at(path: Path) -> _Contents:
    try:
        return read_models(path)
    except ValueError as error:
        return str(error)
