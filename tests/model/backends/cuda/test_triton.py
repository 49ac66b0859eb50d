"""The Triton kernels against the torch reference, on odd shapes and extreme values."""

import math
import random

import numpy as np
import pytest
import torch

from heedful_model.backends import torch_ops
from heedful_model.backends.batch import BatchBuilder, Queries, Query, Scoring
from heedful_model.backends.cuda.adapters import CudaAdapter
from heedful_model.backends.cuda.buffers import Buffers
from heedful_model.backends.cuda.candidates import Logits, pick, pick_leftover
from heedful_model.backends.cuda.ops import CudaOps
from heedful_model.backends.cuda.sizes import Bucket
from heedful_model.backends.cuda.table import MAX_PICKS, Table
from heedful_model.checkpoint.architecture import Stack
from heedful_model.decoding.maps import HeadSelection
from heedful_model.network.ops import Heads
from tests.model.backends.answers import assert_answers, random_draws, with_masks
from tests.model.backends.heads import GEMMA_LIKE, SLOTS, maps_of, random_updates, watched_batch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
TOLERANCES = {"float32": 2e-4, "float16": 5e-3, "bfloat16": 4e-2}
NO_QUERIES = Queries.of([])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def upload(table, gpu):
    """With a few rows of padding."""
    size = table.size + 2 + table.size % 2
    buffers = Buffers(gpu, table.length(size), table.out_length)
    buffers.upload(table, size, spare_slot=SLOTS)
    return buffers, buffers.rows(Bucket(size, is_adapted=True))


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
@pytest.mark.parametrize(("d_k", "sharpness", "biased"), [(5, 1, False), (64, 20, True)])
def test_attention_and_its_weights(kind, d_k, sharpness, biased, precision, gpu):
    bias = torch.randn(3, 21) if biased and kind != "cross" else None
    heads, width = Heads(1, 3, d_k, sharpness / math.sqrt(d_k), bias), 3 * d_k
    shapes = [(1, 1), (2, 17), (18 if kind == "cross" else 3, 70), (1, 3)]  # queries, keys
    slots = random.Random(0).sample(range(SLOTS), SLOTS)
    apart, mean = (
        HeadSelection(Stack(2, 3, d_k, 0, 0), (1,), (2, 0), mean_heads=m) for m in (False, True)
    )

    def make_batch():
        batch, free = BatchBuilder(), iter(slots)
        for (queries, keys), view in zip(shapes, (mean, mean, apart, None), strict=True):
            queries = keys if kind == "encoder" else queries
            own, capture = (
                [next(free) for _ in range(keys)],
                view and view.layout.capture(queries, keys),
            )
            batch.add([0] * queries, own, None if kind == "cross" else capture)
            batch.add_source(queries, own, capture if kind == "cross" else None)
        return batch.build()

    ours, theirs, dtype = make_batch(), make_batch(), getattr(torch, precision)
    table = Table.for_encoder(ours) if kind == "encoder" else Table.for_decoder(ours, NO_QUERIES, 1)
    buffers, rows = upload(table, gpu)
    x = torch.randn(len(rows.tokens), width if kind == "cross" else 3 * width).to(dtype)
    cache = torch.full((2, SLOTS + 1, 2 * width), math.nan, dtype=dtype)
    cache[1, ours.slots.tolist()] = torch.randn(len(ours.slots), 2 * width).to(dtype)

    layer = getattr(CudaOps(cache.to(gpu.device, copy=True)), f"{kind}_attention")(heads)
    found = layer(x.to(gpu.device), rows)[: table.size].float().cpu()
    buffers.download(table)()
    layer = getattr(torch_ops.TorchOps(cache.float()), f"{kind}_attention")(heads)
    expected = layer(x[: table.size].float(), torch_ops.Rows.of(theirs, torch.device("cpu")))

    torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCES[precision])
    maps = [[*x.runs.captures.values(), *x.source_runs.captures.values()] for x in (ours, theirs)]
    assert len(maps[0]) == 3
    for a, b in zip(*maps, strict=True):
        np.testing.assert_allclose(a.out, b.out, atol=1e-4)


@pytest.mark.parametrize(("kind", "heads"), GEMMA_LIKE)
def test_groups_caps_windows_and_merged_sources(kind, heads, gpu):
    ours, theirs = (watched_batch(kind, heads, longest=70) for _ in range(2))
    table = Table.for_encoder(ours) if kind == "encoder" else Table.for_decoder(ours, NO_QUERIES, 1)
    buffers, rows = upload(table, gpu)
    x = torch.randn(len(rows.tokens), heads.width + 2 * heads.kv_width * (kind != "cross"))
    cache = torch.randn(2, SLOTS + 1, 2 * heads.kv_width)

    layer = getattr(CudaOps(cache.to(gpu.device, copy=True)), f"{kind}_attention")(heads)
    found = layer(x.to(gpu.device), rows)[: table.size].cpu()
    buffers.download(table)()
    layer = getattr(torch_ops.TorchOps(cache), f"{kind}_attention")(heads)
    expected = layer(x[: table.size], torch_ops.Rows.of(theirs, torch.device("cpu")))

    torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCES["float32"])
    for a, b in zip(maps_of(ours), maps_of(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
        assert np.array_equal(a == 0, b == 0)


@pytest.mark.parametrize("activation", [None, "relu"])
def test_each_row_takes_its_own_adapters_updates(activation, precision, gpu):
    like = torch.empty(0, dtype=getattr(torch, precision), device=gpu.device)
    every = [random_updates(ranks, 300, (270, 7, 23)) for ranks in [(8, 0, 1), (19, 3, 0)]]
    kept, batch = [CudaAdapter(updates, like) for updates in every], BatchBuilder()
    for number in (kept[1].number, 0, kept[0].number, kept[1].number):
        batch.add([0], [0], adapter=number)
    _, rows = upload(Table.for_encoder(batch.build()), gpu)
    weight, x = torch.randn(300, 300) / 17, torch.randn(len(rows.tokens), 300).to(like.dtype)

    linear = CudaOps(like).linear(weight, None, activation, range(1, 4))
    found = linear(x.to(gpu.device), rows, plus=x.to(gpu.device, copy=True))[:4].float().cpu()
    plain = {
        a.number: torch_ops.TorchAdapter(a.number, b) for a, b in zip(kept, every, strict=True)
    }
    linear = torch_ops.TorchOps(torch.empty(0)).linear(weight, None, activation, range(1, 4))
    rows, x = torch_ops.Rows.of(batch.build(), torch.device("cpu"), plain), x[:4].float()
    torch.testing.assert_close(
        found, linear(x, rows, plus=x), rtol=0, atol=2 * TOLERANCES[precision]
    )


def choose(gpu, values, queries):
    """Every query has the same logits, in rows that are longer than the vocabulary."""
    batch = BatchBuilder().add([0], [0]).build()
    table = Table.for_decoder(batch, Queries.of(queries), len(values))
    buffers, rows = upload(table, gpu)
    logits = Logits.empty(len(rows.tokens), len(values) + 16, gpu.device)
    logits.raw.fill_(math.nan)[:, : len(values)] = values.to(gpu.device)
    pick(logits, len(values), rows.asks, rows.lists, rows.out)
    for leftover in table.leftovers(0, len(queries)):
        pick_leftover(logits, len(values), rows, leftover, 0)
    return buffers.download(table)()


@pytest.mark.parametrize("vocabulary", [7, 2500])
def test_candidates_after_edits(vocabulary, gpu):
    logits, rng = 3 * torch.randn(vocabulary), random.Random(0)
    best = logits.argsort(descending=True)[:4].tolist()
    many = range(vocabulary // 8)  # more than the kernel edits at a time
    queries = [Query(0, forced=vocabulary - 1), Query(0, 3, -1, many, many[::2], 2)] + [
        Query(
            row=0,
            k=k,
            banned=rng.sample(best, rng.randrange(2)),
            repeated=rng.sample(best, rng.randrange(1, 4)),
            penalty=rng.choice([0.5, 2]),
            scoring=scoring,
        )
        for k in (1, 5, min(vocabulary - 1, MAX_PICKS + 1), vocabulary)
        for scoring in Scoring
    ]
    assert_answers(choose(gpu, logits, queries), logits, queries)


@pytest.mark.parametrize("vocabulary", [7, 1100])
def test_draws_of_every_kind_share_a_pass(vocabulary, gpu, monkeypatch):
    monkeypatch.setattr("heedful_model.backends.cuda.table._MOST_SCORES", 3 * vocabulary)
    logits = 3 * torch.randn(vocabulary)
    queries = [Query(0, 2), *random_draws(logits, 24), Query(0, forced=3, temperature=1)]
    assert_answers(choose(gpu, logits, queries), logits, queries)


@pytest.mark.parametrize("vocabulary", [7, 1100])
def test_masks_and_alternatives(vocabulary, gpu):
    logits = 3 * torch.randn(vocabulary)
    searches = [Query(0, k, banned=[2], scoring=scoring) for k in (1, 5) for scoring in Scoring]
    queries = with_masks([*searches, *random_draws(logits, 6), Query(0, forced=3)], vocabulary)
    assert_answers(choose(gpu, logits, [Query(0), *queries]), logits, [Query(0), *queries])


def test_equal_scores_are_each_picked_once_and_the_banned_come_last(gpu):
    logits = torch.full((2500,), -math.inf)
    logits[[2499, 7, 1024, 3, 9]] = 1.0
    found = choose(gpu, logits, [Query(0, 6, banned=[9])])
    assert found.tokens[0, :4].tolist() == [3, 7, 1024, 2499]
    np.testing.assert_allclose(found.scores[0], [math.log(1 / 5)] * 4 + [-math.inf] * 2, atol=1e-5)


def test_banning_everything_is_not_taken_for_a_fault(gpu):
    query = Query(0, 2, -1, range(9), (), 1, Scoring.RENORMALIZED)
    found = choose(gpu, torch.randn(9), [query, query._replace(temperature=1, top_p=0.5)])
    assert np.isneginf(found.scores).all()
    assert np.isfinite(found.logprobs).all()


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("place", [0, 1029, slice(None)], ids=str)
def test_non_finite_logits_show(value, place, gpu):
    logits = torch.randn(1030)
    logits[place] = value
    draws = [Query(0, k, temperature=1, top_p=0.5, uniform=0.5) for k in (5, 1030)]
    found = choose(gpu, logits, [Query(0, 2), Query(0, forced=5), Query(0, 1030), *draws])
    assert np.isnan(found.logprobs[:, 0]).all()
    assert 0 <= found.tokens.min() <= found.tokens.max() < 1030


def test_a_slot_may_lie_beyond_what_32_bits_can_address(gpu, monkeypatch):
    """The cache is 4 GiB, of which a CPU touches only a page."""
    heads = Heads(0, 1, 64, 1.0)
    slot = (1 << 31) // (2 * heads.d_k) + 5
    batch = BatchBuilder().add([0], [slot]).add_source(1, [slot]).build()
    _, rows = upload(Table.for_decoder(batch, NO_QUERIES, 1), gpu)
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", False)
    cache = torch.empty(1, slot + 1, 2 * heads.d_k, dtype=torch.float16, device=gpu.device)
    qkv = torch.randn(len(rows.tokens), 3 * heads.d_k).to(cache)
    joined = CudaOps(cache).decoder_attention(heads)(qkv, rows)
    assert torch.equal(joined[0], qkv[0, 2 * heads.d_k :])  # one key, so its value
