"""The torch back end's layers, set up for learning: weights are not copied, and dropout is added.

Attention sees whole sentences at once, so that nothing goes through the cache.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.backends.dense import DenseOps, Places
from heedful_model.checkpoint.architecture import Activation
from heedful_model.checkpoint.weights import FixedToken
from heedful_model.network.attention import attention
from heedful_model.network.ops import Heads, Linear
from heedful_model.training.batches import Sentences


class TrainingOps(DenseOps[Sentences]):
    """`Ops` for one pass over one batch."""

    def __init__(self, dropout: float) -> None:
        super().__init__(cache=torch.empty(0))
        self._dropout = dropout
        self._sources: dict[int, tuple[Tensor, Sentences]] = {}  # by layer: [K V], and the batch

    def keep(self, tensor: Tensor) -> Tensor:
        """It computes with the very tensors that it is given, so that gradients reach them."""
        return tensor

    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, fixed: FixedToken | None
    ) -> Callable[[Places], Tensor]:
        embed = super().embedding(table, scale, positions, fixed)
        return lambda sentences: dropout(embed(sentences), self._dropout)

    def linear(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation | None = None,
        sites: range = range(0),
    ) -> Linear[Tensor, Sentences]:
        inner = super().linear(weight, bias, activation)

        def linear(
            x: Tensor, rows: Sentences, *, times: Tensor | None = None, plus: Tensor | None = None
        ) -> Tensor:
            # The paper drops from each sublayer's output, before it is added to the input.
            y = inner(x, rows, times=times)
            return y if plus is None else dropout(y, self._dropout) + plus

        return linear

    def encoder_attention(self, heads: Heads) -> Callable[[Tensor, Sentences], Tensor]:
        def attend(qkv: Tensor, source: Sentences) -> Tensor:
            q, k, v = _split(heads, source.pad(qkv))
            return source.pack(_multi_head(heads, q, k, v, source.present[:, None, None]))

        return attend

    def decoder_attention(self, heads: Heads) -> Callable[[Tensor, Sentences], Tensor]:
        def attend(qkv: Tensor, target: Sentences) -> Tensor:
            q, k, v = _split(heads, target.pad(qkv))
            past = target.present.new_ones(q.shape[2], q.shape[2]).tril()
            return target.pack(_multi_head(heads, q, k, v, past))

        return attend

    def write_kv(self, heads: Heads) -> Callable[[Tensor, Sentences], None]:
        def write_kv(kv: Tensor, source: Sentences) -> None:
            self._sources[heads.layer] = kv, source

        return write_kv

    def cross_attention(self, heads: Heads) -> Callable[[Tensor, Sentences], Tensor]:
        def attend(queries: Tensor, target: Sentences) -> Tensor:
            kv, source = self._sources.pop(heads.layer)
            (q,), (k, v) = _split(heads, target.pad(queries)), _split(heads, source.pad(kv))
            return target.pack(_multi_head(heads, q, k, v, source.present[:, None, None]))

        return attend


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate or not x.is_cpu:
        return functional.dropout(x, rate)
    # On a CPU, torch's own draws a number for each value, which takes a tenth of a step.
    # One 64-bit number serves four here.
    bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view_as(x) >= int(rate * 2**16) - 2**15
    return x * kept.to(x.dtype) / (1 - rate)


def _split(heads: Heads, x: Tensor) -> tuple[Tensor, ...]:
    """From [sentences, n, parts·heads·d_k] to each part's [sentences, heads, n, d_k]."""
    return torch.unflatten(x, 2, (-1, heads.count, heads.d_k)).transpose(1, 3).unbind(2)


def _multi_head(heads: Heads, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """The joined heads, [sentences, n, heads·d_k]."""
    output, _ = attention(q, k, v, heads.scale, torch.where(visible, 0.0, -torch.inf))
    return output.transpose(1, 2).flatten(2)
