"""Random LoRA adapters, written by PEFT."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch

from benchmarks.harness.oracle import Oracle


def write_adapters(
    base: str | Path,
    folders: Sequence[Path],
    size: float,
    saving: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """Each tensor that training would change is moved by noise of this size, anew for each."""
    config = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", **options)
    torch.manual_seed(0)
    model = peft.get_peft_model(Oracle(base).model, config)
    trained = {
        tensor: tensor.detach().clone() for tensor in model.parameters() if tensor.requires_grad
    }
    for folder in folders:
        for tensor, first in trained.items():
            tensor.data = first + size * torch.randn_like(first)
        model.save_pretrained(str(folder), **saving or {})
