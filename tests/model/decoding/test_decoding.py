"""Options, the checkpoint's defaults, and what comes of mixing them."""

import math
import shutil

import pytest

from heedful_model.errors import InputError
from tests.local import Local
from tests.oracle import Oracle
from tests.tiny import ENGLISH, edit_json

TEXT = ENGLISH[3]


@pytest.fixture
def with_defaults(tiny, tmp_path):
    def write(family="bart", **defaults):
        folder = shutil.copytree(tiny(family), tmp_path / family)
        edit_json(folder / "generation_config.json", **defaults)
        return folder

    return write


@pytest.mark.parametrize(
    "defaults",
    [
        {"num_beams": 4, "length_penalty": 2.0, "min_length": 9, "max_length": 15},
        {"num_beams": 2, "early_stopping": "never", "no_repeat_ngram_size": 2, "max_length": 20},
        {"num_beams": 3, "eos_token_id": [2, 17, 30, 41], "max_new_tokens": 14},
        {"repetition_penalty": 1.7, "min_new_tokens": 10, "max_new_tokens": 12},
        {"suppress_tokens": list(range(4, 300)), "max_length": 10},
        {"bad_words_ids": [[i] for i in range(2, 200)], "num_beams": 2, "max_length": 10},
        {"renormalize_logits": True, "num_beams": 3, "min_length": 12, "max_length": 14},
    ],
    ids=lambda defaults: ",".join(defaults),
)
def test_a_checkpoints_defaults_apply_as_in_transformers(defaults, with_defaults):
    folder = with_defaults(**defaults)
    ours, theirs = Local(folder), Oracle(folder)
    theirs.check(ours.run(TEXT))
    theirs.check(ours.run(TEXT, target_prefix=[8, 9]), target_prefix=[8, 9])


def test_an_explicit_option_overrides_an_inherited_one_that_conflicts(with_defaults):
    model = Local(with_defaults(num_beams=3, num_return_sequences=2, min_length=20, max_length=24))
    assert len(model.run(TEXT).hypotheses) == 2
    assert len(model.run(TEXT, max_new_tokens=5).token_ids) == 5
    assert len(model.run(TEXT, min_new_tokens=30).token_ids) == 30
    assert len(model.run(TEXT, num_beams=1).hypotheses) == 1
    assert len(model.run(TEXT, num_return_sequences=5).hypotheses) == 5
    assert model.run(TEXT, do_sample=True).score is None  # a beam would have one
    assert len(model.run(TEXT, target_prefix=[9] * 30).token_ids) > 31


def test_an_empty_list_lifts_the_checkpoints_bans(tiny, local, with_defaults):
    free = local(tiny("t5")).run(TEXT, max_new_tokens=3).token_ids
    model = Local(with_defaults("t5", bad_words_ids=[free[:1]]))
    assert free[0] not in model.run(TEXT, max_new_tokens=3).token_ids
    assert model.run(TEXT, max_new_tokens=3, bad_words_ids=[]).token_ids == free


def test_without_a_length_the_default_is_512_tokens(tiny, local, with_defaults):
    model = Local(with_defaults("t5", min_length=2000), "int8")
    assert len(model.run(TEXT).token_ids) == 512


@pytest.mark.parametrize("beams", [1, 3])
def test_finish_reason_tells_the_truth(beams, tiny, local):
    t5, bart = local(tiny("t5")), local(tiny("bart"))
    cut = t5.run(TEXT, num_beams=beams, min_new_tokens=4, max_new_tokens=4)
    assert (cut.finish_reason, cut.token_ids[-1] == 1) == ("length", False)
    forced = bart.run(TEXT, num_beams=beams, min_new_tokens=4, max_new_tokens=4)
    assert (forced.finish_reason, forced.token_ids[-1]) == ("length", 2)
    natural = bart.run(TEXT, num_beams=beams, length_penalty=0)
    assert (natural.finish_reason, natural.token_ids[-1]) == ("eos", 2)


def test_the_forced_first_token_is_neither_missing_nor_doubled(tiny, local):
    for prefix in (None, "The", [0, 9]):
        ids = local(tiny("bart")).run(TEXT, target_prefix=prefix, max_new_tokens=3).token_ids
        assert ids[0] == 0
        assert ids[1] != 0


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"do_sample": True}], ids=str)
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_banning_every_token_is_an_error(options, precision, tiny, local):
    model = local(tiny("t5"), precision)
    everything = [[token] for token in range(model.served.limits.vocab_size)]
    with pytest.raises(InputError, match="leave no token"):
        model.run(TEXT, bad_words_ids=everything, min_new_tokens=3, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_new_tokens": 0}, "max_new_tokens is 0, but must be 1 or more"),
        ({"max_new_tokens": 1025}, "max_new_tokens is 1025, but the limit is 1024"),
        (
            {"min_new_tokens": 9, "max_new_tokens": 8},
            "min_new_tokens is 9, but max_new_tokens is 8",
        ),
        ({"num_beams": 17}, "num_beams is 17, but the limit is 16"),
        ({"num_beams": 2, "num_return_sequences": 3}, "num_return_sequences is 3, but num_beams"),
        ({"num_return_sequences": 2}, "num_return_sequences is 2, but num_beams is 1"),
        ({"do_sample": True, "num_beams": 2}, "do_sample is true and num_beams is 2"),
        ({"do_sample": True, "temperature": 0}, "temperature is 0"),
        ({"do_sample": True, "temperature": math.nan}, "temperature is nan"),
        ({"do_sample": True, "top_p": 1.5}, "top_p is 1.5"),
        ({"do_sample": True, "top_k": -1}, "top_k is -1"),
        ({"temperature": 0.5}, "temperature is 0.5, which has no effect unless do_sample"),
        ({"length_penalty": math.inf}, "length_penalty is inf"),
        ({"repetition_penalty": -1}, "repetition_penalty is -1"),
        ({"forced_bos_token_id": 99999}, "forced_bos_token_id is 99999"),
        ({"bad_words_ids": [[4], []]}, r"bad_words_ids\[1\] is empty"),
        ({"bad_words_ids": [[4, -2]]}, r"bad_words_ids\[0\] has the id -2 at position 1"),
        ({"target_prefix": [4] * 1024}, "target_prefix makes 1024 tokens"),
        ({"target_language": "de"}, "target_language"),
    ],
)
def test_a_bad_option_is_named(options, message, tiny, local):
    with pytest.raises(InputError, match=message):
        local(tiny("t5")).submit(TEXT, **options)


def test_a_seed_repeats_its_samples_and_top_k_bounds_them(tiny, local):
    model = local(tiny("t5"))

    def sample(**options):
        result = model.run(
            TEXT, do_sample=True, num_return_sequences=16, max_new_tokens=3, **options
        )
        return [hypothesis.token_ids for hypothesis in result.hypotheses]

    assert sample(seed=0) == sample(seed=0) != sample(seed=1)
    assert sample(temperature=9) != sample(temperature=9)
    assert sample(top_k=1) == [model.run(TEXT, max_new_tokens=3).token_ids] * 16
    assert len({ids[0] for ids in sample(top_k=2, temperature=99, seed=0)}) == 2
