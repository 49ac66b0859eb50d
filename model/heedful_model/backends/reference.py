"""The plain torch back end: slow, short, and the reference for all others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.architecture import Activation
from heedful_model.attention import attention
from heedful_model.backends.base import once_per_tensor, warm_up
from heedful_model.batch import Batch, Candidates, Probe, Query, Run, Scoring
from heedful_model.network import Transformer
from heedful_model.ops import Heads, Linear
from heedful_model.weights import Weights

_QUERY_TILE = 256  # queries scored at a time, which keeps memory linear in the length
_ACTIVATIONS: dict[Activation | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


@dataclass(frozen=True)
class Rows:
    """A batch, as tensors."""

    batch: Batch
    slots: Tensor
    tokens: Tensor  # [rows]
    positions: Tensor  # [rows]
    own_slots: Tensor  # [rows]

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> "Rows":
        places = [
            (position, batch.slots[run.first_key + position])
            for run in batch.runs
            for position in range(run.keys - run.rows, run.keys)
        ]
        positions, own_slots = torch.tensor(places, device=device).T
        slots = torch.as_tensor(np.array(batch.slots), device=device)
        return cls(batch, slots, torch.tensor(batch.tokens, device=device), positions, own_slots)


class TorchOps:
    """`Ops` on tensors. The cache is [layer, slot, 2·heads·d_k]: a token's K, then its V."""

    def __init__(self, cache: Tensor) -> None:
        self.cache = cache
        self.share = once_per_tensor(self.keep)

    def keep(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.cache, copy=True)

    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, pad_id: int | None
    ) -> Callable[[Rows], Tensor]:
        table = self.share(table)
        positions = None if positions is None else self.keep(positions)

        def embed(rows: Rows) -> Tensor:
            x = table[rows.tokens] * scale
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
        weight = self.keep(weight.T.contiguous()).T  # this layout is faster with few rows
        bias = None if bias is None else self.keep(bias)

        def linear(x: Tensor, *, times: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
            y = _ACTIVATIONS[activation](functional.linear(x, weight, bias))
            y = y if times is None else y * times
            return y if plus is None else y + plus

        return linear

    def encoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.count * heads.d_k], dim=1)
            runs = rows.batch.runs
            return _multi_head(heads, runs, q, iter(kv.split([run.rows for run in runs])))

        return attend

    def decoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        remember = self.remember(heads)

        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.count * heads.d_k], dim=1)
            remember(kv, rows)
            runs = rows.batch.runs
            return _multi_head(heads, runs, q, self._recall(heads, runs, rows), causal=True)

        return attend

    def remember(self, heads: Heads) -> Callable[[Tensor, Rows], None]:
        def remember(kv: Tensor, rows: Rows) -> None:
            self.cache[heads.layer, rows.own_slots] = kv

        return remember

    def cross_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        def attend(q: Tensor, rows: Rows) -> Tensor:
            runs = rows.batch.source_runs
            return _multi_head(heads, runs, q, self._recall(heads, runs, rows))

        return attend

    def _recall(self, heads: Heads, runs: Sequence[Run], rows: Rows) -> Iterator[Tensor]:
        layer = self.cache[heads.layer]
        return (
            layer.index_select(0, rows.slots.narrow(0, run.first_key, run.keys)) for run in runs
        )


def _multi_head(
    heads: Heads, runs: Sequence[Run], q: Tensor, kvs: Iterator[Tensor], *, causal: bool = False
) -> Tensor:
    """Splits each run's Q and [K V] into heads, attends, and joins the heads again."""
    q = q.unflatten(1, (heads.count, heads.d_k)).transpose(0, 1)  # [heads, rows, d_k]
    outputs = []
    for run, queries, kv in zip(runs, q.split([run.rows for run in runs], dim=1), kvs, strict=True):
        k, v = kv.unflatten(1, (2, heads.count, heads.d_k)).permute(1, 2, 0, 3)
        for row in range(0, run.rows, _QUERY_TILE):
            tile = queries[:, row : row + _QUERY_TILE]
            bias = _score_bias(heads, tile, run.keys - run.rows + row, run.keys, causal)
            output, weights = attention(tile, k, v, heads.scale, bias)
            outputs.append(output)
            if run.probe:
                _observe(run.probe, heads.layer, row, weights)
    return torch.cat(outputs, dim=1).transpose(0, 1).flatten(1)


def _score_bias(heads: Heads, q: Tensor, position: int, keys: int, causal: bool) -> Tensor | None:
    """For queries from `position` on: the relative position bias, and a mask on later keys."""
    masked = causal and position < keys - 1
    if heads.bias is None and not masked:
        return None
    offset = torch.arange(-position, keys - position) - torch.arange(q.shape[1])[:, None]
    if heads.bias is None:
        bias = torch.zeros(offset.shape)
    else:
        reach = heads.bias.shape[1] // 2
        bias = heads.bias[:, offset.clamp(-reach, reach) + reach]
    return (bias.masked_fill(offset > 0, -torch.inf) if masked else bias).to(q)


def _observe(probe: Probe, layer: int, row: int, weights: Tensor) -> None:
    for plane, head in zip(probe.planes[layer], weights, strict=True):
        if plane >= 0:
            probe.out[plane, row : row + len(head)] += probe.share * head.cpu().numpy()


def choose(logits: Tensor, query: Query) -> tuple[Tensor, Tensor, Tensor]:
    """One row's candidates: their tokens, scores and log-probabilities."""
    total = logits.logsumexp(0)
    logprobs = logits - total.where(total.isfinite(), torch.nan)
    if query.forced >= 0:
        return torch.tensor([query.forced]), torch.zeros(1), logprobs[query.forced, None].cpu()

    scores = logprobs.clone()
    if query.repeated:
        repeated = list(query.repeated)
        origin = total if query.scoring is Scoring.LOGITS else 0.0
        values = scores[repeated] + origin
        scores[repeated] = (values * query.penalty).where(
            values < 0, values / query.penalty
        ) - origin
    if query.banned:
        scores[list(query.banned)] = -torch.inf
    if query.scoring is Scoring.RENORMALIZED and scores.max() > -torch.inf:
        scores = scores.log_softmax(0)
    tokens = scores.topk(query.k).indices if query.k < len(scores) else torch.arange(query.k)
    return tokens.cpu(), scores[tokens].cpu(), logprobs[tokens].cpu()


class TorchBackend:
    name = "torch"
    isa = ""

    def __init__(
        self, weights: Weights, device: str, precision: str, cache_bytes: int, fallback: str = ""
    ) -> None:
        self.device, self.precision, self.fallback = device, precision, fallback
        stack, dtype = weights.architecture.decoder, getattr(torch, precision)
        width = 2 * stack.heads * stack.d_k
        self.slots: int = cache_bytes // (stack.layers * width * dtype.itemsize)
        ops = TorchOps(torch.empty(stack.layers, self.slots, width, dtype=dtype, device=device))
        self._network = Transformer(ops, weights)
        weight, bias = weights.output()
        self._output = ops.share(weight), None if bias is None else ops.keep(bias)

    def memory_bytes(self) -> int:
        return 0

    def prepare(self) -> None:
        warm_up(self)

    def encode(self, batch: Batch) -> Iterator[None]:
        rows = Rows.of(batch, torch.device(self.device))
        x = self._network.embed_source(rows)
        for sublayer in self._network.encoder:
            x = sublayer(x, rows)
            yield
        self._network.remember(x, rows)

    def decode(self, batch: Batch, queries: Sequence[Query]) -> Candidates:
        x = self._network.decode(Rows.of(batch, torch.device(self.device)))
        if not queries:
            return Candidates(
                np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32)
            )
        logits = functional.linear(x[[query.row for query in queries]], *self._output).float()
        tokens, scores, logprobs = map(torch.cat, zip(*map(choose, logits, queries), strict=True))
        return Candidates(tokens.int().numpy(), scores.numpy(), logprobs.numpy())
