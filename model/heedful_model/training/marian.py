"""A new Marian model: its configuration, and its weights before any training."""

from typing import Any

import torch
from torch import Tensor

from heedful_model.checkpoint.architecture import Side
from heedful_model.checkpoint.families import FAMILIES
from heedful_model.checkpoint.positions import sinusoids
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.transformer import Transformer
from heedful_model.training.ops import TrainingOps
from heedful_model.training.recipe import MAX_TOKENS, Recipe
from heedful_model.training.vocabulary import END

_FAMILY = FAMILIES["marian"]


def configuration(recipe: Recipe, vocab_size: int) -> dict[str, dict[str, Any]]:
    """config.json and generation_config.json, by name."""
    pad = vocab_size - 1
    tokens = {
        "decoder_start_token_id": pad,
        "eos_token_id": END,
        "forced_eos_token_id": END,
        "pad_token_id": pad,
    }
    stack = {"layers": recipe.layers, "attention_heads": recipe.heads, "ffn_dim": recipe.d_ff}
    network = {
        "model_type": "marian",
        "architectures": ["MarianMTModel"],
        "vocab_size": vocab_size,
        "d_model": recipe.d_model,
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in stack.items()},
        "max_position_embeddings": MAX_TOKENS,
        "activation_function": "relu",
        "scale_embedding": True,
        "dropout": recipe.dropout,
    }
    search = {"bad_words_ids": [[pad]], "max_length": MAX_TOKENS, "num_beams": 4}
    return {"config.json": network | tokens, "generation_config.json": search | tokens}


class LiveWeights(Weights):
    """Creates each tensor when the network first asks for it, so that no list is needed here."""

    def __init__(self, config: dict[str, Any], device: torch.device) -> None:
        architecture = _FAMILY.architecture(Settings("config.json", config))
        super().__init__(architecture, _FAMILY.names, stored={})
        self.tensors: dict[str, Tensor] = {}  # by their names in model.safetensors
        self._device = device
        self._positions = sinusoids(MAX_TOKENS, architecture.encoder.d_model).to(device)
        Transformer(TrainingOps(dropout=0), self)  # asks for each layer's tensors
        self.output()

    def positions(self, side: Side) -> Tensor:
        return self._positions

    def output(self) -> tuple[Tensor, Tensor]:
        return self._shared, self._read("final_logits_bias", 1, self.architecture.vocab_size)[0]

    def _read(self, name: str, *shape: int) -> Tensor:
        name = name if name == "final_logits_bias" else f"model.{name}"
        if name not in self.tensors:
            self.tensors[name] = _initial(name, shape).to(self._device).requires_grad_()
        return self.tensors[name]


def _initial(name: str, shape: tuple[int, ...]) -> Tensor:
    if name.endswith("bias"):
        return torch.zeros(shape)
    if name.endswith("norm.weight"):
        return torch.ones(shape)
    tensor: Tensor = torch.randn(shape) * shape[1] ** -0.5
    if name.endswith("shared.weight"):
        tensor[-1] = 0  # <pad>, with which the decoder starts: Marian's is all zeros
        return tensor
    # Post-norm layers learn at a high rate only if each starts near the identity.
    return tensor * (0.25 if name.endswith(("out_proj.weight", "fc2.weight")) else 0.7)
