"""Gemma's kinds of attention, and adapters' updates, against the torch reference."""

import numpy as np
import pytest
import torch

from heedful_model import _native
from heedful_model.backends.batch import BatchBuilder
from heedful_model.backends.torch_ops import Rows, TorchAdapter, TorchOps
from heedful_model.checkpoint.architecture import Rotary
from heedful_model.checkpoint.positions import rotary_rates
from tests.model.backends.heads import GEMMA_LIKE, SLOTS, maps_of, random_updates, watched_batch
from tests.model.backends.native.layers import native, reference


@pytest.mark.parametrize(("kind", "heads"), GEMMA_LIKE)
def test_groups_caps_windows_and_merged_sources(kind, heads, runtime):
    ours, theirs = (watched_batch(kind, heads, longest=300) for _ in range(2))
    kept = torch.float16 if runtime.precision.name == "int8" else torch.float32  # by the cache
    past = torch.randn(SLOTS, 2 * heads.kv_width).to(kept).float()
    width = heads.width + 2 * heads.kv_width * (kind != "cross")
    x = torch.randn(len(ours.tokens), width).to(kept).float()
    cache = _native.Cache(runtime, 2, heads.kv_count, heads.d_k, 1 << 20)
    native(runtime, lambda ops: ops.write_kv(heads), past, cache=cache)

    def attend(ops):
        return getattr(ops, f"{kind}_attention")(heads)

    expected = reference(attend, x, theirs, past.repeat(2, 1, 1))
    torch.testing.assert_close(native(runtime, attend, x, ours, cache), expected, rtol=0, atol=1e-4)
    for a, b in zip(maps_of(ours), maps_of(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
        assert np.array_equal(a == 0, b == 0)


def test_heads_are_normalized_and_turned_at_any_position(runtime):
    weights, rates = torch.randn(3, 10), rotary_rates(10, Rotary(10_000))
    batch = BatchBuilder().add([0] * 2, range(2)).add([0] * 3, range(9000)).build()

    def build(ops):
        norm, turn = ops.head_norm(weights, 1e-6), ops.rotation(3, rates)
        return lambda x, rows: ops.add(x, turn(norm(x), rows))

    x = torch.randn(5, 47)
    torch.testing.assert_close(native(runtime, build, x, batch), reference(build, x, batch))


def rows_with(adapters):
    batch = BatchBuilder()
    for adapter in adapters:
        batch.add([0], [0], adapter=adapter)
    return batch.build()


def adapt(runtime, updates):
    return runtime.adapt([x and (x.down.numpy(), x.up.numpy(), *x[2:]) for x in updates])


@pytest.mark.parametrize("activation", [None, "relu", "gelu_tanh"])
def test_each_row_takes_its_own_updates_and_no_other_row_changes(activation, runtime):
    widths, weight, x = (20, 7, 10), torch.randn(37, 37) / 6, torch.randn(60, 37)
    every = [random_updates(ranks, 37, widths) for ranks in [(8, 0, 1), (19, 3, 0), (0, 0, 0)]]
    kept = [adapt(runtime, updates) for updates in every]
    numbers = [[0, *(one.number for one in kept)][index] for index in torch.randint(4, [60])]

    def build(ops):
        linear = ops.linear(weight, weight[0], activation, range(1, 4))
        return lambda x, rows: linear(x, rows, times=x, plus=x)

    found = native(runtime, build, x, rows_with(numbers))
    adapters = {a.number: TorchAdapter(a.number, b) for a, b in zip(kept, every, strict=True)}
    rows = Rows.of(rows_with(numbers), torch.device("cpu"), adapters)
    tolerance = 1e-5 if runtime.precision.name == "float32" else 0.15
    expected = build(TorchOps(torch.empty(0)))(x, rows)
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)
    assert (expected - reference(build, x)).abs().max() > 1
    for row, number in enumerate(numbers[:12]):
        assert torch.equal(found[row], native(runtime, build, x[row, None], rows_with([number]))[0])


@pytest.mark.parametrize(
    ("ranks", "inputs", "widths", "message"),
    [([2], 5, [6], "does not match"), ([2], 6, [7], "does not match"), ([], 6, [], "lacks a site")],
)
def test_an_adapter_that_does_not_fit_or_is_gone_is_refused(ranks, inputs, widths, message, int8):
    def build(ops):
        return ops.linear(torch.ones(6, 6), None, None, range(1, 2))

    adapter = adapt(int8, random_updates(ranks, inputs, widths))
    batch = rows_with([adapter.number])
    with pytest.raises(ValueError, match=message):
        native(int8, build, torch.ones(1, 6), batch)
    del adapter
    with pytest.raises(ValueError, match="unknown"):
        native(int8, build, torch.ones(1, 6), batch)
