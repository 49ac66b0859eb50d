"""Norms and attention against the torch reference, and what the extension refuses."""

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
    Run,
    Runs,
)
from heedful_model.backends.native import NativeOps, Value, checked
from heedful_model.checkpoint.architecture import Stack
from heedful_model.decoding.maps import HeadSelection
from heedful_model.network.ops import Heads
from tests.model.backends.native.layers import native, reference, rows_of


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
@pytest.mark.parametrize(
    "shapes",  # of each sequence: queries, keys
    [[(1, 1), (2, 17), (3, 3), (7, 33), (135, 140), (4, 32)], [(2, 400)]],
    ids=["crowd", "threads share one sequence's heads"],
)
def test_attention_and_its_weights(kind, d_k, sharpness, biased, shapes, runtime):
    bias = torch.randn(3, 21) if biased and kind != "cross" else None
    heads, width = Heads(1, 3, d_k, sharpness / math.sqrt(d_k), bias), 3 * d_k
    slots = random.Random(0).sample(range(400), 400)
    views = [
        HeadSelection(Stack(2, 3, d_k, 0, 0), (1,), (2, 0), mean_heads=mean)
        for mean in (False, True)
    ]

    def make_batch():
        batch, free = BatchBuilder(), iter(slots)
        for index, (queries, keys) in enumerate(shapes):
            queries = keys if kind == "encoder" else queries
            own, capture = (
                [next(free) for _ in range(keys)],
                views[index % 2].layout.capture(queries, keys),
            )
            batch.add([0] * queries, own, None if kind == "cross" else capture)
            batch.add_source(queries, own, capture)
        return batch.build()

    def write_kv(ops):
        return ops.write_kv(heads)

    def attend(ops):
        return getattr(ops, f"{kind}_attention")(heads)

    ours, theirs = make_batch(), make_batch()
    kept = torch.float16 if runtime.precision.name == "int8" else torch.float32  # by the cache
    past = torch.randn(400, 2 * width).to(kept).float()
    x = torch.randn(len(ours.tokens), width if kind == "cross" else 3 * width).to(kept).float()
    cache, tensor = _native.Cache(runtime, 2, 3, d_k, 2 << 20), torch.zeros(2, 400, 2 * width)
    native(runtime, write_kv, past, cache=cache)
    reference(write_kv, past, cache=tensor)

    expected = reference(attend, x, theirs, tensor)
    torch.testing.assert_close(native(runtime, attend, x, ours, cache), expected, rtol=0, atol=2e-4)
    for a, b in zip(ours.source_runs.each(), theirs.source_runs.each(), strict=True):
        np.testing.assert_allclose(a.capture.out.sum(axis=-1), 1, atol=1e-5)
        np.testing.assert_allclose(a.capture.out, b.capture.out, atol=1e-4)


@pytest.mark.parametrize("parts", [2, 5, 40])
@pytest.mark.parametrize("mean", [False, True])
def test_a_sublayer_in_parts_is_the_same_to_the_bit_whatever_runs_between(parts, mean, runtime):
    ops, program = NativeOps(runtime, None), _native.Program(runtime, 12)
    qkv = ops.linear(torch.randn(36, 12), None)(Value(program, 0), program)
    mixed = ops.encoder_attention(Heads(0, 3, 4, 0.1, torch.randn(3, 21)))(qkv, program)
    ops.linear(torch.randn(12, 12), None)(mixed, program, plus=Value(program, 0))
    view = HeadSelection(Stack(1, 3, 4, 0, 0), (0,), (2, 0), mean_heads=mean)
    captures = [view.layout.capture(300, 300) for _ in range(2)]
    whole, parted = (
        checked(BatchBuilder().add([0] * 300, range(300), x).build()) for x in captures
    )

    x, registers = torch.randn(300, 12).numpy(), _native.Registers()
    expected = program.run(whole, x)
    for part in range(parts):
        program.update(parted, x, registers, part, parts)
        program.run(checked(rows_of(310)), torch.randn(310, 12).numpy())
    assert np.array_equal(x, expected)
    assert np.array_equal(captures[0].out, captures[1].out)


@pytest.mark.parametrize(
    ("rows", "has_registers", "part", "parts", "message"),
    [
        (3, True, 0, 1, "input"),
        (2, False, 0, 2, "registers"),
        (2, True, 0, 2, "cannot pause"),
        (2, True, 1, 1, "no such part"),
        (2, True, -1, 1, "no such part"),
    ],
)
def test_a_wrong_part_is_refused(rows, has_registers, part, parts, message, int8):
    program, x = _native.Program(int8, 6), np.ones((rows, 6), np.float32)
    registers = _native.Registers() if has_registers else None
    with pytest.raises(ValueError, match=message):
        program.update(checked(rows_of(2)), x, registers, part, parts)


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
def test_a_wrong_batch_is_refused_before_it_touches_memory(tokens, slots, run, message, int8):
    ops, program = NativeOps(int8, _native.Cache(int8, 1, 1, 2, 8 * 64)), _native.Program(int8, 0)
    x = ops.embedding(torch.ones(4, 6), 1, torch.ones(3, 6), None)(program)
    ops.decoder_attention(Heads(0, 1, 2, 1))(x, program)
    batch = Batch(
        np.array(tokens, np.int32),
        np.array(slots, np.int32),
        np.zeros(len(tokens), np.int64),
        Runs.of([run]),
        Runs.of([]),
    )
    with pytest.raises(ValueError, match=message):
        program.run(checked(batch))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ops, x: ops.linear(torch.ones(2, 5), None)(x, x.program), "wrong width"),
        (lambda ops, x: ops.linear(torch.ones(2, 6), None)(x, x.program, plus=x), "wrong width"),
        (lambda ops, x: ops.linear(torch.ones(2, 6), torch.ones(3)), "bias"),
        (lambda ops, x: ops.norm(torch.ones(6), torch.ones(5), 0)(x), "misshapen"),
        (lambda ops, x: ops.norm(torch.ones(6), None, 0)(x._replace(number=7)), "unknown"),
        (lambda ops, x: ops.head_norm(torch.ones(2, 4), 0)(x), "lacks those heads"),
        (lambda ops, x: ops.rotation(4, torch.ones(1))(x, x.program), "lacks those heads"),
        (lambda ops, x: ops.encoder_attention(Heads(0, 3, 2, 1, group=2))(x, x.program), "sizes"),
        (lambda ops, x: ops.decoder_attention(Heads(1, 1, 2, 1))(x, x.program), "cache"),
        (lambda ops, x: ops.encoder_attention(Heads(0, 2, 2, 1))(x, x.program), "wrong width"),
        (lambda ops, x: x.program.run(checked(rows_of(2)), np.ones((1, 6), np.float32)), "input"),
        (lambda ops, x: x.program.run(checked(rows_of(2))), "input"),
    ],
)
def test_a_wrong_program_is_refused(mistake, message, runtime):
    ops = NativeOps(runtime, _native.Cache(runtime, 1, 1, 2, 512))
    with pytest.raises(ValueError, match=message):
        mistake(ops, Value(_native.Program(runtime, 6), 0))


def test_what_is_laid_out_for_another_runtime_is_refused(int8, float32):
    program, ops = _native.Program(float32, 6), NativeOps(int8, _native.Cache(int8, 1, 1, 2, 512))
    for layer in (
        lambda: ops.embedding(torch.ones(4, 6), 1, None, None)(program),
        lambda: ops.linear(torch.ones(2, 6), None)(Value(program, 0), program),
        lambda: ops.decoder_attention(Heads(0, 1, 2, 1))(Value(program, 0), program),
    ):
        with pytest.raises(ValueError, match="another runtime"):
            layer()
