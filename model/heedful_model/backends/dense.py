"""The layers that torch computes well on any device: all but attention."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.checkpoint.architecture import Activation, Stack
from heedful_model.checkpoint.weights import FixedToken
from heedful_model.network.ops import Heads, Linear, once_per_tensor

_ACTIVATIONS: dict[Activation | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


@dataclass(frozen=True)
class Places:
    """For each row of a batch."""

    tokens: Tensor
    positions: Tensor
    own_slots: Tensor


P = TypeVar("P", bound=Places)


def slot_bytes(decoder: Stack, precision: str) -> int:
    dtype: torch.dtype = getattr(torch, precision)
    return decoder.layers * 2 * decoder.kv_width * dtype.itemsize


def allocate_cache(decoder: Stack, device: str, precision: str, cache_bytes: int) -> Tensor:
    """[layer, slot, 2·kv_width]: a token's K, then its V."""
    slots, width = cache_bytes // slot_bytes(decoder, precision), 2 * decoder.kv_width
    return torch.empty(decoder.layers, slots, width, dtype=getattr(torch, precision), device=device)


class DenseOps(Generic[P]):
    """Weights are kept on the cache's device, in its precision."""

    def __init__(self, cache: Tensor) -> None:
        self.cache = cache
        self.share = once_per_tensor(self.keep)

    def keep(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.cache, copy=True)

    def product(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
        """x Wᵀ + b. A CPU is faster with few rows if the weights are transposed."""
        weight = self.keep(weight.T.contiguous()).T if self.cache.is_cpu else self.keep(weight)
        return partial(
            functional.linear, weight=weight, bias=None if bias is None else self.keep(bias)
        )

    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, fixed: FixedToken | None
    ) -> Callable[[Places], Tensor]:
        table = self.share(table)
        positions = None if positions is None else self.keep(positions)
        fixed_row = self.keep(fixed.row) * scale if fixed else torch.empty(0)

        def embed(rows: Places) -> Tensor:
            x = functional.embedding(rows.tokens, table) * scale  # its gradient repeats exactly
            x = x if positions is None else x + positions[rows.positions]
            return fixed_row.where((rows.tokens == fixed.id)[:, None], x) if fixed else x

        return embed

    def norm(
        self, weight: Tensor, bias: Tensor | None, epsilon: float
    ) -> Callable[[Tensor], Tensor]:
        weight = self.keep(weight)
        if bias is None:
            return lambda x: functional.rms_norm(x, weight.shape, weight, epsilon)
        bias = self.keep(bias)
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, epsilon)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def add_updates(self, y: Tensor, x: Tensor, rows: P, sites: range) -> Tensor:
        """Adds to y, in place, what each row's adapter makes of x. Here there are no adapters."""
        return y

    def linear(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation | None = None,
        sites: range = range(0),
    ) -> Linear[Tensor, P]:
        product = self.product(weight, bias)

        def linear(
            x: Tensor, rows: P, *, times: Tensor | None = None, plus: Tensor | None = None
        ) -> Tensor:
            y = _ACTIVATIONS[activation](self.add_updates(product(x), x, rows, sites))
            y = y if times is None else y * times
            return y if plus is None else y + plus

        return linear

    def head_norm(self, weights: Tensor, epsilon: float) -> Callable[[Tensor], Tensor]:
        weights, (heads, d_k) = self.keep(weights), weights.shape
        return lambda x: _change_heads(
            x, heads, d_k, lambda each: functional.rms_norm(each, [d_k], None, epsilon) * weights
        )

    def rotation(self, heads: int, rates: Tensor) -> Callable[[Tensor, Places], Tensor]:
        rates = rates.to(self.cache.device)  # Angles need float32 at any precision.

        def turn(each: Tensor, positions: Tensor) -> Tensor:
            angles = positions[:, None, None] * rates
            (a, b), cos, sin = each.chunk(2, dim=2), angles.cos(), angles.sin()
            return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=2).to(each.dtype)

        return lambda x, rows: _change_heads(
            x, heads, 2 * len(rates), partial(turn, positions=rows.positions)
        )

    def write_kv(self, heads: Heads) -> Callable[[Tensor, P], None]:
        def write_kv(kv: Tensor, rows: P) -> None:
            self.cache[heads.layer, rows.own_slots] = kv

        return write_kv


def _change_heads(x: Tensor, heads: int, d_k: int, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change` gets each row's first heads, as [row, head, d_k]."""
    first, rest = x.tensor_split([heads * d_k], dim=1)
    return torch.cat([change(first.unflatten(1, (heads, d_k))).flatten(1), rest], dim=1)
