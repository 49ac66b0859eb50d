"""The layers that torch computes well on any device: all but attention."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.checkpoint.architecture import Activation, Stack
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


def slot_bytes(decoder: Stack, precision: str) -> int:
    dtype: torch.dtype = getattr(torch, precision)
    return decoder.layers * 2 * decoder.heads * decoder.d_k * dtype.itemsize


def allocate_cache(decoder: Stack, device: str, precision: str, cache_bytes: int) -> Tensor:
    """[layer, slot, 2·heads·d_k]: a token's K, then its V."""
    slots, width = cache_bytes // slot_bytes(decoder, precision), 2 * decoder.heads * decoder.d_k
    return torch.empty(decoder.layers, slots, width, dtype=getattr(torch, precision), device=device)


class DenseOps:
    """Weights are kept on the cache's device, in its precision."""

    def __init__(self, cache: Tensor) -> None:
        self.cache = cache
        self.share = once_per_tensor(self.keep)

    def keep(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.cache, copy=True)

    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, pad_id: int | None
    ) -> Callable[[Places], Tensor]:
        table = self.share(table)
        positions = None if positions is None else self.keep(positions)

        def embed(rows: Places) -> Tensor:
            x = functional.embedding(rows.tokens, table) * scale  # its gradient repeats exactly
            if positions is None:
                return x
            placed = x + positions[rows.positions]
            return placed if pad_id is None else x.where((rows.tokens == pad_id)[:, None], placed)

        return embed

    def norm(
        self, weight: Tensor, bias: Tensor | None, epsilon: float
    ) -> Callable[[Tensor], Tensor]:
        weight = self.keep(weight)
        if bias is None:
            return lambda x: functional.rms_norm(x, weight.shape, weight, epsilon)
        bias = self.keep(bias)
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, epsilon)

    def linear(
        self, weight: Tensor, bias: Tensor | None, activation: Activation | None = None
    ) -> Linear[Tensor]:
        # A CPU is faster with few rows if the weights are transposed.
        weight = self.keep(weight.T.contiguous()).T if self.cache.is_cpu else self.keep(weight)
        bias = None if bias is None else self.keep(bias)

        def linear(x: Tensor, *, times: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
            y = _ACTIVATIONS[activation](functional.linear(x, weight, bias))
            y = y if times is None else y * times
            return y if plus is None else y + plus

        return linear

    def write_kv(self, heads: Heads) -> Callable[[Tensor, Places], None]:
        def write_kv(kv: Tensor, rows: Places) -> None:
            self.cache[heads.layer, rows.own_slots] = kv

        return write_kv
