"""A loaded checkpoint: its network on a back end, and its decoding defaults."""

from dataclasses import dataclass

from heedful_model.backends.base import Adapter, Backend, CacheBudget
from heedful_model.backends.selection import Selection
from heedful_model.checkpoint.adapters import Lora
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.hub import Checkpoint
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.tensors import open_tensors
from heedful_model.checkpoint.weights import Weights
from heedful_model.decoding.defaults import Defaults, read_defaults
from heedful_model.errors import LoadError
from heedful_model.network.builder import updates_for


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    architecture: Architecture
    defaults: Defaults
    backend: Backend

    def adapt(self, lora: Lora) -> Adapter:
        """Takes on an adapter that `can_share`, or raises LoadError. Passes may run meanwhile."""
        return self.backend.adapt(updates_for(self.backend.sites, lora))


def open_weights(checkpoint: Checkpoint) -> Weights:
    """If it is an adapter, that is merged into each of its base's tensors as it is read."""
    config = Settings.read(checkpoint.weights / "config.json")
    family = family_of(config)
    architecture, stored = family.architecture(config), open_tensors(checkpoint.weights)
    if checkpoint.adapter:
        stored = Lora.read(checkpoint.adapter).merged_into(stored, architecture)
    return Weights(architecture, family.names, stored)


def load_model(
    checkpoint: Checkpoint, selection: Selection, cache_bytes: int | None = None, models: int = 1
) -> Model:
    """It is one of `models` that share `cache_bytes` evenly. None leaves that size to the device.

    Raises LoadError.
    """
    weights, config = open_weights(checkpoint), Settings.read(checkpoint.weights / "config.json")
    defaults = read_defaults(checkpoint.weights, config, weights.architecture.vocab_size)
    backend = selection.build(weights, CacheBudget(cache_bytes, models))
    weights.check_all_read()
    if backend.slots < 2:
        raise LoadError("its share of the cache is too small for any request")
    backend.prepare()
    return Model(checkpoint, weights.architecture, defaults, backend)
