"""Merged LoRA adapters give PEFT's log-probabilities, and other kinds are refused by name."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from heedful_model.errors import LoadError
from tests.adapters import EVERY, with_peft, write_adapter
from tests.hub import COMMIT
from tests.local import Local
from tests.oracle import Oracle, assert_same
from tests.tiny import ENGLISH, FOREIGN, GEMMAS, edit_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*alpha_pattern")
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"


def score(source):
    return Local(source).run(ENGLISH[0], FOREIGN[0], logprobs=True)


def assert_equals_peft(result, base, adapter):
    oracle, pair = Oracle(base), (result.source_token_ids, result.token_ids)
    assert result.logprobs != pytest.approx(oracle.force(*pair).logprobs, abs=1e-2)
    assert result.logprobs == pytest.approx(
        with_peft(base, adapter).force(*pair).logprobs, abs=2e-4
    )


@pytest.fixture
def adapter(tiny, tmp_path):
    return write_adapter(tiny("t5"), tmp_path / "adapter")


PATTERNS = {
    "rank_pattern": {"q_proj": 2, r"decoder\.layers\.1\..*": 7},
    "alpha_pattern": {"^model.encoder.layers.0.fc1": 20, "v_proj": 1.5, "proj": 99, "fc.": 3},
}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, EVERY) for family in ("t5", "flan-t5", "bart", "marian", "pegasus", "nllb")),
        *((family, EVERY) for family in GEMMAS),
        *((family, {"modules_to_save": ["embed_tokens"]}) for family in GEMMAS),
        *((family, {"modules_to_save": ["lm_head"]}) for family in GEMMAS),
        *((family, {"target_modules": ["embed_tokens", "lm_head.out_proj"]}) for family in GEMMAS),
        ("t5", {"use_rslora": True}),
        ("t5", {"saving": {"safe_serialization": False}}),
        ("t5", {"saving": {"save_embedding_layers": True}}),
        ("bart", EVERY | PATTERNS),
        ("bart", EVERY | PATTERNS | {"use_rslora": True}),
        ("bart", {"bias": "all"}),
        ("bart", {"bias": "lora_only"}),
        ("t5", {"modules_to_save": ["lm_head", "final_layer_norm"]}),
        ("flan-t5", {"modules_to_save": ["lm_head", "embed_tokens"]}),
        ("t5", {"modules_to_save": ["shared"]}),
        ("bart", {"modules_to_save": ["shared", "fc1"]}),
        ("t5", {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}),
        ("bart", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
        ("t5", {"target_modules": ["lm_head", "shared", "relative_attention_bias"]}),
        ("nllb", {"target_modules": ["embed_tokens"]}),
        ("marian", {"target_modules": ["embed_tokens", "lm_head"]}),
    ],
    ids=str,
)
def test_an_adapter_gives_pefts_log_probabilities(tiny, tmp_path, family, options):
    usual = {"target_modules": ["q", "v", "q_proj", "v_proj"]}
    write_adapter(tiny(family), tmp_path, **usual | options)
    assert_equals_peft(score(tmp_path), tiny(family), tmp_path)


def test_an_adapter_beside_full_weights_is_merged_into_those(copy, adapter):
    expected = score(adapter)
    shutil.copytree(adapter, folder := copy("t5"), dirs_exist_ok=True)
    edit_json(folder / CONFIG, base_model_name_or_path="/not/here")
    assert_same(result := score(folder), expected)
    Oracle(folder).check_forced(result)


@pytest.mark.parametrize("beside_weights", [False, True])
def test_an_adapter_and_its_base_come_from_the_hub(hub, tiny, adapter, beside_weights):
    expected = score(adapter)
    edit_json(adapter / CONFIG, base_model_name_or_path="ours/tiny", revision="v2")
    if beside_weights:  # on the hub, Transformers passes over them
        shutil.copy(tiny("bart") / "model.safetensors", adapter)
    hub.repos["ours/adapter"] = adapter
    assert_same(result := score("ours/adapter"), expected)
    assert result.revision == f"{COMMIT}+{COMMIT}"
    assert "/ours/tiny/resolve/v2/config.json" in hub.asked


def test_an_adapters_own_tokenizer_wins(tiny, adapter):
    AutoTokenizer.from_pretrained(tiny("t5"), truncation_side="left").save_pretrained(adapter)
    source = Local(adapter).tokenizer.encode_source("Good night.", limit=2, truncate=True)
    assert source.spans == [(10, 11), None]


def test_the_revision_follows_both_the_adapter_and_its_base(copy, adapter):
    edit_json(adapter / CONFIG, base_model_name_or_path=str(base := copy("t5")))
    first = score(adapter).revision
    edit_json(adapter / CONFIG, lora_alpha=1)
    second = score(adapter).revision
    edit_json(base / "config.json", layer_norm_epsilon=0.1)
    assert len({first, second, score(adapter).revision}) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"peft_type": "IA3"},
        {"peft_type": "PREFIX_TUNING"},
        {"use_dora": True},
        {"init_lora_weights": "pissa_niter_4"},
        {"trainable_token_indices": [5]},
        {"alora_invocation_tokens": [5]},
        {"arrow_config": {"top_k": 2}},
        {"lora_alpha": "8"},
        {"alpha_pattern": {"(": 2}},
        {"alpha_pattern": ["q"]},
        {"base_model_name_or_path": ""},
    ],
    ids=str,
)
def test_what_cannot_be_merged_is_refused_by_name(adapter, change):
    edit_json(adapter / CONFIG, **change)
    ((key, value),) = change.items()
    with pytest.raises(LoadError) as caught:
        Local(adapter)
    assert f"{CONFIG} sets {key} to {json.dumps(value)}" in str(caught.value)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("flan-t5", r"coder.*\.[qv] is \[48, 4\] times \[4, 48\], but .* is \[64, 48\]"),
        ("bart", "its base model has no such module"),
    ],
)
def test_an_adapter_for_another_model_is_refused(tiny, adapter, base, message):
    edit_json(adapter / CONFIG, base_model_name_or_path=str(tiny(base)))
    with pytest.raises(LoadError, match=message):
        Local(adapter)


def test_a_base_that_is_missing_or_is_an_adapter_is_named(adapter):
    for base, why in [("/not/here", "no such folder"), (adapter, "an adapter of its own")]:
        edit_json(adapter / CONFIG, base_model_name_or_path=str(base))
        with pytest.raises(LoadError, match=f"an adapter for {base}, and .*{why}"):
            Local(adapter)


@pytest.mark.parametrize("lost", ["lora_A", "lora_B"])
def test_half_of_a_pair_is_refused(adapter, lost):
    tensors = {name: x.clone() for name, x in load_file(adapter / WEIGHTS).items()}
    del tensors[next(name for name in tensors if lost in name)]
    save_file(tensors, adapter / WEIGHTS)
    with pytest.raises(LoadError, match="lora_B"):
        Local(adapter)
