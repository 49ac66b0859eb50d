"""Where a run computes, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from heedful_model.training.recipe import Recipe, TrainingError


class Hardware(NamedTuple):
    device: torch.device
    precision: str  # of matrix products; weights and the optimizer are always float32


def choose_hardware(device: str, precision: str) -> Hardware:
    gpu = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not gpu:
        raise TrainingError(f"--device is cuda, but torch {torch.__version__} finds no GPU")
    if precision == "auto":
        # Emulated bfloat16 is many times slower than float32.
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if gpu
            else torch.cpu.get_capabilities().get("avx512_bf16")
        )
        precision = "bfloat16" if native else "float32"
    return Hardware(torch.device("cuda" if gpu else "cpu"), precision)


def check_room(recipe: Recipe, device: torch.device) -> None:
    """Refuses a model that cannot fit in memory, before the system kills the process silently."""
    weights = recipe.layers * recipe.d_model * (12 * recipe.d_model + 4 * recipe.d_ff)
    needed = 16 * weights  # each has a gradient and Adam's two averages, all float32
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise TrainingError(
            f"the layers alone need {needed / 2**30:,.0f} GiB to train, and there are"
            f" {memory / 2**30:,.0f}; lower --d-model, --d-ff or --layers"
        )


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise TrainingError(
                "out of memory; lower --batch-tokens or the model's size"
            ) from error
        raise
