"""A checkpoint's tensors, read one at a time where the format allows it, to spare memory."""

import pickle
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from heedful_model.checkpoint.settings import Settings
from heedful_model.errors import LoadError

WEIGHT_FILES = (  # in order of preference
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def shards_of(path: Path) -> list[Path]:
    """The files that hold the tensors: those that an index lists, or else `path` itself."""
    if path.suffix != ".json":
        return [path]
    index = Settings.read(path)
    shards = index.values.get("weight_map")
    if not isinstance(shards, dict) or not all(
        isinstance(name, str) and Path(name).name == name for name in shards.values()
    ):
        raise index.refuse("weight_map", "it must map tensors to files in the same folder")
    return [path.with_name(name) for name in sorted(set(shards.values()))]


def open_tensors(folder: Path) -> dict[str, Callable[[], Tensor]]:
    """For each stored name, a function that reads the tensor. The file may still back it."""
    path = next((folder / name for name in WEIGHT_FILES if (folder / name).exists()), None)
    if path is None:
        raise LoadError(f"it has no weights: none of {', '.join(WEIGHT_FILES)} is there")
    readers: dict[str, Callable[[], Tensor]] = {}
    for shard in shards_of(path):
        if not shard.is_file():
            raise LoadError(f"{shard.name}, which {path.name} lists, is missing")
        readers |= _safetensors(shard) if shard.suffix == ".safetensors" else _pickled(shard)
    return readers


def _safetensors(path: Path) -> dict[str, Callable[[], Tensor]]:
    def read(name: str) -> Tensor:
        # One mapping per tensor: its pages leave our resident memory as soon as it is dropped.
        with safe_open(path, framework="pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    try:
        with safe_open(path, framework="pt") as file:
            return {name: partial(read, name) for name in file.keys()}  # noqa: SIM118 (no dict)
    except (SafetensorError, OSError) as error:
        raise LoadError(f"{path.name} is cut off or damaged: {error}") from error


def _pickled(path: Path) -> dict[str, Callable[[], Tensor]]:
    try:
        # Only the zip format, of torch 1.6 and later, can be mapped.
        state = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise LoadError(
            f"{path.name} is damaged or holds more than weights; a checkpoint's code is never run"
        ) from error
    except Exception as error:  # the unpickler fails in as many ways as there are places to cut
        raise LoadError(f"{path.name} is cut off or damaged") from error
    if not isinstance(state, dict) or not all(isinstance(x, Tensor) for x in state.values()):
        raise LoadError(f"{path.name} is not a dictionary of tensors")
    return {name: tensor.detach for name, tensor in state.items()}
