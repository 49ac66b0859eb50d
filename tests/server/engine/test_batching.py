"""The continuous batch, stepped by hand."""

import random
from dataclasses import replace

import pytest

from heedful_model.errors import InputError, OutOfDeviceMemory
from heedful_server.engine.runner import ModelRunner
from heedful_server.errors import Fault
from tests.local import Local
from tests.oracle import assert_same
from tests.server.engine.driver import Driver
from tests.tiny import FAMILIES


def exactly(tokens):
    return {"min_new_tokens": tokens, "max_new_tokens": tokens}


def with_slots(folder, slots, precision="int8", short_steps=False):
    """With `short_steps`, long sources are encoded in slices, and backlogs fed in parts."""
    model = Local(folder, precision, threads=2 if precision == "int8" else 1)
    model.model.backend.slots = slots
    runner = ModelRunner(model.runner.key, model.model, model.maps, model.runner.reporter.metrics)
    Driver.__init__(model, runner, model.maps, model.metrics)
    model.served = replace(model.served, info=model.served.info._replace(cache_slots=slots))
    model.catalog["local"] = model.served
    if short_steps:
        model.runner.costs.fixed = 2
    return model


@pytest.mark.parametrize("steps", [0, 1, 3, 12])  # waiting, encoding, encoding, decoding
def test_a_cancelled_request_frees_its_slots_at_once(steps, tiny):
    model = with_slots(tiny("t5"), 1000, short_steps=True)
    request = model.submit([9] * 200, num_beams=3, **exactly(50))
    for _ in range(steps):
        model.step()
    assert (model.used_slots > 0) == (steps > 0)
    request.cancel()
    assert model.is_empty
    assert len(model.run([9] * 100, **exactly(2)).token_ids) == 2


def test_whatever_fits_alone_finishes_and_the_rest_is_refused(tiny, local):
    model = with_slots(tiny("t5"), 100)
    requests = [model.submit([9] * n, **exactly(100 - n)) for n in (5, 6, 7, 40)]
    for n, request in zip((5, 6, 7, 40), requests, strict=True):
        assert_same(request.result(), local(tiny("t5"), "int8").run([9] * n, **exactly(100 - n)))
    assert model.preemptions > 0
    with pytest.raises(InputError, match=r"holds 100 tokens.* needs at least 101"):
        model.submit([9] * 40, **exactly(61))
    samples = {"do_sample": True, "num_return_sequences": 3, **exactly(21)}
    assert len(model.run([9] * 37, **samples).hypotheses) == 3
    with pytest.raises(InputError, match="needs at least 101"):
        model.submit([9] * 38, **samples)
    with pytest.raises(InputError, match=r"holds 100 tokens.* needs more"):
        model.run([9] * 40, num_beams=8, **exactly(60))
    assert model.is_empty


def test_a_failed_encoder_pass_fails_only_the_request_at_fault(tiny, local):
    model = with_slots(tiny("t5"), 100)
    innocent = model.submit([6, 1], **exactly(9))
    guilty = model.send(innocent.job.task._replace(source=[10**6]))  # as only a bug could
    with pytest.raises(Fault, match="token is unknown"):
        guilty.outcome()
    assert_same(innocent.result(), local(tiny("t5"), "int8").run([6, 1], **exactly(9)))
    assert model.is_empty


@pytest.mark.parametrize("in_native_loop", [False, True])
def test_a_decoder_pass_that_runs_out_of_memory_fails_only_the_request_at_fault(
    in_native_loop, tiny, local
):
    model, options = with_slots(tiny("t5"), 200), {"num_beams": 3, "attention": "all", **exactly(9)}
    innocent, guilty = model.submit([6, 1], **options), model.submit([5, 5, 1], **exactly(9))
    model.step(4)
    backend, decode = model.model.backend, model.model.backend.decode

    def fail_with_the_guilty(batch, queries):
        if 3 in batch.source_runs.spans[:, 2]:
            raise OutOfDeviceMemory
        return decode(batch, queries)

    def fail_once(*_):
        del backend.take_steps
        raise OutOfDeviceMemory

    backend.decode = fail_with_the_guilty
    if in_native_loop:
        backend.take_steps = fail_once
    else:
        model.runner.decoder.stepper = None
    with pytest.raises(OutOfDeviceMemory):
        guilty.result()
    assert_same(innocent.result(), local(tiny("t5"), "int8").run([6, 1], **options))
    assert model.is_empty


def random_request(rng, model):
    """A source, and options that Transformers takes too."""
    vocabulary = range(4, model.served.limits.vocab_size)
    source = rng.choices(vocabulary, k=rng.choice([1, 3, 8, 20, 45]))
    most = rng.randint(1, 20)
    options = {"max_new_tokens": most}
    match rng.choice(["greedy", "beam", "beam", "sample", "score"]):
        case "score":
            return source, {"target": rng.choices(vocabulary, k=most)}
        case "beam":
            options["num_beams"] = rng.randint(2, 5)
            options["num_return_sequences"] = rng.randint(1, options["num_beams"])
            options["length_penalty"] = rng.choice([-0.5, 0.0, 0.6, 1.0, 2.0])
            options["early_stopping"] = rng.choice([False, True, "never"])
        case "sample":
            options |= {"do_sample": True, "seed": rng.randrange(99), "top_k": rng.choice([0, 5])}
            options |= {"top_p": rng.choice([0.8, 1]), "num_return_sequences": rng.randint(1, 3)}
    likely = model.run(source, max_new_tokens=6).token_ids
    extras = {
        "min_new_tokens": rng.randint(0, most),
        "no_repeat_ngram_size": rng.randint(1, 3),
        "repetition_penalty": rng.choice([0.8, 1.5]),
        "bad_words_ids": [likely[1:3] or likely, likely[-1:]],
        "forced_bos_token_id": rng.choice(vocabulary),
        "forced_eos_token_id": rng.choice(vocabulary),
        "target_prefix": rng.choices(vocabulary, k=rng.choice([1, 2, 12])),
    }
    return source, options | {name: x for name, x in extras.items() if rng.random() < 0.3}


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_any_mix_equals_its_solo_runs_and_transformers(family, precision, tiny, local, oracle):
    rng, solo = random.Random(f"{family} {precision}"), local(tiny(family), precision)
    # With no headroom, requests are often thrown out and recomputed.
    model = with_slots(tiny(family), 160, precision, short_steps=True)
    model.runner.scheduler.headroom = 0
    submitted = []
    for _ in range(16 if precision == "float32" else 60):
        source, options = random_request(rng, solo)
        wanted = {"attention": rng.choice([None, "cross", "all"])}
        wanted |= {} if "target" in options else {"logprobs": True}
        submitted.append((model.submit(source, **options, **wanted), source, options, wanted))
        for _ in range(rng.choice([0, 0, 1, 4])):
            model.step()
        if rng.random() < 0.15:
            submitted.pop(rng.randrange(len(submitted)))[0].cancel()

    for request, source, options, wanted in submitted:
        result = request.result()
        assert_same(
            result, solo.run(source, **options, **wanted), 0 if precision == "int8" else 1e-4
        )
        assert all(list(ids) == result.token_ids[: len(ids)] for ids in request.progress)
        if precision == "int8":
            continue
        if "target" in options or "do_sample" in options:
            oracle(tiny(family)).check_forced(result)
        else:
            oracle(tiny(family)).check(result, **options)
    assert model.is_empty
    assert precision == "float32" or model.preemptions > 0
