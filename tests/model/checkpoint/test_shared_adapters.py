"""Adapters that run on their base's weights, each row with its own."""

import math
import random
from itertools import combinations

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from heedful_model.errors import LoadError
from tests.adapters import EVERY, with_peft, write_adapter
from tests.local import T5, Local
from tests.oracle import Oracle, assert_same
from tests.tiny import ENGLISH, FOREIGN, edit_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*alpha_pattern")
WEIGHTS = "adapter_model.safetensors"
KINDS = {
    "usual": {"target_modules": ["q", "v", "q_proj", "v_proj"]},
    "every": EVERY | {"r": 11, "use_rslora": True, "lora_alpha": 2},
    "mixed": EVERY | {"rank_pattern": {r"decoder\..*": 1}, "alpha_pattern": {r".*\.1\..*": 2}},
}


@pytest.fixture(scope="module", params=["t5", "flan-t5", "bart", "t5gemma", "t5gemma2"])
def family(request, tiny, tmp_path_factory):
    """A base, and its adapters by name."""
    base, folder = tiny(request.param), tmp_path_factory.mktemp("adapters")
    return base, {name: write_adapter(base, folder / name, **x) for name, x in KINDS.items()}


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_in_one_batch_each_gives_pefts_answers(backend, family, oracle, monkeypatch):
    if backend == "torch":
        monkeypatch.setattr("heedful_model._native.supported_isas", list)
    base, adapters = family
    ours, search = Local(base, adapters=adapters), {"max_new_tokens": 6, "num_beams": 2}
    assert ours.model.backend.name == backend
    requests = {
        name: (
            ours.submit(ENGLISH[0], FOREIGN[0], model=name),
            ours.submit(ENGLISH[1], model=name, attention="all", logprobs=True, **search),
        )
        for name in ("local", *adapters)
    }
    scores = []
    for name, (scoring, generating) in requests.items():
        theirs = with_peft(base, adapters[name]) if name in adapters else oracle(base)
        scored = scoring.result()
        expected = theirs.force(scored.source_token_ids, scored.token_ids).logprobs
        assert scored.logprobs == pytest.approx(expected, abs=2e-4)
        theirs.check(generating.result(), **search)
        scores.append(np.array(scored.logprobs))
    assert all(abs(a - b).max() > 0.01 for a, b in combinations(scores, 2))


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_result_is_the_same_to_the_bit_alone_and_among_other_adapters(precision, family, local):
    (base, adapters), rng = family, random.Random(0)
    ours, orders = Local(base, precision, threads=2, adapters=adapters), []
    for _ in range(24):
        search = rng.choice([{}, {"num_beams": 3}, {"do_sample": True, "seed": 1}])
        options = {"max_new_tokens": 8, "logprobs": True, "attention": "all", **search}
        source, name = rng.choice(ENGLISH), rng.choice(["local", *adapters])
        orders.append((ours.submit(source, model=name, **options), source, name, options))
        ours.step(rng.choice([0, 0, 1]))
    for result, source, name, options in [(x.result(), *rest) for x, *rest in orders]:
        assert_same(result, ours.run(source, model=name, **options))
        if name == "local":
            assert_same(result, local(base, precision).run(source, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"modules_to_save": ["final_layer_norm"]},
        {"target_modules": ["q", "lm_head"]},
        {"target_modules": ["q", "relative_attention_bias"]},
    ],
    ids=str,
)
def test_one_that_changes_more_than_the_layers_products_is_a_model_of_its_own(
    options, tiny, tmp_path
):
    write_adapter(tiny("t5"), tmp_path, **options)
    whole, adapter = Local(tiny("t5"), adapters={"own": tmp_path}).catalog.values()
    assert adapter.info.runner != whole.info.runner
    assert (adapter.info.adapter, adapter.info.base) == (0, "local")


def not_finite(tensors):
    next(iter(tensors.values()))[0, 0] = math.nan


def flattened(tensors):
    name = next(iter(tensors))
    tensors[name] = tensors[name].flatten()


@pytest.mark.parametrize(
    ("base", "edit", "message"),
    [
        ("flan-t5", None, r"coder.*\.[qv] is \[48, 4\] times \[4, 48\], but .* is \[64, 48\]"),
        ("bart", None, "its base model has no such module"),
        ("t5", not_finite, "are not finite"),
        ("t5", flattened, r"is \[48, 4\] times \[192\]"),
    ],
)
def test_one_that_does_not_fit_its_base_is_refused_by_name(base, edit, message, tiny, tmp_path):
    write_adapter(tiny("t5"), tmp_path)
    edit_json(tmp_path / "adapter_config.json", base_model_name_or_path=str(tiny(base)))
    if edit:
        edit(tensors := {name: x.clone() for name, x in load_file(tmp_path / WEIGHTS).items()})
        save_file(tensors, tmp_path / WEIGHTS)
    with pytest.raises(LoadError, match=f"cannot load {tmp_path}: .*{message}"):
        Local(tiny(base), adapters={"wrong": tmp_path})


def test_in_int8_factors_need_not_fit_float16(tiny, tmp_path):
    adapters = {name: write_adapter(tiny("t5"), tmp_path / name) for name in ("plain", "lopsided")}
    tensors = load_file(adapters["plain"] / WEIGHTS)
    tensors = {name: x * 2.0 ** (22 if "lora_A" in name else -22) for name, x in tensors.items()}
    save_file(tensors, adapters["lopsided"] / WEIGHTS)
    ours = Local(tiny("t5"), "int8", adapters=adapters)
    plain, lopsided = (ours.run(ENGLISH[0], FOREIGN[0], model=name) for name in adapters)
    assert plain.logprobs == lopsided.logprobs


CITIES = ["Paris", "Rome", "Berlin", "London", "Madrid", "Boston", "Sydney", "Tokyo", "Dublin"]
GOODS = ["chairs", "books", "lamps", "apples", "shoes", "tables", "cups", "phones", "hats"]
TASKS = {"where": "to {city}", "what": "{item}: {count}"}


def orders(rng, task, number):
    facts = [
        {"city": rng.choice(CITIES), "item": rng.choice(GOODS), "count": rng.randrange(2, 90)}
        for _ in range(number)
    ]
    texts = ["Send {count} {item} to {city}.".format(**x) for x in facts]
    return texts, [TASKS[task].format(**x) for x in facts]


def train(task, folder):
    torch.manual_seed(0)
    oracle, rng = Oracle(T5), random.Random(0)
    config = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=8, lora_alpha=32)
    model = peft.get_peft_model(oracle.model, config)
    optimizer = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], 3e-3)
    for _ in range(25):
        texts, targets = orders(rng, task, 4)
        batch = oracle.tokenizer(texts, text_target=targets, padding=True, return_tensors="pt")
        batch.labels[batch.labels == oracle.tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return oracle


def test_two_trained_adapters_of_t5_small_give_pefts_outputs_in_int8(tmp_path):
    oracles = {task: train(task, tmp_path / task) for task in TASKS}
    ours = Local(T5, "int8", adapters={task: tmp_path / task for task in TASKS})
    examples = [
        (task, *x) for task in TASKS for x in zip(*orders(random.Random(1), task, 8), strict=True)
    ]
    requests = [ours.submit(text, model=task, max_new_tokens=10) for task, text, _ in examples]
    for request, (task, _, target) in zip(requests, examples, strict=True):
        result = request.result()
        [expected], _ = oracles[task].generate(result.source_token_ids, max_new_tokens=10)
        assert (result.token_ids, result.text) == (expected, target)
