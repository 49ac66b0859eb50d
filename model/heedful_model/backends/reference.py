"""The plain torch back end: slow, short, and the reference for all others."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.backends.base import CPU_PASS_ROWS, CPU_ROWS, warm_up
from heedful_model.backends.batch import (
    AttentionCapture,
    Batch,
    Candidates,
    Queries,
    Query,
    Run,
    Scoring,
    States,
)
from heedful_model.backends.dense import DenseOps, Places, allocate_cache
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.attention import attention
from heedful_model.network.ops import Heads
from heedful_model.network.transformer import Transformer

_QUERY_TILE = 256  # queries scored at a time, which keeps memory linear in the length


@dataclass(frozen=True)
class Rows(Places):
    """A batch, as tensors."""

    runs: list[Run]
    source_runs: list[Run]
    slots: Tensor

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> "Rows":
        places = torch.as_tensor(np.stack([batch.tokens, *batch.places()]), device=device)
        runs = list(batch.runs.each()), list(batch.source_runs.each())
        return cls(places[0], places[1], places[2], *runs, torch.from_numpy(batch.slots))


class TorchOps(DenseOps):
    """`Ops` on tensors, which attend one run at a time."""

    def encoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.count * heads.d_k], dim=1)
            runs = rows.runs
            return _multi_head(heads, runs, q, iter(kv.split([run.rows for run in runs])))

        return attend

    def decoder_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        write_kv = self.write_kv(heads)

        def attend(qkv: Tensor, rows: Rows) -> Tensor:
            q, kv = qkv.tensor_split([heads.count * heads.d_k], dim=1)
            write_kv(kv, rows)
            runs = rows.runs
            return _multi_head(heads, runs, q, self._recall(heads, runs, rows), causal=True)

        return attend

    def cross_attention(self, heads: Heads) -> Callable[[Tensor, Rows], Tensor]:
        def attend(q: Tensor, rows: Rows) -> Tensor:
            runs = rows.source_runs
            return _multi_head(heads, runs, q, self._recall(heads, runs, rows))

        return attend

    def _recall(self, heads: Heads, runs: Sequence[Run], rows: Rows) -> Iterator[Tensor]:
        layer = self.cache[heads.layer]
        return (
            layer.index_select(0, rows.slots.narrow(0, run.first_key, run.keys).to(layer.device))
            for run in runs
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
            if masked := [head for layer, head in run.masked_heads if layer == heads.layer]:
                output[masked] = 0
            outputs.append(output)
            if run.capture:
                _observe(run.capture, heads.layer, row, weights)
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
    return (bias.masked_fill(offset > 0, -torch.inf) if masked else bias).to(q.device)


def _observe(capture: AttentionCapture, layer: int, row: int, weights: Tensor) -> None:
    for plane, head in zip(capture.planes[layer], weights, strict=True):
        if plane >= 0:
            capture.out[plane, row : row + len(head)] += capture.share * head.cpu().numpy()


def choose(logits: Tensor, query: Query) -> tuple[Tensor, Tensor, Tensor]:
    """One row's candidates: their tokens, scores and log-probabilities."""
    total, logprobs = _normalized(logits)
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
    if query.mask:
        bits = np.unpackbits(np.frombuffer(query.mask, np.uint8), bitorder="little")
        scores[torch.from_numpy(bits[: len(scores)] == 0).to(scores.device)] = -torch.inf
    if query.scoring is Scoring.RENORMALIZED and scores.max() > -torch.inf:
        scores = scores.log_softmax(0)
    if query.temperature and query.k == len(scores):
        tokens = torch.arange(query.k, device=scores.device)
    else:
        tokens = scores.topk(query.k).indices
    if query.temperature:
        settings = torch.tensor(
            [query.temperature, query.top_p, query.uniform], dtype=torch.float64
        )
        tokens = tokens[draw(scores[None, tokens], *settings.to(scores.device)[:, None])]
    return tokens.cpu(), scores[tokens].cpu(), logprobs[tokens].cpu()


def _normalized(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Their log-sum-exp, and the log-probabilities. Those are NaN unless that is finite."""
    total = logits.logsumexp(0)
    return total, logits - total.where(total.isfinite(), torch.nan)


def draw(scores: Tensor, temperature: Tensor, top_p: Tensor, uniform: Tensor) -> Tensor:
    """The index that is drawn from each row of `scores`. The others are [row], in float64."""
    weights = ((scores.double() - scores.amax(1, keepdim=True)) / temperature[:, None]).exp()
    ranked = weights.sort(descending=True).values
    mass = ranked.cumsum(1)
    last = (mass < top_p[:, None] * mass[:, -1:]).sum(1, keepdim=True)
    least = ranked.gather(1, last).where(top_p[:, None] < 1, 0)
    mass = weights.where(weights >= least, 0).cumsum(1)
    drawn = (mass <= uniform[:, None] * mass[:, -1:]).sum(1)
    return drawn.where(drawn < scores.shape[1], 0)  # as when all is banned, and the weights are NaN


class TorchBackend:
    name = "torch"
    isa = ""
    max_rows = CPU_ROWS
    pass_rows: float = CPU_PASS_ROWS
    part_rows = math.inf
    overlaps = False

    def __init__(
        self, weights: Weights, device: str, precision: str, cache_bytes: int, fallback: str = ""
    ) -> None:
        self.device, self.precision, self.fallback = device, precision, fallback
        ops = TorchOps(allocate_cache(weights.architecture.decoder, device, precision, cache_bytes))
        self.slots = ops.cache.shape[1]
        self._network = Transformer(ops, weights)
        weight, bias = weights.output()
        # Logits are float32 at any precision.
        weight = ops.share(weight) if precision == "float32" else weight.to(device, copy=True)
        self._output = weight, None if bias is None else bias.to(device, copy=True)

    def memory_bytes(self) -> int:
        return 0

    def prepare(self) -> None:
        warm_up(self)

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        rows = Rows.of(batch, torch.device(self.device))
        x = self._network.embed_source(rows)
        for sublayer in self._network.encoder:
            x = sublayer(x, rows)
            yield
        x = self._network.write_kv(x, rows)
        if states is not None:
            torch.from_numpy(states).copy_(x)

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        x = self._network.decode(Rows.of(batch, torch.device(self.device)))
        logits = functional.linear(x[queries.records["row"].tolist()].float(), *self._output)
        found = Candidates.empty(len(logits), queries.ranks())
        for index, (row, query) in enumerate(zip(logits, queries.each(), strict=True)):
            for table, values in zip(found, choose(row, query), strict=True):
                table[index, : len(values)] = values.numpy()
            if count := query.alternatives:
                logprobs, tokens = _normalized(row)[1].topk(count)
                found.tokens[index, -count:] = tokens.cpu().numpy()
                found.logprobs[index, -count:] = logprobs.cpu().numpy()
        return lambda: found
