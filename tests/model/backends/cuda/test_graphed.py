"""The whole engine on the graphed back end: buckets, padding rows, static buffers and kernels."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.harness.sized import CONFIGS, write_sized
from heedful import AttentionSpec
from heedful_model.backends.batch import BatchBuilder, Queries, Query
from heedful_model.decoding.maps import HeadSelection
from tests.adapters import EVERY, with_peft, write_adapter
from tests.gpu import REAL, local_on
from tests.oracle import KINDS, Oracle, assert_same
from tests.tiny import ENGLISH, FAMILIES, GEMMAS, IMAGE_END, WINDOW

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
EVERYTHING = {"attention": "all", "logprobs": True, "max_new_tokens": 12 if REAL else 3}
LONG = 1100 if REAL else 30  # tokens, too many for a graph


@pytest.fixture(scope="module")
def graphed(gpu, tiny):
    @cache
    def load(family, precision="float32"):
        model = local_on(gpu, tiny(family), precision)
        assert (model.model.backend.name, model.model.backend.fallback) == ("cuda", "")
        assert model.model.backend.overlaps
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


@pytest.mark.parametrize("family", GEMMAS)
def test_t5gemma_equals_transformers_past_its_window(family, graphed, tiny, oracle):
    length = {"min_new_tokens": WINDOW + 2, "max_new_tokens": WINDOW + 2}
    source = [2, IMAGE_END, *range(300, 300 + 2 * WINDOW)]
    orders = length, length | {"num_beams": 2, "num_return_sequences": 2}
    requests = [graphed(family).submit(source, **EVERYTHING | options) for options in orders]
    for request, options in zip(requests, orders, strict=True):
        oracle(tiny(family)).check(request.result(), **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adapters_share_the_graphs_and_give_pefts_answers(gpu, tiny, oracle, tmp_path, monkeypatch):
    base, pair = tiny("flan-t5"), ([9, 20, 1], [8, 9, 1])
    adapters = {
        "a": write_adapter(base, tmp_path / "a"),
        "b": write_adapter(base, tmp_path / "b", **EVERY),
    }
    model = local_on(gpu, base, adapters=adapters)
    assert model.model.backend.name == "cuda"
    monkeypatch.setattr("heedful_model.backends.cuda.backend.Buffers", None)  # so only graphs run
    requests = {name: model.submit(*pair, model=name) for name in ("a", "local", "b")}
    for name, request in requests.items():
        theirs = with_peft(base, adapters[name]) if name in adapters else oracle(base)
        assert request.result().logprobs == pytest.approx(theirs.force(*pair).logprobs, abs=2e-4)

    gone = model.catalog["a"].info
    model.loader.free([gone.key])
    with pytest.raises(ValueError, match="adapter is unknown"):
        list(model.model.backend.encode(BatchBuilder().add([9], [0], adapter=gone.adapter).build()))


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


def test_constraints_alternatives_masked_heads_and_states_share_a_batch(graphed, tiny, local):
    masks = {"encoder": [(0, 1)], "decoder": [(1, 0), (1, 3)], "cross": [(0, 2)]}
    orders = [
        {"regex": "[a-e]{3}", "num_beams": 2, "top_logprobs": 2, "max_new_tokens": 3},
        {"mask_heads": masks, "top_logprobs": 3, **EVERYTHING},
        {"target": [8, 9, 1], "top_logprobs": 1},
    ]

    def run(model):
        requests = [model.submit([9, 20, 1], **order) for order in orders]
        return model.encode([9, 21, 22, 1], None).outcome().states, [x.result() for x in requests]

    (states, ours), (expected_states, plain) = run(graphed("flan-t5")), run(local(tiny("flan-t5")))
    np.testing.assert_allclose(states, expected_states, atol=1e-3)
    for result, expected in zip(ours, plain, strict=True):
        assert_same(result, expected, 1e-3)
        one, other = (
            [(x.token_id, x.logprob) for y in z.top_logprobs for x in y] for z in (result, expected)
        )
        np.testing.assert_allclose(one, other, atol=1e-3)


def test_a_pass_too_large_for_the_graphs_runs_between_their_replays(graphed, tiny, local):
    """The source is long enough for its encoder to pause."""
    model, plain = graphed("flan-t5"), local(tiny("flan-t5"))
    sources = [[9, 20, 1], [5 + index % 90 for index in range(LONG)]]
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(model.runner.costs, "fixed", 0.5)
        results = model.run_together(sources, **EVERYTHING | {"max_new_tokens": 2})
    for source, result in zip(sources, results, strict=True):
        assert_same(result, plain.run(source, **EVERYTHING | {"max_new_tokens": 2}), 1e-3)


def test_a_step_too_large_for_the_graphs_gets_its_own_buffers(graphed, tiny, local, monkeypatch):
    model = graphed("bart")
    monkeypatch.setattr("heedful_model.backends.cuda.buffers.STATIC_LENGTH", 10)
    monkeypatch.setattr(model.model.backend._passes, "_decoders", {})
    options = {"attention": "all", "logprobs": True, "target": [8, 9, 2]}
    assert_same(
        model.run([0, 9, 2], **options), local(tiny("bart")).run([0, 9, 2], **options), 1e-3
    )


def test_tokens_are_carried_between_passes_with_and_without_a_graph(graphed, tiny, local):
    """Each pass is launched before the last is collected, with an encoder pass between them."""
    ours, plain = graphed("flan-t5").model.backend, local(tiny("flan-t5")).model.backend
    many = max(ours._passes._decoders).rows + 3  # queries, which then take two turns

    def run(backend):
        results, tokens = [], [5, 6]
        for step, count in enumerate([2, many, 2, 2]):
            source = BatchBuilder().add([9, 20, 1], [20, 21, 22], encoder_maps.layout.capture(3, 3))
            list(backend.encode(source.build()))
            batch = BatchBuilder()
            for row, token in enumerate(tokens):
                batch.add([token], range(row, 2 * step + 2, 2)).add_source(1, [20, 21, 22])
            draw = Query(1, 9, temperature=3, uniform=0.6)
            queries = [draw, *[Query(0, 2, banned=[5 + step])] * (count - 1)]
            queries += [draw._replace(row=0)] * (count == many)
            results.append(backend.decode(batch.build(), Queries.of(queries)))
            tokens = [~0, ~1] if backend.overlaps else results[-1]().tokens[:2, 0].tolist()
        return [result() for result in results]

    encoder_maps = HeadSelection(graphed("flan-t5").model.architecture.encoder, (0,), (0,))
    for found, expected in zip(run(ours), run(plain), strict=True):
        assert found.tokens.tolist() == expected.tokens.tolist()
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)


def test_an_answer_that_is_not_kept_cannot_be_named(graphed):
    backend = graphed("flan-t5").model.backend
    batch = BatchBuilder().add([~backend.max_rows], [0]).add_source(1, [1]).build()
    with pytest.raises(ValueError, match="not kept"):
        backend.decode(batch, Queries.of([Query(0)]))


def test_greedy_and_sampled_requests_run_ahead_of_their_tokens(graphed, tiny, local, monkeypatch):
    model, carried = graphed("flan-t5"), []
    decode = model.model.backend.decode

    def watched(batch, queries):
        carried.append(np.count_nonzero(batch.tokens < 0))
        return decode(batch, queries)

    monkeypatch.setattr(model.model.backend, "decode", watched)
    length = {"min_new_tokens": 3, "max_new_tokens": 3, "logprobs": True}
    orders = [length, {"do_sample": True, "top_p": 0.9, "temperature": 2, "seed": 1, **length}]
    ours, plain = (
        [request.result() for request in [one.submit([9, 20, 1], **order) for order in orders]]
        for one in (model, local(tiny("flan-t5")))
    )
    assert carried == [0, 2, 2]
    for result, expected in zip(ours, plain, strict=True):
        assert_same(result, expected, 1e-3)


@pytest.mark.skipif(not REAL, reason="too slow for the interpreter")
@pytest.mark.parametrize("count", [3, 16, 17, 100, 250, 600])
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


def test_words_are_aligned_while_maps_are_taken(graphed, tiny, local):
    options = {"align": True, "attention": AttentionSpec(mean_layers=True)}
    ours, plain = (
        model.run("Good night.", "Gute Nacht", **options)
        for model in (graphed("flan-t5"), local(tiny("flan-t5")))
    )
    assert_same(ours, plain, 1e-3)
    assert ours.alignment
    for link, expected in zip(ours.alignment, plain.alignment, strict=True):
        assert (link.source, link.target) == (expected.source, expected.target)
        assert link.weight == pytest.approx(expected.weight, abs=1e-3)


def test_a_step_is_one_upload_one_replay_and_one_download(graphed, monkeypatch):
    model, calls = graphed("flan-t5"), []
    request = model.submit([9, 20, 1], num_beams=2, min_new_tokens=2, max_new_tokens=2)
    model.step()
    decoders = model.model.backend._passes._decoders
    for size, replay in decoders.items():
        monkeypatch.setitem(decoders, size, partial(_unobserved, replay, calls))
    with Calls(calls):
        request.result()
    free = ("slice", "detach", "empty", "full")  # views, and the host's memory
    assert [name for name in calls if name not in free] == ["copy_", "replay", "take", "copy_"]


class Calls(TorchDispatchMode):
    def __init__(self, names):
        super().__init__()
        self._names = names

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self._names.append(function.overloadpacket.__name__)
        return function(*args, **kwargs or {})


def _unobserved(replay, calls):
    before = len(calls)
    replay()
    calls[before:] = ["replay"]


def test_the_engine_may_run_on_another_thread_than_the_one_that_loaded(graphed, tiny, local):
    model, source = graphed("flan-t5"), [9] * LONG
    with ThreadPoolExecutor(1) as engine:
        result = engine.submit(model.run, source, [8, 1]).result()
    assert_same(result, local(tiny("flan-t5")).run(source, [8, 1]), 1e-3)


@pytest.mark.skipif(not REAL, reason="too slow for the interpreter")
@pytest.mark.parametrize("name", CONFIGS)
def test_a_model_of_full_size_equals_transformers(name, gpu, tmp_path):
    folder = write_sized(name, tmp_path)
    oracle, short = Oracle(folder), {"max_new_tokens": 16, "min_new_tokens": 16}
    exact, auto = (local_on(gpu, folder, one, cache_mib=256) for one in ("float32", "auto"))
    assert exact.model.backend.fallback == auto.model.backend.fallback == ""
    for beams in (1, 4):
        result = exact.run(" ".join(ENGLISH), num_beams=beams, **EVERYTHING | short)
        oracle.check(result, num_beams=beams, **short)
    rounded = auto.run(result.source_token_ids, result.token_ids)
    assert np.abs(np.subtract(rounded.logprobs, result.logprobs)).mean() < 0.1
