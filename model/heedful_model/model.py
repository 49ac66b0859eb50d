"""A loaded checkpoint: its network on a back end, and its decoding defaults."""

from dataclasses import dataclass

from heedful_model.backends.base import Backend, CacheBudget
from heedful_model.backends.selection import Selection
from heedful_model.checkpoint.adapters import merge_adapter
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.hub import Checkpoint, locate
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.tensors import open_tensors
from heedful_model.checkpoint.weights import Weights
from heedful_model.decoding.defaults import Defaults, read_defaults
from heedful_model.errors import LoadError


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    architecture: Architecture
    defaults: Defaults
    backend: Backend


def load_model(
    source: str, selection: Selection, cache_bytes: int | None = None, models: int = 1
) -> Model:
    """Loads FOLDER or HUB_ID[@REVISION], or raises LoadError.

    It is one of `models` that share `cache_bytes` evenly. None leaves that size to the device.
    """
    checkpoint = locate(source)
    config = Settings.read(checkpoint.base / "config.json")
    family = family_of(config)
    architecture = family.architecture(config)
    defaults = read_defaults(checkpoint.base, config, architecture.vocab_size)
    stored = open_tensors(checkpoint.base)
    if checkpoint.adapter:
        stored = merge_adapter(stored, checkpoint.adapter, architecture)
    weights = Weights(architecture, family.names, stored)
    backend = selection.build(weights, CacheBudget(cache_bytes, models))
    weights.check_all_read()
    if backend.slots < 2:
        raise LoadError("its share of the cache is too small for any request")
    backend.prepare()
    return Model(checkpoint, architecture, defaults, backend)
