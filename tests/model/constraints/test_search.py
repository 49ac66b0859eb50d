"""Constrained searches through the whole engine, against Transformers and against the judges."""

import json
import random
import re
import threading
from itertools import product

import jsonschema
import pytest
import regex

from heedful_model.constraints import guide, vocabulary
from tests.local import DE, T5
from tests.model.constraints.samples import random_pattern, random_schema
from tests.oracle import assert_same
from tests.tiny import ENGLISH, FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore:Possible set:FutureWarning")
SEARCHES = [
    {},
    {"num_beams": 3, "num_return_sequences": 3},
    {"do_sample": True, "num_return_sequences": 2, "top_k": 0, "seed": 1},
    {"do_sample": True, "top_k": 5, "top_p": 0.9, "seed": 2, "attention": "all"},
    {"no_repeat_ngram_size": 2, "min_new_tokens": 5, "repetition_penalty": 1.3},
]


@pytest.mark.parametrize("family", [*FAMILIES, "byt5"])
def test_every_finished_output_satisfies_its_constraint(family, local, tiny):
    rng, model, requests = random.Random(family), local(tiny(family), "int8"), []
    for search in SEARCHES * 2:
        for constraint in ({"regex": random_pattern(rng)}, {"json_schema": random_schema(rng)}):
            request = model.submit(rng.choice(ENGLISH), max_new_tokens=120, **constraint, **search)
            requests.append((constraint, request))
    outputs = [(x, one) for x, request in requests for one in request.result().hypotheses]
    finished = [(x, output.text) for x, output in outputs if output.finish_reason == "eos"]
    assert len(finished) > 0.8 * len(outputs)
    for constraint, text in finished:
        if "regex" in constraint:
            assert re.fullmatch(constraint["regex"], text, re.ASCII)
        else:
            jsonschema.validate(json.loads(text), constraint["json_schema"])
    assert model.is_empty


@pytest.mark.parametrize("family", ["flan-t5", "bart", "marian", "byt5"])
@pytest.mark.parametrize("search", SEARCHES[:2], ids=["greedy", "beams"])
@pytest.mark.parametrize("pattern", [r"[a-m]{2,6}( [a-z]{1,4}){0,2}\.", "(the|a) (room|bus)s?"])
def test_a_search_equals_transformers_with_its_allowed_tokens(
    family, search, pattern, local, tiny, oracle
):
    theirs, compiled = oracle(tiny(family)), regex.compile(pattern)
    tokenizer, end = theirs.tokenizer, theirs.config.eos_token_id
    ordinary = sorted(set(range(len(tokenizer))) - set(tokenizer.all_special_ids))
    if family == "byt5":  # Half of a character decodes as nothing.
        ordinary = [token for token in ordinary if token < 128]
    marker = tokenizer.convert_tokens_to_ids("a")

    def text(ids):  # Marian strips the spaces at the end of a text.
        return tokenizer.decode([*ids, marker], skip_special_tokens=True)[:-1]

    def allowed(_, given):
        ids = given.tolist()[1:]
        if family == "bart" and not ids:
            return [tokenizer.bos_token_id]
        tokens = [x for x in ordinary if compiled.fullmatch(text([*ids, x]), partial=True)]
        if family == "marian" and not text(ids):  # And all of those at the start.
            is_spaced = {x: tokenizer.convert_ids_to_tokens(x).startswith("▁") for x in tokens}
            tokens = [x for x in tokens if not (ids and is_spaced[x])]
        return tokens + [end] * (bool(compiled.fullmatch(text(ids))) or not tokens)

    options = {"max_new_tokens": 24, **search}
    result = local(tiny(family)).run(ENGLISH[0], regex=pattern, logprobs=True, **options)
    theirs.check(result, prefix_allowed_tokens_fn=allowed, **options)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_result_is_the_same_to_the_bit_in_any_batch(precision, local):
    model = local(T5, precision)
    orders = [
        {"regex": r"[A-Z]\w+( \w+){1,5}\.", "num_beams": 4},
        {"regex": r"\d{2,4} Häuser", "do_sample": True, "seed": 3},
        {"extractive": True},
        {},
    ]
    source, common = f"{DE}We built 120 houses in Berlin.", {"logprobs": True, "max_new_tokens": 16}
    requests = [model.submit(source, **common, **order) for order in orders]
    for order, result in zip(orders, [request.result() for request in requests], strict=True):
        assert_same(result, model.run(source, **common, **order))


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_loose_masks_change_no_result_and_stream_no_forbidden_token(precision, local, monkeypatch):
    model, verdicts, confirm = local(T5, precision), [], guide.Guide.confirm
    patterns = ["[^w]+", r"[^\d]*", r"[^.]{5,}!", r"\D+ \{\d\}", "(?s).{60,}", "[^,ü]{1,30}"]
    sources = ["The house is wonderful.", "Özil, 23, paid for the books.", "Thank you."]
    more = [{}, {"max_new_tokens": 5}, {"no_repeat_ngram_size": 1, "min_new_tokens": 12}]

    def results():
        common, found = {"attention": "all", "top_logprobs": 2, "max_new_tokens": 30}, []
        orders = product(sources, patterns, more)
        for request in [model.submit(DE + x, regex=y, **common | z) for x, y, z in orders]:
            found.append(result := request.result())
            assert all(x == result.token_ids[: len(x)] for x in request.progress)
        return found

    def noting(self, hypothesis):
        verdicts.append(confirm(self, hypothesis))
        return verdicts[-1]

    monkeypatch.setattr(guide, "_HEAVY_SECONDS", 60)
    monkeypatch.setattr(guide.Guide, "confirm", noting)
    loosely = results()
    assert len(verdicts) / 2 > verdicts.count(None) > 10
    monkeypatch.setattr(guide, "_BROAD", 1)
    for loose, exact in zip(loosely, results(), strict=True):
        assert_same(loose, exact)
    assert model.is_empty


def test_int8_finds_the_best_of_a_few_unlikely_tokens(local):
    """They are far outside the shortlist of the screen."""
    options = {"regex": "(Katze|Hund|Pferd|Maus|Vogel)", "logprobs": True}
    for animal in ("cat", "horse", "green house"):
        rough, exact = (
            local(T5, x).run(f"{DE}The {animal}", **options) for x in ("int8", "float32")
        )
        assert rough.token_ids == exact.token_ids
        assert rough.logprobs == pytest.approx(exact.logprobs, abs=0.25)


def test_a_grammar_that_is_still_compiling_holds_up_nobody(local, monkeypatch):
    model, may_end, build = local(T5, "int8"), threading.Event(), vocabulary._on_a_deep_stack
    source = f"{DE}The room is free."
    expected = model.run(source, regex=".+")

    def slowly(work):
        assert may_end.wait(60)
        return build(work)

    heavy = model.submit(source, regex=r"Das Zimmer ist (frei|leer)\.")  # The front end is quick.
    monkeypatch.setattr(vocabulary, "_on_a_deep_stack", slowly)
    try:
        texts = [model.run(source, **options).text for options in ({}, {"regex": ".+"})]
        assert (texts, heavy.handle.ending) == ([expected.text] * 2, None)
    finally:
        may_end.set()
    assert heavy.result().text == "Das Zimmer ist frei."


def test_a_cancelled_request_leaves_nothing_behind(local):
    model = local(T5, "int8")
    requests = [model.submit(f"{DE}Yes.", regex=f"(a{n} )+b", min_new_tokens=99) for n in range(4)]
    for request in requests:
        model.step(2)
        request.cancel()
    assert model.is_empty
    assert not model.runner.masks.guides
