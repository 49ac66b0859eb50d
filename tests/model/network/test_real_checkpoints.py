"""Published weights, against Transformers. benchmarks/parity.py does the same at scale."""

import random

import numpy as np
import pytest

from heedful_model.errors import InputError, NonFiniteError
from tests.local import BART, DE, FLAN_T5, T5, Local
from tests.oracle import assert_same

BICYCLE = DE + "Yesterday my sister did not want to return the borrowed bicycle."
SENTENCES = [DE + "Good night.", DE + "The old bridge is closed for repairs.", BICYCLE]
PUMP = " ".join(["The pump failed again on Monday."] * 12)


@pytest.mark.parametrize("name", [T5, FLAN_T5])
def test_greedy_output_logprobs_and_maps_equal_transformers(name, local, oracle):
    for result in local(name).run_together(SENTENCES, attention="all", logprobs=True):
        oracle(name).check(result, max_new_tokens=64)


def test_each_beam_carries_its_own_maps_and_logprobs(local, oracle):
    options = {"num_beams": 4, "num_return_sequences": 4, "max_new_tokens": 64}
    result = local(T5).run(BICYCLE, attention="all", logprobs=True, **options)
    assert len({hypothesis.text for hypothesis in result.hypotheses}) == 4
    oracle(T5).check(result, **options)


def test_widths_and_length_penalties_share_a_batch_and_equal_transformers(local, oracle):
    mixes = [
        {"num_beams": n, "num_return_sequences": n, "length_penalty": penalty, "max_new_tokens": 12}
        for n in (3, 5)
        for penalty in (0.6, 1.0, 2.0)
    ]
    requests = [local(FLAN_T5).submit(DE + "The shop is closed.", **options) for options in mixes]
    for request, options in zip(requests, mixes, strict=True):
        oracle(FLAN_T5).check(request.result(), **options)


def test_a_source_longer_than_the_relative_bias_reaches(local, oracle):
    source = [*random.Random(0).choices(range(3, 32000), k=299), 1]
    result = local(T5).run(source, source[-140:], attention="all")
    oracle(T5).check_forced(result)
    fast = local(T5, "int8").run(source, source[-140:], attention="all").attention
    assert np.abs(fast.encoder - result.attention.encoder).sum(axis=-1).mean() < 0.06
    assert np.abs(fast.decoder - result.attention.decoder).sum(axis=-1).mean() < 0.06


@pytest.mark.parametrize("name", [T5, FLAN_T5])
def test_int8_keeps_the_probabilities_of_float32(name, local):
    exact = local(name).run(BICYCLE, logprobs=True)
    fast = local(name, "int8").run(BICYCLE, exact.token_ids)
    assert np.abs(np.subtract(fast.logprobs, exact.logprobs)).mean() < 0.05


def test_int8_is_the_same_to_the_bit_in_any_batch_and_at_any_thread_count(local):
    options = {"attention": "all", "logprobs": True}
    alone = local(T5, "int8").run(DE + "Good night.", **options)
    assert alone.attention.cross.shape[2:] == (len(alone.tokens), len(alone.source_tokens))

    crowded, rng = Local(T5, "int8", threads=3), random.Random(1)
    request = crowded.submit(DE + "Good night.", **options)
    for index, length in enumerate([3, 300, *rng.choices(range(3, 60), k=29)]):
        crowded.submit(rng.choices(range(3, 32000), k=length), num_beams=rng.choice([1, 3]))
        if index % 16 == 0:
            crowded.step()
    assert not request.handle.ending
    assert_same(request.result(), alone)


def test_scoring_an_output_repeats_its_numbers_to_the_bit(local):
    generated = local(T5, "int8").run(BICYCLE, attention="all", logprobs=True)
    assert_same(local(T5, "int8").run(BICYCLE, generated.token_ids, attention="all"), generated)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_spare_rows_never_break_decoding(precision, local):
    t5 = local(T5, precision)
    forced = t5.run(DE + "Good night.", forced_bos_token_id=32100, max_new_tokens=4)
    assert (forced.token_ids[0], len(forced.tokens)) == (32100, len(forced.token_ids))
    wild = t5.run(
        DE + "Hi.",
        do_sample=True,
        top_k=0,
        temperature=1000,
        seed=0,
        num_return_sequences=2,
        max_new_tokens=4,
        bad_words_ids=[[token] for token in range(2, 16000)],
        target_prefix=[32127],
    )
    assert all(len(one.tokens) == 5 and "unused" not in one.text for one in wild.hypotheses)


def test_flan_t5_in_float16_answers_well_or_fails_clearly(local):
    exact = local(FLAN_T5).run(SENTENCES[0])
    try:
        outcome = Local(FLAN_T5, "float16").run(SENTENCES[0]).text
    except NonFiniteError as error:
        outcome = str(error)
    assert outcome == exact.text or "try serving it in float32" in outcome


@pytest.mark.large
@pytest.mark.parametrize("name", ["google-t5/t5-base", "google/flan-t5-base"])
def test_base_models_equal_transformers(name, oracle):
    options = {"num_beams": 4, "max_new_tokens": 64}
    exact = Local(name).run(BICYCLE, attention="all", logprobs=True, **options)
    oracle(name).check(exact, **options)
    fast = Local(name, "int8").run(BICYCLE, exact.token_ids)
    assert np.abs(np.subtract(fast.logprobs, exact.logprobs)).mean() < 0.05


@pytest.mark.large
def test_bart_equals_transformers_and_its_trigram_ban_holds_in_every_beam(local, oracle):
    result = local(BART).run(PUMP, num_return_sequences=4, logprobs=True, attention="cross")
    oracle(BART).check(result, num_return_sequences=4)
    for hypothesis in [*result.hypotheses, local(BART, "int8").run(PUMP)]:
        ids = hypothesis.token_ids
        assert len(set(zip(ids, ids[1:], ids[2:], strict=False))) == len(ids) - 2


@pytest.mark.large
@pytest.mark.parametrize("prefix", [None, "Engineers", [0, 133]])
def test_barts_decoder_starts_with_its_forced_token_once(prefix, local):
    result = local(BART, "int8").run(PUMP, target_prefix=prefix, max_new_tokens=5, attention="all")
    assert result.attention.decoder_axes.keys[:2] == ["</s>", "<s>"]
    assert result.token_ids[1] != 0


@pytest.mark.large
def test_bart_takes_1024_tokens_and_names_the_limit_at_1025(local):
    bart, source = local(BART, "int8"), [0, *[133] * 1022, 2]
    assert not bart.run(source, max_new_tokens=2).truncated
    with pytest.raises(InputError, match="1025 tokens, and the limit is 1024"):
        bart.run([0, 133, *source[1:]])
    cut = bart.run([0, 133, *source[1:]], truncate=True, max_new_tokens=2)
    assert (cut.truncated, cut.source_token_ids) == (True, source)
