"""The network with its loss and its optimizer."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.network.transformer import Transformer
from heedful_model.training.batches import Example, Sentences
from heedful_model.training.hardware import Hardware
from heedful_model.training.marian import LiveWeights
from heedful_model.training.ops import TrainingOps
from heedful_model.training.recipe import Recipe

_CPU_TILE = 64  # rows of logits scored at a time, so that they stay in the cache


class Learner:
    def __init__(self, recipe: Recipe, config: dict[str, Any], hardware: Hardware) -> None:
        torch.manual_seed(recipe.seed)
        self.weights = LiveWeights(config, hardware.device)
        self.size = sum(tensor.numel() for tensor in self.weights.tensors.values())
        self._recipe, self._hardware = recipe, hardware
        self._start = config["decoder_start_token_id"]
        self._optimizer = torch.optim.Adam(
            self.weights.tensors.values(), betas=(0.9, 0.98), eps=1e-9, fused=True
        )

    def learn(self, batch: Sequence[Example], step: int, steps: int) -> float:
        """Takes one step, and returns the loss per token from before it."""
        recipe = self._recipe
        torch.manual_seed(hash((recipe.seed, step)))  # so that a resumed run has the same dropout
        loss = self._loss(batch, recipe.dropout, recipe.label_smoothing) / _labels([batch])
        loss.backward()
        embedding = cast(Tensor, self.weights.embedding("decoder").grad)
        embedding[self._start] = 0  # Marian's own decoder, and CTranslate2, start from zeros
        torch.nn.utils.clip_grad_norm_(self.weights.tensors.values(), 1.0)
        self._optimizer.param_groups[0]["lr"] = recipe.rate(step, steps)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.item()

    @torch.no_grad()
    def validate(self, batches: Sequence[Sequence[Example]]) -> float:
        """The cross-entropy per token, in nats."""
        return sum(self._loss(batch, 0, 0).item() for batch in batches) / _labels(batches)

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights.tensors, "optimizer": self._optimizer.state_dict()}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self.weights.tensors.items():
            tensor.copy_(state["weights"][name])
        self._optimizer.load_state_dict(state["optimizer"])

    def _loss(self, batch: Sequence[Example], dropout: float, smoothing: float) -> Tensor:
        device, precision = self._hardware
        source = Sentences.of([example.source for example in batch], device)
        target = Sentences.of([[self._start, *example.target[:-1]] for example in batch], device)
        labels = torch.tensor([token for example in batch for token in example.target])
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            # Built at each step, since gradients flow through the concatenation of Q, K and V.
            network = Transformer(TrainingOps(dropout), self.weights)
            x = network.embed_source(source)
            for sublayer in network.encoder:
                x = sublayer(x, source)
            network.write_kv(x, source)
            logits = functional.linear(network.decode(target), *self.weights.output())
        tile = _CPU_TILE if logits.is_cpu else len(logits)
        losses = [
            functional.cross_entropy(x.float(), y, reduction="sum", label_smoothing=smoothing)
            for x, y in zip(logits.split(tile), labels.to(device).split(tile), strict=True)
        ]
        return torch.stack(losses).sum()


def _labels(batches: Iterable[Sequence[Example]]) -> int:
    return sum(len(example.target) for batch in batches for example in batch)
