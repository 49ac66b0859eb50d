"""From logits to candidates on the device: log-softmax, each query's edits, and its own top k.

The vocabulary is cut into chunks, which are summarized in parallel. The best token is then in the
chunk with the highest peak, so each candidate costs a look at one chunk instead of a whole row.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from heedful_model.backends.batch import Scoring
from heedful_model.backends.cuda.ops import Rows
from heedful_model.backends.cuda.table import Asks, Leftover
from heedful_model.backends.reference import draw

_CHUNK = tl.constexpr(1024)
_EDITS = tl.constexpr(128)  # at a time
_ASK_FIELDS = tl.constexpr(len(Asks._fields))
_LOGITS = tl.constexpr(Scoring.LOGITS.value)
_RENORMALIZED = tl.constexpr(Scoring.RENORMALIZED.value)


class Logits(NamedTuple):
    """A row for each query, in float32. Rows may be longer than the vocabulary."""

    raw: Tensor
    edited: Tensor
    origins: Tensor  # [query, 2]: raw - origins[0] is the log-probability, edited - [1] the score

    @classmethod
    def empty(cls, queries: int, width: int, device: str) -> "Logits":
        shapes = (width, width, 2)
        return cls(*(torch.empty(queries, n, dtype=torch.float32, device=device) for n in shapes))

    def first(self, queries: int) -> "Logits":
        return Logits(*(tensor[:queries] for tensor in self))


def pick(logits: Logits, vocab_size: int, asks: Tensor, lists: Tensor, out: Tensor) -> None:
    """Fills the rest of `logits` from `raw`, and writes each ask's picks to `out`."""
    raw, edited, origins = logits
    queries, chunks = len(raw), triton.cdiv(vocab_size, _CHUNK.value)
    padded = triton.next_power_of_2(chunks)
    sizes = {"VOCAB": vocab_size, "STRIDE": raw.stride(0), "CHUNKS": padded}
    peaks, totals = raw.new_empty(queries, padded), raw.new_empty(queries, padded)
    edited.copy_(raw)
    _summarize[queries, chunks](raw, peaks, totals, **sizes)
    _edit[(queries,)](raw, edited, totals, origins, asks, lists, **sizes)
    _summarize[queries, chunks](edited, peaks, totals, **sizes)
    _pick[(queries,)](raw, edited, peaks, totals, origins, asks, out, **sizes)


def pick_leftover(
    logits: Logits, vocab_size: int, rows: Rows, leftover: Leftover, first_query: int
) -> None:
    """After `pick`, answers some of the queries that it left. `logits` begin at `first_query`."""
    queries, k = rows.lists[leftover.queries], leftover.k
    asks, own = Asks(*rows.ask_records[queries].T), queries - first_query
    edited, ranks = logits.edited[own, :vocab_size], torch.arange(k, device=own.device)
    if leftover.draws and k == vocab_size:
        best, tokens = edited, ranks.expand_as(edited)
    else:
        best, tokens = edited.topk(k)
    if leftover.draws:
        settings = (x.view(torch.float64) for x in (asks.temperature, asks.top_p, asks.uniform))
        drawn = draw(best.where(ranks < asks.k[:, None], -torch.inf), *settings)[:, None]
        best, tokens = best.gather(1, drawn), tokens.gather(1, drawn)
    origins, raw = logits.origins[own], logits.raw[own[:, None], tokens]
    answers = torch.stack([tokens.float(), best - origins[:, 1:], raw - origins[:, :1]], dim=2)
    places = asks.start[:, None] + torch.arange(3 * tokens.shape[1], device=own.device)
    rows.out[places] = answers.flatten(1)


@triton.jit
def _summarize(
    logits, peaks, totals, VOCAB: tl.constexpr, STRIDE: tl.constexpr, CHUNKS: tl.constexpr
):
    """One chunk's maximum and its log-sum-exp."""
    query, chunk = tl.program_id(0).to(tl.int64), tl.program_id(1)
    token = chunk * _CHUNK + tl.arange(0, _CHUNK)
    values = tl.load(logits + query * STRIDE + token, token < VOCAB, -float("inf"))
    tl.store(peaks + query * CHUNKS + chunk, tl.max(values, 0))
    tl.store(totals + query * CHUNKS + chunk, _log_sum_exp(values))


@triton.jit
def _edit(
    raw, edited, totals, origins, asks, lists,
    VOCAB: tl.constexpr, STRIDE: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    query = tl.program_id(0).to(tl.int64)
    ask = asks + query * _ASK_FIELDS
    tokens, repeated, banned = lists + tl.load(ask), tl.load(ask + 1), tl.load(ask + 2)
    penalty = tl.load(ask + 3).to(tl.float64, bitcast=True).to(tl.float32)
    total = _log_sum_exp(_summaries(totals, query, VOCAB, CHUNKS))
    tl.store(origins + 2 * query, total)

    origin = tl.where(tl.load(ask + 4) == _LOGITS, 0.0, total)
    for start in range(0, repeated, _EDITS):
        index = start + tl.arange(0, _EDITS)
        place = query * STRIDE + tl.load(tokens + index, index < repeated, 0)
        values = tl.load(raw + place) - origin
        values = tl.where(values < 0, values * penalty, values / penalty)
        tl.store(edited + place, values + origin, index < repeated)
    tl.debug_barrier()  # another thread may ban the same token, and the ban must come last
    for start in range(0, banned, _EDITS):
        index = start + tl.arange(0, _EDITS)
        place = query * STRIDE + tl.load(tokens + repeated + index, index < banned, 0)
        tl.store(edited + place, -float("inf"), index < banned)
    for start in range(0, 32 * tl.load(ask + 12), _CHUNK):
        token = start + tl.arange(0, _CHUNK)
        words = tl.load(tokens + repeated + banned + token // 32, token < VOCAB, -1)
        tl.store(edited + query * STRIDE + token, -float("inf"), ((words >> (token % 32)) & 1) == 0)


@triton.jit
def _pick(
    raw, edited, peaks, totals, origins, asks, out,
    VOCAB: tl.constexpr, STRIDE: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    query = tl.program_id(0).to(tl.int64)
    ask = asks + query * _ASK_FIELDS
    picks, forced, answers = tl.load(ask + 5), tl.load(ask + 6), out + tl.load(ask + 7)
    total = tl.load(origins + 2 * query)
    left_over = _log_sum_exp(_summaries(totals, query, VOCAB, CHUNKS))
    renormalized = (tl.load(ask + 4) == _RENORMALIZED) & (left_over > -float("inf"))
    origin = tl.where(renormalized, left_over, total)
    tl.store(origins + 2 * query + 1, origin)

    # Picks go by falling score and then by rising id, so the last one tells which are taken.
    bests = _summaries(peaks, query, VOCAB, CHUNKS)
    score, token = float("inf"), -1
    for rank in range(picks):
        chunk = tl.argmax(bests, 0)
        ids = chunk * _CHUNK + tl.arange(0, _CHUNK)
        values = tl.load(edited + query * STRIDE + ids, ids < VOCAB, -float("inf"))
        untaken = (values < score) | ((values == score) & (ids > token))
        values = tl.where(untaken, values, -float("inf"))
        score, place = tl.max(values, 0, return_indices=True)
        token = tl.minimum(chunk * _CHUNK + place, VOCAB - 1)  # NaN can lead anywhere
        next_best = tl.max(tl.where(ids == token, -float("inf"), values), 0)
        bests = tl.where(tl.arange(0, CHUNKS) == chunk, next_best, bests)

        chosen = tl.where(forced < 0, token, forced)
        tl.store(answers + 3 * rank, chosen.to(tl.float32))  # exact up to 16 million
        tl.store(answers + 3 * rank + 1, tl.where(forced < 0, score - origin, 0.0))
        tl.store(answers + 3 * rank + 2, tl.load(raw + query * STRIDE + chosen) - total)


@triton.jit
def _summaries(summaries, query, VOCAB: tl.constexpr, CHUNKS: tl.constexpr):
    chunk = tl.arange(0, CHUNKS)
    return tl.load(summaries + query * CHUNKS + chunk, chunk * _CHUNK < VOCAB, -float("inf"))


@triton.jit
def _log_sum_exp(values):
    """NaN if any value is NaN or +inf."""
    peak = tl.max(values, 0)
    peak = tl.where(peak == -float("inf"), 0.0, peak)
    return peak + tl.log(tl.sum(tl.exp(values - peak), 0))
