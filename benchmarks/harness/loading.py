"""Loads a model in this process, as a server with these flags would."""

from dataclasses import replace
from typing import Any, NamedTuple

from heedful_model.backends.selection import select_backend
from heedful_server.cli import command, config_of
from heedful_server.config import MIB, ModelSource
from heedful_server.engine.loading import load_runner
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.runner import ModelRunner
from heedful_server.frontend.models import ServedModel, serve_model
from heedful_server.monitoring.metrics import Metrics


class Loaded(NamedTuple):
    served: ServedModel
    runner: ModelRunner
    maps: MapBudget
    metrics: Metrics


def load(
    source: object, precision: Any, threads: int = 1, isa: str | None = None, **flags: Any
) -> Loaded:
    which = ModelSource("local", str(source))
    defaults = config_of(command.make_context("heedful-server", []).params)
    config, metrics = replace(defaults, model=(which,), **flags), Metrics()
    selection = select_backend(precision, threads, isa, "cpu")
    selection.configure_torch()
    maps = MapBudget(config.attention_budget_mib * MIB)
    runner, info = load_runner(which, selection, maps, config, metrics)
    return Loaded(serve_model(info, config), runner, maps, metrics)
