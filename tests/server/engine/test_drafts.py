"""Drafts and the native loop of steps, on real checkpoints."""

import pytest

from heedful_server.engine.inbox import Inbox
from heedful_server.engine.loop import Engine, Runners
from tests.local import DE, FLAN_T5, T5, Local
from tests.oracle import assert_same

TEXT = (
    "The council of Lower Hemmingford have voted on Tuesday to rebuild the old stone bridge over"
    " the river Ouse, which was closed to traffic since the floods of 2019."
)
FIX = f"Fix the grammar of this sentence: {TEXT}"


def metric(model, name):
    return model.metrics.registry.get_sample_value(f"heedful_{name}", {"model": "local"})


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 2},
        {"do_sample": True, "seed": 3, "temperature": 0.6},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 1.2, "target_prefix": "The council"},
        {"max_new_tokens": 13, "forced_eos_token_id": 1},
    ],
)
def test_drafts_change_no_bit_of_a_result_or_a_stream(options, precision, local, monkeypatch):
    model = local(FLAN_T5, precision, 2)
    monkeypatch.setattr(model.model.backend, "_measured_pass_rows", 20)
    options = options | {"attention": "all", "align": True, "logprobs": True}
    before = metric(model, "draft_accepted_tokens_total")
    stream = model.submit(FIX, **options)
    streamed, whole = stream.result(), model.run(FIX, **options)
    accepted = metric(model, "draft_accepted_tokens_total") - before
    assert accepted >= 4

    monkeypatch.setattr(model.runner.decoder, "stepper", None)
    plain = model.run(FIX, **options)
    assert metric(model, "draft_accepted_tokens_total") - before == accepted
    for result in (streamed, whole):
        assert_same(result, plain, 0)
        assert result.alignment == plain.alignment
    assert stream.progress or "num_beams" in options  # Beams need never agree.
    assert all(ids == plain.token_ids[: len(ids)] for ids in stream.progress)


def test_the_metrics_count_each_pass_and_each_drafted_token():
    model = Local(FLAN_T5, "int8")
    tokens = len(model.run(FIX).token_ids)
    names = "batch_rows_count", "batch_rows_sum", "draft_tokens_total"
    passes, rows, drafted = (metric(model, name) for name in names)
    accepted = metric(model, "draft_accepted_tokens_total")
    assert (passes + accepted, passes + drafted) == (tokens, rows)
    assert metric(model, "step_duration_seconds_count") == passes < tokens


def test_a_message_ends_the_native_loop_after_one_pass(monkeypatch):
    monkeypatch.setattr("heedful_server.engine.loop._SLICE_SECONDS", 3600)
    model, inbox = Local(T5, "int8"), Inbox()
    engine, step = Engine(model.maps, inbox, lambda _: None), model.runner.step
    model.submit(DE + TEXT, streams=False, min_new_tokens=30, max_new_tokens=30)
    inbox.put(Runners([model.runner]))
    engine.turn()

    def step_as_a_message_comes(*limits):
        inbox.put(Runners([model.runner]))
        step(*limits)

    with monkeypatch.context() as patches:
        patches.setattr(model.runner, "step", step_as_a_message_comes)
        engine.turn()
    assert metric(model, "batch_rows_count") == 2
    engine.turn()
    assert not model.runner.busy


def test_a_refusal_does_not_wait_for_the_native_loop():
    model = Local(T5, "int8")
    running = model.submit(DE + TEXT, streams=False, min_new_tokens=30, max_new_tokens=30)
    model.step()
    model.runner.decoder.slots = 100
    refused = model.send(running.job.task._replace(source=[5] * 200))
    model.step(seconds=3600)
    assert (refused.reason, metric(model, "batch_rows_count")) == ("CACHE_TOO_SMALL", 2)


def test_options_far_past_any_length_and_invisible_bad_words_change_nothing(local):
    model = local(T5, "int8", 2)
    odd = model.run(DE + TEXT, no_repeat_ngram_size=2**31 - 1, bad_words=["\u200b"])
    assert odd.token_ids == model.run(DE + TEXT).token_ids
