"""Loads models in this process, as a server with these flags would."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from heedful_server.cli import command, config_of
from heedful_server.config import ModelSource
from heedful_server.engine.loading import Loader
from heedful_server.engine.runner import ModelRunner
from heedful_server.frontend.catalog import Catalog
from heedful_server.frontend.models import ServedModel
from heedful_server.monitoring.metrics import Metrics


class Loaded(NamedTuple):
    served: dict[str, ServedModel]  # by name. The source itself is "local".
    runner: ModelRunner
    loader: Loader
    metrics: Metrics


def load(
    source: object,
    precision: Any,
    threads: int = 1,
    isa: str | None = None,
    adapters: Mapping[str, object] = {},
    **flags: Any,
) -> Loaded:
    sources = tuple(ModelSource(name, str(x)) for name, x in {"local": source, **adapters}.items())
    how = {"precision": precision, "threads": threads, "isa": isa, "device": "cpu"}
    defaults = config_of(command.make_context("heedful-server", []).params)
    config, metrics = replace(defaults, model=sources, **how | flags), Metrics()
    loader, catalog = Loader(config, metrics), Catalog(config)
    catalog.switch(infos := loader.load(sources))
    return Loaded(catalog.models, loader.models[infos[0].key].runner, loader, metrics)
