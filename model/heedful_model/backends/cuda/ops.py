"""The network's layers on a GPU: torch's products and norms, and our own attention."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.backends.cuda import adapters
from heedful_model.backends.cuda.attention import attend
from heedful_model.backends.cuda.table import CROSS_TILE, DECODER_TILE, ENCODER_TILE, Asks
from heedful_model.backends.dense import DenseOps, Places
from heedful_model.checkpoint.architecture import Activation
from heedful_model.network.ops import Heads, Linear, once_per_tensor


@dataclass(frozen=True)
class Rows(Places):
    """A table's sections on the device, and where its answers go."""

    adapters: Tensor
    asked_rows: Tensor
    tiles: Tensor
    source_tiles: Tensor
    asks: Tensor
    lists: Tensor
    out: Tensor
    is_adapted: bool  # If not, a pass spares itself the adapters' kernel.

    @cached_property
    def ask_records(self) -> Tensor:
        return self.asks.view(-1, len(Asks._fields))

    @cached_property
    def answer_starts(self) -> Tensor:
        return self.ask_records[:, Asks._fields.index("start")]


class CudaOps(DenseOps[Rows]):
    """No layer reads a value back or lets one decide a shape, so a graph can capture them all."""

    def __init__(self, cache: Tensor) -> None:
        super().__init__(cache)
        # Tensor cores want aligned rows of logits, and many vocabularies are odd.
        self.share = once_per_tensor(
            lambda table: functional.pad(self.keep(table), (0, 0, 0, -len(table) % 16))
        )

    def add_updates(self, y: Tensor, x: Tensor, rows: Rows, sites: range) -> Tensor:
        if rows.is_adapted:
            adapters.add_updates(y, x, rows.adapters, sites)
        return y

    def linear(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation | None = None,
        sites: range = range(0),
    ) -> Linear[Tensor, Rows]:
        if bias is not None or activation:
            return super().linear(weight, bias, activation, sites)
        matrix = self.keep(weight).T

        def linear(
            x: Tensor, rows: Rows, *, times: Tensor | None = None, plus: Tensor | None = None
        ) -> Tensor:
            if plus is not None and times is None:  # one launch, and one rounding
                return self.add_updates(plus.addmm_(x, matrix), x, rows, sites)
            y = self.add_updates(x @ matrix, x, rows, sites)
            y = y if times is None else y * times
            return y if plus is None else y + plus

        return linear

    def output(
        self, weight: Tensor, bias: Tensor | None, cap: float
    ) -> Callable[[Tensor, Tensor], None]:
        """Writes logits in float32: bfloat16 would round the best ones to eighths."""
        matrix = self.share(weight).T
        if bias is not None:
            bias = functional.pad(bias, (0, matrix.shape[1] - len(bias))).to(matrix.device)

        def project(x: Tensor, logits: Tensor) -> None:
            if x.dtype == torch.float32:
                torch.mm(x, matrix, out=logits)
            else:
                torch.mm(x, matrix, out_dtype=torch.float32, out=logits)
            if bias is not None:
                logits.add_(bias)
            if cap:
                logits.div_(cap).tanh_().mul_(cap)

        return project

    def encoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        heads = self._on_device(heads)

        def attention(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.width], dim=1)
            table = rows.tiles, rows.lists, rows.out
            return attend(heads, q, kv, *table, tile_rows=ENCODER_TILE, cached=False)

        return attention

    def decoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        heads, write_kv = self._on_device(heads), self.write_kv(heads)
        past = self.cache[heads.layer]

        def attention(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.width], dim=1)
            write_kv(kv, rows)
            table = rows.tiles, rows.lists, rows.out
            sources = rows.source_tiles if heads.merged else None
            return attend(
                heads, q, past, *table, tile_rows=DECODER_TILE, cached=True, source_tiles=sources
            )

        return attention

    def cross_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        sources = self.cache[heads.layer]

        def attention(q: Tensor, rows: Rows) -> Tensor:
            table = rows.source_tiles, rows.lists, rows.out
            return attend(heads, q, sources, *table, tile_rows=CROSS_TILE, cached=True)

        return attention

    def _on_device(self, heads: Heads) -> Heads:
        bias = None if heads.bias is None else heads.bias.to(self.cache.device)
        return replace(heads, bias=bias)
