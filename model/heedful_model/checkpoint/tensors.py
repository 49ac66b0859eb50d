"""A checkpoint's tensors, read one at a time where the format allows it, to spare memory."""

import pickle
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from heedful_model.checkpoint.files import WEIGHT_FILES, blaming, describe, weight_files
from heedful_model.errors import LoadError

# For each name, a function that reads the tensor, which may be memory-mapped.
Stored: TypeAlias = dict[str, Callable[[], Tensor]]


def open_tensors(folder: Path, names: Sequence[str] = WEIGHT_FILES) -> Stored:
    readers: Stored = {}
    for shard in weight_files(folder, names):
        readers |= _safetensors(shard) if shard.suffix == ".safetensors" else _pickled(shard)
    return readers


def _safetensors(path: Path) -> Stored:
    def read(name: str) -> Tensor:
        # One mapping per tensor: its pages leave our resident memory as soon as it is dropped.
        with safe_open(path, framework="pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    with blaming(path, SafetensorError), safe_open(path, framework="pt") as file:
        return {name: partial(read, name) for name in file.keys()}  # noqa: SIM118 (no dict)


def _pickled(path: Path) -> Stored:
    try:
        # Only the zip format, of torch 1.6 and later, can be mapped.
        state = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise LoadError(
            f"{path.name} is damaged or holds more than weights; a checkpoint's code is never run"
        ) from error
    except Exception as error:  # a cut-off file and a lack of memory raise the same types
        raise LoadError(f"torch cannot load {path.name} ({describe(error)})") from error
    if not isinstance(state, dict) or not all(isinstance(x, Tensor) for x in state.values()):
        raise LoadError(f"{path.name} is not a dictionary of tensors")
    return {name: tensor.detach for name, tensor in state.items()}
