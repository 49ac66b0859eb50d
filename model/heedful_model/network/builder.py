"""Makes a back end's layers from a checkpoint's weights, and says where adapters' updates go."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple

import torch
from torch import Tensor

from heedful_model.checkpoint.adapters import Lora
from heedful_model.checkpoint.architecture import Activation, Attention
from heedful_model.checkpoint.positions import rotary_rates
from heedful_model.checkpoint.weights import Part, Weights
from heedful_model.errors import LoadError
from heedful_model.network.ops import B, Heads, Linear, Ops, X


class Site(NamedTuple):
    """One of the checkpoint's linear modules, and its place among the outputs of its product."""

    name: str  # of its weight
    first_output: int
    outputs: int
    inputs: int


class Update(NamedTuple):
    """What an adapter adds at one site: (x downᵀ) up · scale, from `first_output` on."""

    down: Tensor  # [rank, inputs]
    up: Tensor  # [rank, outputs]
    first_output: int
    scale: float


def updates_for(sites: Sequence[Site], lora: Lora) -> list[Update | None]:
    """For each site. Raises LoadError if the adapter is for another model."""
    lora.check_modules({site.name for site in sites})
    updates: list[Update | None] = [None] * len(sites)
    for number, (name, first_output, *shape) in enumerate(sites):
        if name in lora.factors:
            a, b, scale = lora.factors[name].read(*shape)
            if not (a.isfinite().all() and b.isfinite().all()):
                raise LoadError(f"the adapter's factors for {name} are not finite")
            updates[number] = Update(a.contiguous(), b.T.contiguous(), first_output, scale)
    return updates


class Builder(Generic[X, B]):
    def __init__(self, ops: Ops[X, B], weights: Weights) -> None:
        self.ops = ops
        self.weights = weights
        self.architecture = weights.architecture
        self.sites: list[Site] = []

    def linear(
        self, inputs: int, outputs: Mapping[Part, int], activation: Activation | None = None
    ) -> Linear[X, B]:
        """Several parts that read the same input run as one product, their outputs side by side."""
        pairs, sites, first = [], range(len(self.sites), len(self.sites) + len(outputs)), 0
        for part, count in outputs.items():
            pairs.append(self.weights.linear(part, count, inputs))
            self.sites.append(Site(f"{self.weights.name(part)}.weight", first, count, inputs))
            first += count
        weight = torch.cat([weight for weight, _ in pairs]) if pairs[1:] else pairs[0][0]
        biases = [bias for _, bias in pairs if bias is not None]
        return self.ops.linear(weight, torch.cat(biases) if biases else None, activation, sites)

    def norm(self, part: Part, *, used: bool = True, gain: float = 1.0) -> Callable[[X], X]:
        if not used:
            return lambda x: x
        weight, bias = self.weights.norm(part, self.architecture.stack(part.side).d_model)
        bias = None if bias is None else bias * gain
        return self.ops.norm(weight * gain, bias, self.architecture.norm_epsilon)

    def cross_heads(self, part: Part) -> Heads:
        stack, how = self.architecture.stack(part.side), self._attention(part)
        scale = how.scale or 1 / math.sqrt(stack.d_k)
        return Heads(part.layer, stack.heads, stack.d_k, scale, None, stack.group, how.cap)

    def own_heads(self, part: Part) -> Heads:
        """Only self-attention knows how far a key is from its query."""
        return replace(
            self.cross_heads(part),
            bias=self.weights.relative_bias(part.side),
            window=self._attention(part).window,
            merged=self.architecture.merged and part.side == "decoder",
        )

    def head_norm(self, part: Part, **counts: int) -> Callable[[X], X]:
        """For a row that begins with so many heads of each kind, such as q=8 and k=4."""
        if not self._attention(part).head_norm:
            return lambda x: x
        d_k = self.architecture.stack(part.side).d_k
        weights = [
            self.weights.norm(part / f"{kind}_norm", d_k)[0].expand(count, d_k)
            for kind, count in counts.items()
        ]
        return self.ops.head_norm(torch.cat(weights), self.architecture.norm_epsilon)

    def rotation(self, part: Part, heads: Heads) -> Callable[[X, B], X]:
        """For the Q and the K of [Q K V]."""
        if not (rotary := self._attention(part).rotary):
            return lambda x, _: x
        return self.ops.rotation(heads.count + heads.kv_count, rotary_rates(heads.d_k, rotary))

    def _attention(self, part: Part) -> Attention:
        kinds = self.architecture.stack(part.side).attention
        return kinds[part.layer % len(kinds)]
