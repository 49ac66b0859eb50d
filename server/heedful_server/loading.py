"""Loading the models. Importing this imports torch, which takes seconds."""

import logging

from heedful_model.backends.selection import select_backend
from heedful_model.errors import LoadError
from heedful_server.config import Config
from heedful_server.engine import Engine
from heedful_server.errors import ServerError
from heedful_server.logs import adopt_logger
from heedful_server.metrics import Metrics
from heedful_server.served import ServedModel, serve_model
from heedful_server.service import InferenceService

log = logging.getLogger(__name__)


def load_service(config: Config, metrics: Metrics) -> InferenceService:
    adopt_logger("huggingface_hub")
    models = []
    try:
        selection = select_backend(config.precision, config.threads, config.isa, config.device)
        _require_fast(config, selection.fallback)
        for which in config.model:
            models.append(served := serve_model(which, selection, config, metrics))
            _report(config, served)
    except (LoadError, RuntimeError) as error:  # the latter if threads cannot be started
        raise ServerError(str(error)) from error
    return InferenceService(models, Engine([served.lane for served in models]))


def _report(config: Config, served: ServedModel) -> None:
    backend = served.model.backend
    _require_fast(config, backend.fallback)
    if backend.fallback:
        log.warning("serving on torch, which is slower: %s", backend.fallback)
    elif config.require_fast_backend and backend.name == "torch":
        raise ServerError(
            f"--require-fast-backend needs int8 on a CPU, but --precision is {config.precision}"
        )
    how = ", ".join(filter(None, (backend.name, backend.device, backend.precision, backend.isa)))
    log.info("loaded %s (%s) on %d threads", served.name, how, config.threads)


def _require_fast(config: Config, fallback: str) -> None:
    if fallback and config.require_fast_backend:
        raise ServerError(f"--require-fast-backend is set, but {fallback}")
