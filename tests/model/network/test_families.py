"""Every family runs on the one network, on every back end, as it does in Transformers."""

import shutil

import numpy as np
import pytest
import torch

from heedful_model.errors import InputError
from tests.local import Local
from tests.oracle import KINDS, Oracle
from tests.tiny import ENGLISH, FAMILIES, FOREIGN, GEMMAS, edit_json, write_checkpoint

EVERYTHING = {"attention": "all", "logprobs": True}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 3}], ids=str)
def test_output_logprobs_and_maps_equal_transformers(family, options, tiny, local, oracle):
    ours, theirs = local(tiny(family)), oracle(tiny(family))
    options = {"max_new_tokens": 12, **options}
    results = ours.run_together(ENGLISH[:3], **options, **EVERYTHING)
    for text, result in zip(ENGLISH, results, strict=False):
        assert result.source_token_ids == theirs.tokenizer(text).input_ids
        assert result.text == theirs.tokenizer.decode(result.token_ids, skip_special_tokens=True)
        theirs.check(result, **options)


@pytest.mark.parametrize("family", [*FAMILIES, "nllb with legacy_behaviour"])
def test_score_of_a_text_is_transformers_loss(family, tiny, local, oracle, tmp_path):
    family, _, switch = family.partition(" with ")
    folder = tiny(family)
    if switch:  # its labels end with the language, as mBART's do, but the model starts as usual
        folder = shutil.copytree(folder, tmp_path / family)
        edit_json(folder / "tokenizer_config.json", **{switch: True})
    theirs = oracle(folder)
    inputs = theirs.tokenizer(ENGLISH[1], return_tensors="pt")
    language = {"mbart": "de_DE", "mbart50": "de_DE", "m2m100": "de", "nllb": "deu_Latn"}.get(
        family
    )
    if language:
        theirs.tokenizer.tgt_lang = language
    labels = theirs.tokenizer(text_target=FOREIGN[0], return_tensors="pt").input_ids
    if family in GEMMAS:  # Its tokenizer frames a target as a source, which no output looks like.
        words = theirs.tokenizer(FOREIGN[0], add_special_tokens=False).input_ids
        labels = torch.tensor([[*words, theirs.tokenizer.eos_token_id]])
    result = local(folder).run(ENGLISH[1], FOREIGN[0], target_language=language)
    assert result.token_ids == labels[0].tolist()
    assert result.finish_reason == "eos"
    loss = theirs.model(**inputs, labels=labels, use_cache=False).loss.item()
    assert -result.score / labels.numel() == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_int8_stays_close_to_float32(family, tiny, local):
    exact, fast = (
        local(tiny(family), precision).run(ENGLISH[2], FOREIGN[1], attention="all")
        for precision in ("float32", "int8")
    )
    assert (exact.precision, fast.precision) == ("float32", "int8")
    assert np.abs(np.subtract(exact.logprobs, fast.logprobs)).mean() < 0.1
    for kind in KINDS:
        a, b = getattr(exact.attention, kind), getattr(fast.attention, kind)
        assert np.abs(a - b).sum(axis=-1).mean() < 0.06


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_stays_close_to_float32(precision, tiny, local):
    exact = local(tiny("marian")).run(ENGLISH[2], FOREIGN[1])
    half = Local(tiny("marian"), precision).run(ENGLISH[2], FOREIGN[1])
    assert half.logprobs != exact.logprobs
    assert half.logprobs == pytest.approx(exact.logprobs, abs=0.3)


@pytest.mark.parametrize(
    ("family", "switches"),
    [
        ("t5", {"feed_forward_proj": "gated-silu", "layer_norm_epsilon": 0.5}),
        ("t5", {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}),
        ("bart", {"scale_embedding": True, "activation_function": "gelu_new"}),
        ("bart", {"tie_word_embeddings": False, "decoder_attention_heads": 6}),
        ("marian", {"scale_embedding": False, "activation_function": "relu"}),
    ],
    ids=str,
)
def test_config_switches_are_honoured(family, switches, tmp_path):
    folder = write_checkpoint(family, tmp_path, **switches)
    result = Local(folder).run(ENGLISH[0], FOREIGN[0], attention="all")
    Oracle(folder).check_forced(result)
    fast = Local(folder, "int8").run(ENGLISH[0], FOREIGN[0])
    assert np.abs(np.subtract(result.logprobs, fast.logprobs)).mean() < 0.1


@pytest.mark.parametrize(
    ("family", "code", "token", "option"),
    [
        ("mbart", "de_DE", "de_DE", "decoder_start_token_id"),
        ("mbart50", "de_DE", "de_DE", "forced_bos_token_id"),
        ("m2m100", "de", "__de__", "forced_bos_token_id"),
        ("nllb", "deu_Latn", "deu_Latn", "forced_bos_token_id"),
    ],
)
def test_target_language_steers_the_decoder(family, code, token, option, tiny, local, oracle):
    theirs = oracle(tiny(family))
    result = local(tiny(family)).run(
        ENGLISH[0], target_language=code, max_new_tokens=8, **EVERYTHING
    )
    language = theirs.tokenizer.convert_tokens_to_ids(token)
    theirs.check(result, max_new_tokens=8, **{option: language})


def test_an_unknown_language_lists_the_known_ones(tiny, local):
    with pytest.raises(InputError, match=r"klingon.*de_DE"):
        local(tiny("mbart50")).run("Hello.", target_language="klingon")


def test_a_marian_tag_is_one_token_and_swallows_no_text(tiny, local):
    marian, text = local(tiny("marian")), "Write a << b to shift. Then save."
    tagged = marian.run(f">>fr<< {text}", max_new_tokens=2)
    assert tagged.source_tokens[0] == ">>fr<<"
    assert tagged.source_token_ids[1:] == marian.run(text, max_new_tokens=2).source_token_ids
    by_option = marian.run(text, target_language="fr", max_new_tokens=2)
    assert by_option.source_token_ids == tagged.source_token_ids


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_m2m100_gives_its_pad_token_no_position(precision, tiny, local, oracle):
    target = [7, 9, 1, 11]
    result = local(tiny("m2m100"), precision).run([5, 6, 2], target)
    expected = oracle(tiny("m2m100")).force([5, 6, 2], target).logprobs
    assert result.logprobs == pytest.approx(expected, abs=0.2 if precision == "int8" else 1e-3)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_whole_position_table_is_usable_and_no_more(precision, tiny, local):
    bart = local(tiny("bart"), precision)
    full = [0, *[9] * 126, 2]
    assert len(bart.run(full, min_new_tokens=128).token_ids) == 128
    with pytest.raises(InputError, match="129 tokens, and the limit is 128"):
        bart.run([0, *full])
    with pytest.raises(InputError, match="max_new_tokens is 129, but the limit is 128"):
        bart.run(full, max_new_tokens=129)
    cut = bart.run([0, 9, *full[1:]], truncate=True, max_new_tokens=2)
    assert (cut.truncated, cut.source_token_ids) == (True, full)
