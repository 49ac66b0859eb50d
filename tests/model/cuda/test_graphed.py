"""The whole engine on the graphed back end: buckets, padding rows, static buffers and kernels."""

from functools import cache

import numpy as np
import pytest
import torch

from heedful import AttentionSpec
from heedful_model.backends.cuda import ops
from heedful_model.backends.cuda.backend import CudaBackend
from heedful_model.errors import OutOfDeviceMemory
from tests.gpu import local_on
from tests.oracle import KINDS, assert_same
from tests.tiny import ENGLISH, FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
REAL = torch.cuda.is_available()
EVERYTHING = {"attention": "all", "logprobs": True, "max_new_tokens": 12 if REAL else 3}


@pytest.fixture(scope="module")
def graphed(gpu, tiny):
    @cache
    def load(family, precision="float32"):
        model = local_on(gpu, tiny(family), precision, cache_mib=16)
        assert (model.model.backend.name, model.model.backend.fallback) == ("cuda", "")
        return model

    return load


@pytest.mark.parametrize("family", FAMILIES if REAL else ["flan-t5", "bart"])
def test_greedy_and_beams_in_one_batch_equal_transformers(family, graphed, tiny, oracle):
    beams = {"num_beams": 3, "num_return_sequences": 3}
    requests = [
        (graphed(family).submit(text, **EVERYTHING, **options), options)
        for text, options in (("Good night.", {}), ("Bus 12 was late.", beams))
    ]
    for request, options in requests:
        length = EVERYTHING["max_new_tokens"]
        oracle(tiny(family)).check(request.result(), max_new_tokens=length, **options)


def test_scoring_prefixes_edits_and_sampling_share_a_batch(graphed, tiny, local):
    mean = AttentionSpec(encoder=True, decoder=True, layers=[-1], mean_heads=True)
    short = {"max_new_tokens": 2, "logprobs": True}
    orders = [
        {"target": [8, 9, 10, 1], "attention": mean},
        {"target_prefix": [7, 7], "repetition_penalty": 0.2, "no_repeat_ngram_size": 2, **short},
        {"do_sample": True, "top_k": 0, "seed": 1, "min_new_tokens": 2, **short},
    ]
    ours, plain = (
        [request.result() for request in [model.submit([9, 20, 1], **order) for order in orders]]
        for model in (graphed("flan-t5"), local(tiny("flan-t5")))
    )
    for result, expected in zip(ours, plain, strict=True):
        assert_same(result, expected, 1e-3)


def test_a_pass_too_large_for_the_graphs_runs_between_their_replays(graphed, tiny, local):
    """The source is long enough for the lane to pause its encoder."""
    model, plain = graphed("flan-t5"), local(tiny("flan-t5"))
    length, tokens = (600, model.lane.scheduler.step_tokens) if REAL else (30, 16)
    sources = [[9, 20, 1], [5 + index % 90 for index in range(length)]]
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(model.lane.scheduler, "step_tokens", tokens)
        results = model.run_together(sources, **EVERYTHING | {"max_new_tokens": 2})
    for source, result in zip(sources, results, strict=True):
        assert_same(result, plain.run(source, **EVERYTHING | {"max_new_tokens": 2}), 1e-3)


def test_a_step_too_large_for_the_graphs_gets_its_own_buffers(graphed, tiny, local, monkeypatch):
    model = graphed("bart")
    monkeypatch.setattr("heedful_model.backends.cuda.backend.STATIC_LENGTH", 10)
    monkeypatch.setattr(model.model.backend._passes, "_decoders", {})
    options = {"attention": "all", "logprobs": True, "target": [8, 9, 2]}
    assert_same(
        model.run([0, 9, 2], **options), local(tiny("bart")).run([0, 9, 2], **options), 1e-3
    )


@pytest.mark.skipif(not REAL, reason="too slow for the interpreter")
@pytest.mark.parametrize("count", [3, 16, 17, 100, 250])
def test_every_bucket_equals_the_cpu(count, graphed, tiny, local):
    sources = [ENGLISH[index % 3] for index in range(count)]
    expected = local(tiny("t5")).run_together(ENGLISH[:3], **EVERYTHING)
    for index, result in enumerate(graphed("t5").run_together(sources, **EVERYTHING)):
        assert_same(result, expected[index % 3], 1e-3)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"], indirect=True)
def test_half_precision_stays_close_to_float32(precision, graphed, tiny, local):
    half, exact = (
        model.run("Good night.", [7, 8, 0], attention="all")
        for model in (graphed("marian", precision), local(tiny("marian")))
    )
    assert half.precision == precision
    assert half.logprobs == pytest.approx(exact.logprobs, abs=0.3)
    for kind in KINDS:
        a, b = getattr(exact.attention, kind), getattr(half.attention, kind)
        assert np.abs(a - b).sum(axis=-1).mean() < 0.06


def test_a_wrong_kernel_is_caught_at_start_up(gpu, tiny, oracle, monkeypatch):
    monkeypatch.setattr(ops.CudaOps, "_on_device", lambda _, heads: ops.replace(heads, bias=None))
    model = local_on(gpu, tiny("t5"), cache_mib=1)
    assert model.model.backend.name == "torch"
    assert "differ from plain torch's" in model.model.backend.fallback
    oracle(tiny("t5")).check(model.run(ENGLISH[0], **EVERYTHING), max_new_tokens=12 if REAL else 3)


@pytest.mark.skipif(not REAL, reason="only a GPU can refuse a capture")
def test_a_real_capture_that_fails_leaves_the_gpu_usable(gpu, tiny, oracle, monkeypatch):
    monkeypatch.setattr(CudaBackend, "_decode", lambda _, rows, logits: rows.tokens[0].item())
    model = local_on(gpu, tiny("t5"), cache_mib=1)
    assert "did not start" in model.model.backend.fallback
    oracle(tiny("t5")).check(model.run(ENGLISH[0], **EVERYTHING), max_new_tokens=12)


@pytest.mark.skipif(not REAL, reason="only a GPU can run out of its memory")
def test_really_running_out_of_memory_fails_one_request(graphed, gpu):
    model = graphed("t5")
    gpu.tidy()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((gpu.held_bytes() + (32 << 20)) / total)
    try:
        with pytest.raises(OutOfDeviceMemory):
            model.run([9] * 2000, attention=AttentionSpec(encoder=True), max_new_tokens=1)
        assert model.run(ENGLISH[0], max_new_tokens=2).token_ids
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
