"""T5Gemma's configs and files as they are published, and what is refused in them."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from heedful_model.errors import LoadError
from tests.local import Local
from tests.oracle import Oracle, assert_same
from tests.tiny import ENGLISH, FOREIGN, GEMMAS, WINDOW, edit_json, write_checkpoint

LONG = {"min_new_tokens": 3 * WINDOW, "max_new_tokens": 3 * WINDOW}


def edit_stacks(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    for stack in (config["encoder"].get("text_config", config["encoder"]), config["decoder"]):
        edit(stack)
    (folder / "config.json").write_text(json.dumps(config))


def score(folder):
    return Local(folder).run(" ".join(ENGLISH[:7]), FOREIGN[1], attention="all")


@pytest.mark.parametrize("family", GEMMAS)
def test_on_torch_they_equal_transformers_past_the_window(family, tiny, oracle, monkeypatch):
    monkeypatch.setattr("heedful_model._native.supported_isas", list)
    monkeypatch.setattr("heedful_model.backends.torch_ops._QUERY_TILE", 7)
    ours = Local(tiny(family))
    assert ours.model.backend.name == "torch"
    for options in (LONG, LONG | {"num_beams": 3, "num_return_sequences": 3}):
        for result in ours.run_together(ENGLISH[:2], attention="all", logprobs=True, **options):
            oracle(tiny(family)).check(result, **options)
    oracle(tiny(family)).check_forced(ours.run(ENGLISH[0], FOREIGN[1], attention="all"))


def test_a_merged_heads_two_maps_sum_to_one_only_together(tiny):
    maps = score(tiny("t5gemma2")).attention
    np.testing.assert_allclose(maps.decoder.sum(-1) + maps.cross.sum(-1), 1, atol=1e-5)
    assert maps.cross.sum(-1).min() < 0.9


def before_transformers_5(stack):
    del stack["rope_parameters"]
    stack |= {"rope_theta": 500, "rope_local_base_freq": 50}
    stack["rope_scaling"] = {"rope_type": "linear", "factor": 3.0}


def without(*keys):
    return lambda stack: [stack.pop(key) for key in keys]


def setting(**values):
    return lambda stack: stack.update(values)


@pytest.mark.parametrize("family", GEMMAS)
@pytest.mark.parametrize(
    "edit",
    [
        before_transformers_5,
        without("rope_parameters", "layer_types", "query_pre_attn_scalar"),
        without("attn_logit_softcapping", "final_logit_softcapping", "sliding_window"),
        setting(attn_logit_softcapping=None, final_logit_softcapping=None),
        setting(sliding_window=5, rms_norm_eps=0.1, hidden_activation="silu"),
        setting(sliding_window=1),
    ],
)
def test_config_switches_and_defaults_are_transformers(family, edit, tiny, tmp_path):
    edit_stacks(folder := shutil.copytree(tiny(family), tmp_path / family), edit)
    Oracle(folder).check_forced(result := score(folder))
    assert result.logprobs != score(tiny(family)).logprobs


@pytest.mark.parametrize("family", GEMMAS)
def test_untied_tables_are_each_read(family, tmp_path):
    write_checkpoint(family, tmp_path, tie_word_embeddings=False)
    Oracle(tmp_path).check_forced(score(tmp_path))


@pytest.mark.parametrize("wrapper", ["", "text_model."])
def test_the_text_encoder_may_be_stored_under_either_name(wrapper, tiny, tmp_path):
    folder = shutil.copytree(tiny("t5gemma2"), tmp_path / "copy")
    tensors = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        is_text = "vision_tower" not in name and "projector" not in name
        name = name.replace("text_model.", "").replace(
            "encoder.", f"encoder.{wrapper * is_text}", 1
        )
        tensors[name] = tensor.clone()
    save_file(tensors, folder / "model.safetensors")
    assert_same(score(folder), score(tiny("t5gemma2")))


def test_without_generation_config_the_decoders_section_names_the_tokens(tiny, tmp_path):
    folder = shutil.copytree(tiny("t5gemma"), tmp_path / "copy")
    (folder / "generation_config.json").unlink()
    edit_json(folder / "config.json", bos_token_id=None, eos_token_id=[1, 107])
    defaults = Local(folder).model.defaults
    assert (defaults.start, defaults.end_tokens) == (2, {1, 107})


@pytest.mark.parametrize("family", GEMMAS)
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attention_bias", True),
        ("num_key_value_heads", 5),
        ("head_dim", 7),
        ("layer_types", ["chunked_attention"] * 2),
        ("layer_types", "sliding_attention"),
        ("sliding_window", 0),
        ("query_pre_attn_scalar", 0),
        ("final_logit_softcapping", "30"),
        ("rope_scaling", {"rope_type": "yarn", "factor": 2}),
        ("rope_scaling", "linear"),
        ("partial_rotary_factor", 0.5),
    ],
    ids=str,
)
def test_what_is_not_implemented_is_refused_by_name(family, key, value, tiny, tmp_path):
    edit_stacks(folder := shutil.copytree(tiny(family), tmp_path / family), setting(**{key: value}))
    with pytest.raises(LoadError, match=f"config.json's .*{key}"):
        Local(folder)


def test_the_decoders_table_does_not_stand_in_for_the_encoders(tmp_path):
    write_checkpoint("t5gemma", tmp_path, encoder={"hidden_size": 48})
    tensors = {name: x.clone() for name, x in load_file(tmp_path / "model.safetensors").items()}
    del tensors["model.encoder.embed_tokens.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(LoadError, match=r"encoder\.embed_tokens\.weight is missing"):
        Local(tmp_path)
