"""The plain torch back end: slow, short, and the reference for all others."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful_model.backends.base import CPU_PASS_ROWS, CPU_ROWS, warm_up
from heedful_model.backends.batch import (
    Batch,
    Candidates,
    Queries,
    Query,
    Scoring,
    States,
)
from heedful_model.backends.dense import allocate_cache
from heedful_model.backends.torch_ops import Rows, TorchAdapter, TorchOps
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.attention import soft_cap
from heedful_model.network.builder import Update
from heedful_model.network.transformer import Transformer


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
        self._network, self._keep = Transformer(ops, weights), ops.keep
        self.sites, self._cap = self._network.sites, weights.architecture.logit_cap
        self._adapters, self._numbers = WeakValueDictionary[int, TorchAdapter](), count(1)
        weight, bias = weights.output()
        # Logits are float32 at any precision.
        weight = ops.share(weight) if precision == "float32" else weight.to(device, copy=True)
        self._output = weight, None if bias is None else bias.to(device, copy=True)

    def memory_bytes(self) -> int:
        return 0

    def prepare(self) -> None:
        warm_up(self)

    def adapt(self, updates: Sequence[Update | None]) -> TorchAdapter:
        kept = [x and x._replace(down=self._keep(x.down), up=self._keep(x.up)) for x in updates]
        adapter = TorchAdapter(next(self._numbers), kept)
        self._adapters[adapter.number] = adapter
        return adapter

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        rows = Rows.of(batch, torch.device(self.device), self._adapters)
        x = self._network.embed_source(rows)
        for sublayer in self._network.encoder:
            x = sublayer(x, rows)
            yield
        x = self._network.write_kv(x, rows)
        if states is not None:
            torch.from_numpy(states).copy_(x)

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        x = self._network.decode(Rows.of(batch, torch.device(self.device), self._adapters))
        logits = functional.linear(x[queries.records["row"].tolist()].float(), *self._output)
        logits = soft_cap(logits, self._cap)
        found = Candidates.empty(len(logits), queries.ranks())
        for index, (row, query) in enumerate(zip(logits, queries.each(), strict=True)):
            for table, values in zip(found, choose(row, query), strict=True):
                table[index, : len(values)] = values.numpy()
            if count := query.alternatives:
                logprobs, tokens = _normalized(row)[1].topk(count)
                found.tokens[index, -count:] = tokens.cpu().numpy()
                found.logprobs[index, -count:] = logprobs.cpu().numpy()
        return lambda: found
