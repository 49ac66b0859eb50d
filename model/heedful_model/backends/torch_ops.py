"""The network's layers in plain torch, to which every faster kernel is held."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.backends.batch import AttentionCapture, Batch, Run
from heedful_model.backends.dense import DenseOps, Places
from heedful_model.checkpoint.architecture import Window
from heedful_model.network.attention import attention
from heedful_model.network.builder import Update
from heedful_model.network.ops import Heads

_ALL = 1 << 30  # keys, on a side where no window hides any
_QUERY_TILE = 256  # queries scored at a time, which keeps memory linear in the length


@dataclass(frozen=True)
class TorchAdapter:
    number: int
    updates: list[Update | None]


@dataclass(frozen=True)
class Rows(Places):
    """A batch, as tensors."""

    runs: list[Run]
    source_runs: list[Run]
    slots: Tensor
    adapted: list[tuple[TorchAdapter, Tensor]]  # each adapter of the batch, and its rows

    @classmethod
    def of(
        cls, batch: Batch, device: torch.device, adapters: Mapping[int, TorchAdapter] = {}
    ) -> "Rows":
        places = torch.as_tensor(np.stack([batch.tokens, *batch.places()]), device=device)
        runs = list(batch.runs.each()), list(batch.source_runs.each())
        adapted = [
            (adapters[number], torch.as_tensor(np.flatnonzero(batch.adapters == number)).to(device))
            for number in set(batch.adapters.tolist()) - {0}
        ]
        return cls(places[0], places[1], places[2], *runs, torch.from_numpy(batch.slots), adapted)


class _Keys(NamedTuple):
    """The [K V] that a run attends to."""

    run: Run
    kv: Tensor
    first_row: int = 0  # of the run, where the queries begin


class TorchOps(DenseOps[Rows]):
    """`Ops` on tensors, which attend one run at a time."""

    def add_updates(self, y: Tensor, x: Tensor, rows: Rows, sites: range) -> Tensor:
        for adapter, own in rows.adapted:
            for down, up, first, scale in filter(None, adapter.updates[sites.start : sites.stop]):
                y[own, first : first + up.shape[1]] += x[own] @ down.T @ up * scale
        return y

    def encoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.width], dim=1)
            own = map(_Keys, rows.runs, kv.split([run.rows for run in rows.runs]))
            return _multi_head(heads, q, zip(own))

        return attend

    def decoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        write_kv = self.write_kv(heads)
        causal = replace(heads, window=Window(heads.window.before if heads.window else _ALL, 0))

        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.width], dim=1)
            write_kv(kv, rows)
            past = self._recall(heads, rows.runs, rows)
            if not heads.merged:
                return _multi_head(causal, q, zip(past))
            sources = _for_each(rows.runs, self._recall(heads, rows.source_runs, rows))
            return _multi_head(causal, q, zip(past, sources, strict=True))

        return attend

    def cross_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        return lambda q, rows: _multi_head(
            heads, q, zip(self._recall(heads, rows.source_runs, rows))
        )

    def _recall(self, heads: Heads, runs: Sequence[Run], rows: Rows) -> Iterator[_Keys]:
        layer = self.cache[heads.layer]
        for run in runs:
            slots = rows.slots.narrow(0, run.first_key, run.keys).to(layer.device)
            yield _Keys(run, layer.index_select(0, slots))


def _for_each(runs: Sequence[Run], sources: Iterator[_Keys]) -> Iterator[_Keys]:
    """Each run's source. The runs of several beams have one between them."""
    left = iter(runs)
    for source in sources:
        row = 0
        while row < source.run.rows:
            yield source._replace(first_row=row)
            row += next(left).rows


def _multi_head(heads: Heads, q: Tensor, runs: Iterable[Sequence[_Keys]]) -> Tensor:
    """Splits Q and [K V] into heads, attends, and joins the heads again.

    Each run has its own keys, and if the heads are merged, its source's after them.
    """
    q = q.unflatten(1, (heads.count, heads.d_k)).transpose(0, 1)  # [heads, rows, d_k]
    outputs = []
    for parts in runs:
        run, lengths = parts[0].run, [part.run.keys for part in parts]
        queries, q = q.tensor_split([run.rows], dim=1)
        kv = torch.cat([part.kv for part in parts]) if parts[1:] else parts[0].kv
        kv = kv.unflatten(1, (2, heads.kv_count, 1, heads.d_k)).expand(-1, -1, -1, heads.group, -1)
        k, v = kv.flatten(2, 3).permute(1, 2, 0, 3)
        masked = [head for x in parts for at, head in x.run.masked_heads if at == heads.layer]
        for row in range(0, run.rows, _QUERY_TILE):
            tile = queries[:, row : row + _QUERY_TILE]
            bias = _score_bias(heads, tile, run.keys - run.rows + row, lengths)
            output, weights = attention(tile, k, v, heads.scale, bias, heads.cap)
            if masked:
                output[masked] = 0
            outputs.append(output)
            for part, own in zip(parts, weights.split(lengths, dim=2), strict=True):
                if part.run.capture:
                    _observe(part.run.capture, heads.layer, part.first_row + row, own)
    return torch.cat(outputs, dim=1).transpose(0, 1).flatten(1)


def _score_bias(heads: Heads, q: Tensor, position: int, lengths: list[int]) -> Tensor | None:
    """For queries from `position` on: the relative position bias, and -inf outside the window.

    Both are for the first of the `lengths` of keys.
    """
    keys, (before, after) = lengths[0], heads.window or (_ALL, _ALL)
    hides = before < position + q.shape[1] - 1 or after < keys - 1 - position
    if heads.bias is None and not hides:
        return None
    offset = torch.arange(-position, keys - position) - torch.arange(q.shape[1])[:, None]
    if heads.bias is None:
        bias = torch.zeros(offset.shape)
    else:
        reach = heads.bias.shape[1] // 2
        bias = heads.bias[:, offset.clamp(-reach, reach) + reach]
    if hides:
        bias = bias.masked_fill((offset < -before) | (offset > after), -torch.inf)
    return (functional.pad(bias, (0, lengths[1])) if lengths[1:] else bias).to(q.device)


def _observe(capture: AttentionCapture, layer: int, row: int, weights: Tensor) -> None:
    for plane, head in zip(capture.planes[layer], weights, strict=True):
        if plane >= 0:
            capture.out[plane, row : row + len(head)] += capture.share * head.cpu().numpy()
