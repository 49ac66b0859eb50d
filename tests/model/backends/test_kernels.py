"""Each instruction set's kernels against the torch reference, on odd shapes and extreme values.

`make test-kernels` runs this for the instruction sets that this CPU lacks, under sanitizers.
"""

import math
import random

import numpy as np
import pytest
import torch

from heedful_model import _native
from heedful_model.backends.batch import (
    AttentionCapture,
    Batch,
    BatchBuilder,
    Queries,
    Query,
    Run,
    Runs,
    Scoring,
)
from heedful_model.backends.native import NativeOps, Value, checked, choose
from heedful_model.backends.reference import Rows, TorchOps
from heedful_model.checkpoint.architecture import Stack
from heedful_model.decoding.maps import HeadSelection
from heedful_model.network.ops import Heads
from tests.model.backends.answers import assert_answers, random_draws

assert _native.supported_isas(), "the extension has no kernels for this CPU"


@pytest.fixture(params=_native.supported_isas())
def runtime(request):
    torch.manual_seed(0)
    return _native.Runtime(request.param, 3)


def rows_of(count):
    return BatchBuilder().add([0] * count, range(count)).build()


def native(runtime, build, x, batch=None, cache=None):
    """Records build(ops)(x, batch), and runs it."""
    program = _native.Program(runtime, x.shape[1])
    build(NativeOps(runtime, cache))(Value(program, 0), program)
    return torch.from_numpy(program.run(checked(batch or rows_of(len(x))), x.numpy()))


def reference(build, x, batch=None, cache=None):
    rows = Rows.of(batch or rows_of(len(x)), torch.device("cpu"))
    return build(TorchOps(torch.empty(0) if cache is None else cache))(x, rows)


def product(weight, bias=None, activation=None):
    return lambda ops: lambda x, _: ops.linear(weight, bias, activation)(x)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(1, 1, 1), (2, 31, 15), (3, 33, 17), (5, 77, 100), (7, 512, 33), (13, 95, 65), (70, 4100, 40)],
)
def test_products_are_within_the_rounding_of_8_bits(rows, inputs, outputs, runtime):
    x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    error = native(runtime, product(weight, bias), x) - reference(product(weight, bias), x)
    assert error.abs().max() < 0.07 * math.sqrt(inputs)
    assert error.square().mean().sqrt() < 0.015 * math.sqrt(inputs)


@pytest.mark.parametrize("inputs", [32, 500, 16384])
@pytest.mark.parametrize(
    "pattern", [[1], [1, -1], [1, 0], [1, 1, 0, 0], [1] * 2 + [0] * 30], ids=str
)
def test_no_sum_saturates_or_overflows(inputs, pattern, runtime):
    """Rows that are parallel to the weights make every sum as large as it can be."""
    row = torch.tensor(pattern * inputs, dtype=torch.float32)[:inputs]
    both = torch.stack([row, -row])
    expected = both @ both.T
    torch.testing.assert_close(native(runtime, product(both), both), expected, rtol=0.03, atol=0)


def test_an_outlier_blurs_only_its_own_block(runtime):
    x, weight = torch.randn(1, 512), torch.randn(40, 512)
    x[0, 3], weight[:, :32] = 5000, 0
    error = native(runtime, product(weight), x) - x @ weight.T
    assert error.square().mean().sqrt() < 0.015 * math.sqrt(512)


def test_rows_keep_their_own_scales_and_their_own_faults(runtime):
    x, weight = torch.randn(1, 70).repeat(7, 1), torch.randn(20, 70)
    scales = torch.tensor([1, 1e-12, 1e15, 0])[:, None]
    x[:4] *= scales
    x[4, 69], x[5, 0], x[6, 34] = math.nan, math.inf, -math.inf
    y = native(runtime, product(weight, None, "relu"), x)
    torch.testing.assert_close(y[1:3] / scales[1:3], y[:1].expand(2, -1), rtol=0, atol=0.3)
    assert not y[3].any()
    assert y[4:].isnan().all()


def test_all_instruction_sets_compute_the_same_products(runtime):
    x, weight = torch.randn(9, 200) ** 3, torch.randn(50, 200) ** 3
    first = _native.Runtime(_native.supported_isas()[-1], 1)
    together = native(runtime, product(weight), x)
    assert torch.equal(together, torch.cat([native(first, product(weight), r[None]) for r in x]))


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations_gates_and_residuals(activation, runtime):
    inputs = torch.cat([torch.linspace(-9, 9, 99), torch.tensor([-1e4, -100, 100, 1e4])])
    x = torch.randn(3, len(inputs))

    def build(ops):  # with no weights, the bias is what is activated
        linear = ops.linear(torch.zeros(len(inputs), len(inputs)), inputs, activation)
        return lambda x, _: linear(x, times=x, plus=x)

    torch.testing.assert_close(native(runtime, build, x), reference(build, x))


@pytest.mark.parametrize("width", [1, 7, 48, 515])
@pytest.mark.parametrize("centred", [False, True])
def test_norms(width, centred, runtime):
    x = torch.randn(40, width) * torch.logspace(-3, 4, 40)[:, None]
    weight, bias = torch.randn(width), torch.randn(width) if centred else None

    def build(ops):
        return lambda x, _: ops.norm(weight, bias, 1e-6)(x)

    torch.testing.assert_close(native(runtime, build, x), reference(build, x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
@pytest.mark.parametrize(
    ("d_k", "sharpness"), [(1, 1), (5, 1), (24, 1), (64, 1), (64, 20), (80, 1)]
)
@pytest.mark.parametrize("biased", [False, True])
def test_attention_and_its_weights(kind, d_k, sharpness, biased, runtime):
    bias = torch.randn(3, 21) if biased and kind != "cross" else None
    heads, width = Heads(1, 3, d_k, sharpness / math.sqrt(d_k), bias), 3 * d_k
    shapes = [(1, 1), (2, 17), (3, 3), (7, 33), (135, 140)]  # queries, keys
    slots = random.Random(0).sample(range(250), 250)
    views = [
        HeadSelection(Stack(2, 3, d_k, 0), (1,), (2, 0), mean_heads=mean) for mean in (False, True)
    ]

    def make_batch():
        batch, free = BatchBuilder(), iter(slots)
        for index, (queries, keys) in enumerate(shapes):
            queries = keys if kind == "encoder" else queries
            own, capture = (
                [next(free) for _ in range(keys)],
                views[index % 2].capture(queries, keys),
            )
            batch.add([0] * queries, own, None if kind == "cross" else capture)
            batch.add_source(queries, own, capture)
        return batch.build()

    def write_kv(ops):
        return ops.write_kv(heads)

    def attend(ops):
        return getattr(ops, f"{kind}_attention")(heads)

    ours, theirs = make_batch(), make_batch()
    past = torch.randn(250, 2 * width).half().float()  # exact in the native cache
    x = torch.randn(len(ours.tokens), width if kind == "cross" else 3 * width).half().float()
    cache, tensor = _native.Cache(2, 3, d_k, 1 << 20), torch.zeros(2, 250, 2 * width)
    native(runtime, write_kv, past, cache=cache)
    reference(write_kv, past, cache=tensor)

    expected = reference(attend, x, theirs, tensor)
    torch.testing.assert_close(native(runtime, attend, x, ours, cache), expected, rtol=0, atol=2e-4)
    for a, b in zip(ours.source_runs.each(), theirs.source_runs.each(), strict=True):
        np.testing.assert_allclose(a.capture.out.sum(axis=-1), 1, atol=1e-5)
        np.testing.assert_allclose(a.capture.out, b.capture.out, atol=1e-4)


def answer(runtime, logits, queries, rows=1):
    """From an output layer whose logits are all bias, and so exact."""
    ops, weight = NativeOps(runtime, None), torch.zeros(len(logits), 5)
    decoder = ops.embedding(torch.ones(1, 5), 1, None, None)(_native.Program(runtime, 0)).program
    output = _native.Output(ops.matrix(weight, logits), ops.table(weight))
    return choose(output, decoder, rows_of(rows), Queries.of(queries))


@pytest.mark.parametrize("vocabulary", [3, 37, 1001])
def test_candidates_after_edits(vocabulary, runtime):
    logits, rng = 3 * torch.randn(vocabulary), random.Random(0)
    best = logits.argsort(descending=True)[:12].tolist()
    queries = [Query(0, forced=vocabulary - 1)] + [
        Query(
            row=rng.randrange(2),
            k=rng.choice([1, 2, vocabulary - 1, vocabulary]),
            banned=rng.sample(best, rng.randrange(2)),
            repeated=rng.sample(best, rng.randrange(3)),
            penalty=rng.choice([0.5, 2]),
            scoring=rng.choice(list(Scoring)),
        )
        for _ in range(70)
    ]
    assert_answers(answer(runtime, logits, queries, rows=2), logits, queries)


@pytest.mark.parametrize("vocabulary", [4, 37, 1001])
def test_draws_equal_the_references(vocabulary, runtime):
    logits = 3 * torch.randn(vocabulary)
    queries = [Query(0, 2), *random_draws(logits, 200), Query(0, forced=3, temperature=1)]
    assert_answers(answer(runtime, logits, queries), logits, queries)


def test_a_draw_with_every_token_banned_scores_minus_infinity(runtime):
    queries = [Query(0, k, banned=range(5), temperature=1, top_p=0.5) for k in (2, 5)]
    assert np.isneginf(answer(runtime, torch.randn(5), queries).scores).all()


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("place", [0, 20, 36])
def test_one_non_finite_logit_shows(value, place, runtime):
    logits = torch.randn(37)
    logits[place] = value
    found = answer(runtime, logits, [Query(0, 2), Query(0, 37, temperature=1, top_p=0.5)])
    assert np.isnan(found.logprobs[:, 0]).all()


def capture(planes, shape, dtype=np.float32):
    return AttentionCapture(np.array(planes, np.int32), 1, np.zeros(shape, dtype))


@pytest.mark.parametrize(
    ("tokens", "slots", "run", "message"),
    [
        ([], [0], Run(0, 0, 1, None), "empty"),
        ([4], [0], Run(1, 0, 1, None), "token"),
        ([-1], [0], Run(1, 0, 1, None), "token"),
        ([0], [0, 1, 2, 3], Run(1, 0, 4, None), "position"),
        ([0], [-1], Run(1, 0, 1, None), "slot"),
        ([0], [8], Run(1, 0, 1, None), "slot"),
        ([0, 0], [0, 1], Run(1, 0, 2, None), "cover"),
        ([0], [0, 1], Run(2, 0, 2, None), "cover"),
        ([0, 0], [0], Run(2, 0, 1, None), "more rows than keys"),
        ([0], [0], Run(1, 1, 1, None), "outside the slots"),
        ([0], [0], Run(1, -1, 1, None), "outside the slots"),
        ([0], [0, 1], Run(1, 0, 2, capture([[0]], (1, 1, 1))), "capture's array"),
        ([0], [0], Run(1, 0, 1, capture([[0]], (1, 1, 1), np.float16)), "capture's array"),
        ([0], [0], Run(1, 0, 1, capture([[1]], (1, 1, 1))), "capture's plane"),
        ([0], [0], Run(1, 0, 1, capture([[0, 0]], (1, 1, 1))), "does not match the network"),
    ],
)
def test_a_wrong_batch_is_refused_before_it_touches_memory(tokens, slots, run, message, runtime):
    ops, program = NativeOps(runtime, _native.Cache(1, 1, 2, 8 * 64)), _native.Program(runtime, 0)
    x = ops.embedding(torch.ones(4, 6), 1, torch.ones(3, 6), None)(program)
    ops.decoder_attention(Heads(0, 1, 2, 1))(x, program)
    batch = Batch(
        np.array(tokens, np.int32), np.array(slots, np.int32), Runs.of([run]), Runs.of([])
    )
    with pytest.raises(ValueError, match=message):
        program.run(checked(batch))


@pytest.mark.parametrize(
    "query",
    [
        Query(1),
        Query(0, k=0),
        Query(0, k=6),
        Query(0, forced=5),
        Query(0, banned=[5]),
        Query(0, repeated=[-1]),
    ],
)
def test_a_wrong_query_is_refused(query, runtime):
    with pytest.raises(ValueError, match=r"query|token"):
        answer(runtime, torch.zeros(5), [query])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ops, x: ops.linear(torch.ones(2, 5), None)(x), "wrong width"),
        (lambda ops, x: ops.linear(torch.ones(2, 6), None)(x, plus=x), "wrong width"),
        (lambda ops, x: ops.linear(torch.ones(2, 6), torch.ones(3)), "bias"),
        (lambda ops, x: ops.norm(torch.ones(6), torch.ones(5), 0)(x), "misshapen"),
        (lambda ops, x: ops.norm(torch.ones(6), None, 0)(x._replace(number=7)), "wrong width"),
        (lambda ops, x: ops.decoder_attention(Heads(1, 1, 2, 1))(x, x.program), "cache"),
        (lambda ops, x: ops.encoder_attention(Heads(0, 2, 2, 1))(x, x.program), "wrong width"),
        (lambda ops, x: x.program.run(checked(rows_of(2)), np.ones((1, 6), np.float32)), "input"),
        (lambda ops, x: x.program.run(checked(rows_of(2))), "input"),
    ],
)
def test_a_wrong_program_is_refused(mistake, message, runtime):
    ops = NativeOps(runtime, _native.Cache(1, 1, 2, 512))
    with pytest.raises(ValueError, match=message):
        mistake(ops, Value(_native.Program(runtime, 6), 0))
