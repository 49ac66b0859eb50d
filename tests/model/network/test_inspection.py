"""Alternatives, encoder states and masked heads are Transformers', on the native and torch ops."""

import copy
import random

import numpy as np
import pytest
import torch

from tests.local import DE, T5, Local
from tests.oracle import assert_same
from tests.tiny import ENGLISH, FAMILIES

SUBLAYERS = {  # each name that a family may have for it
    "encoder": (
        "encoder.block.{}.layer.0.SelfAttention.o",
        "model.encoder.layers.{}.self_attn.out_proj",
        "model.encoder.layers.{}.self_attn.o_proj",
        "model.encoder.text_model.layers.{}.self_attn.o_proj",
    ),
    "decoder": (
        "decoder.block.{}.layer.0.SelfAttention.o",
        "model.decoder.layers.{}.self_attn.out_proj",
        "model.decoder.layers.{}.self_attn.o_proj",
    ),
    "cross": (
        "decoder.block.{}.layer.1.EncDecAttention.o",
        "model.decoder.layers.{}.encoder_attn.out_proj",
        "model.decoder.layers.{}.cross_attn.o_proj",
        "model.decoder.layers.{}.self_attn.o_proj",  # which is merged
    ),
}


@pytest.fixture(params=[*FAMILIES, "t5-small", "t5 on torch", "bart on torch", "t5gemma2 on torch"])
def models(request, local, oracle, tiny, monkeypatch):
    family, _, on_torch = request.param.partition(" on ")
    folder = T5 if family == "t5-small" else tiny(family)
    if not on_torch:
        return local(folder), oracle(folder)
    monkeypatch.setattr("heedful_model._native.supported_isas", list)
    ours = Local(folder)
    assert ours.model.backend.name == "torch"
    return ours, oracle(folder)


def without_heads(theirs, masks):
    """A head adds nothing if the output projection has zeros for it."""
    theirs = copy.copy(theirs)
    theirs.model = model = copy.deepcopy(theirs.model)
    modules = dict(model.named_modules())
    for kind, heads in masks.items():
        for layer, head in heads:
            name = next(filter(modules.get, (x.format(layer) for x in SUBLAYERS[kind])))
            attention = modules[name.rpartition(".")[0]]
            d_k = getattr(attention, "head_dim", None) or attention.key_value_proj_dim
            modules[name].weight.data.unflatten(1, (-1, d_k))[:, head] = 0
    return theirs


@torch.no_grad()
def test_alternatives_are_the_models_own_whatever_the_search(models):
    ours, theirs = models
    common = {"top_logprobs": 20, "max_new_tokens": 6}
    requests = [
        ours.submit(ENGLISH[0], **common, repetition_penalty=2, min_new_tokens=6),
        ours.submit(ENGLISH[1], **common, num_beams=3, num_return_sequences=2),
        ours.submit(
            ENGLISH[2], **common, do_sample=True, temperature=3, seed=0, target_prefix=[7, 8]
        ),
        ours.submit(ENGLISH[3], **common, regex="[a-e]{9}"),
        ours.submit(ENGLISH[0], [9, 8, 7], top_logprobs=3),
    ]
    for request in requests:
        result = request.result()
        for output in result.hypotheses:
            inputs = [theirs.start, *output.token_ids[:-1]]
            logits = theirs.model(
                torch.tensor([result.source_token_ids]), decoder_input_ids=torch.tensor([inputs])
            ).logits[0]
            expected = logits.log_softmax(-1)
            ids = torch.tensor([[x.token_id for x in step] for step in output.top_logprobs])
            found = [[x.logprob for x in step] for step in output.top_logprobs]
            best = expected.topk(request.request.top_logprobs).values
            np.testing.assert_allclose(found, best, atol=1e-4, rtol=0)
            np.testing.assert_allclose(found, expected.gather(1, ids), atol=1e-4, rtol=0)


@torch.no_grad()
def test_states_are_the_encoders_last_hidden_state(models):
    ours, theirs = models
    sources = [
        ours.tokenizer.encode_source(text).ids for text in (ENGLISH[0], " ".join(ENGLISH[:3]))
    ]
    beside = ours.submit(ENGLISH[1], max_new_tokens=4, logprobs=True)
    handles = [(ids, x, ours.encode(ids, x)) for ids in sources for x in (None, "mean")]
    for ids, pooling, handle in handles:
        expected = theirs.model.get_encoder()(torch.tensor([ids])).last_hidden_state[0]
        expected = expected.mean(0) if pooling else expected
        np.testing.assert_allclose(handle.outcome().states, expected, atol=1e-4, rtol=0)
    theirs.check(beside.result(), max_new_tokens=4)
    assert ours.is_empty


def test_each_request_of_a_batch_has_its_own_masked_heads(models):
    (ours, theirs), rng = models, random.Random(0)
    some = [[(rng.randrange(2), rng.randrange(4)) for _ in range(3)] for _ in range(3)]
    every = dict(zip(SUBLAYERS, some, strict=True))
    orders = [({}, {}), *(({x: y}, {}) for x, y in every.items()), (every, {"num_beams": 3})]
    common = {"logprobs": True, "attention": "all", "max_new_tokens": 6}
    requests = [ours.submit(ENGLISH[0], mask_heads=x, **common, **y) for x, y in orders]
    scored = ours.submit(ENGLISH[0], [9, 8, 7], mask_heads=every)
    for request, (masks, search) in zip(requests, orders, strict=True):
        masked, result = without_heads(theirs, masks), request.result()
        masked.check(result, max_new_tokens=6, **search)
        expected = masked.force(result.source_token_ids, result.token_ids).logprobs
        assert result.logprobs == pytest.approx(expected, abs=1e-4)
    masked.check_forced(scored.result())
    assert len({request.result().logprobs[0] for request in requests[:4]}) == 4


def test_a_source_that_is_encoded_in_slices_has_the_same_states_and_masks(
    local, oracle, monkeypatch
):
    ours, masks = local(T5), {"encoder": [(0, 1), (5, 7)]}
    ids = ours.tokenizer.encode_source(" ".join(ENGLISH * 20), limit=600, truncate=True).ids
    assert len(ids) > ours.model.backend.part_rows
    monkeypatch.setattr(ours.runner.costs, "fixed", 0.5)
    with torch.no_grad():
        expected = oracle(T5).model.get_encoder()(torch.tensor([ids])).last_hidden_state[0]
    np.testing.assert_allclose(ours.encode(ids, None).outcome().states, expected, atol=1e-4, rtol=0)
    without_heads(oracle(T5), masks).check_forced(ours.run(ids, [9, 8, 1], mask_heads=masks))


def test_in_int8_alternatives_change_nothing_and_agree_with_the_tokens(local):
    ours, source = local(T5, "int8"), "summarize: " + " ".join(ENGLISH)  # It is drafted.
    for options in ({"source": source}, {"source": f"{DE}It is late.", "num_beams": 4}):
        result = ours.run(top_logprobs=20, **options)
        assert_same(result, ours.run(logprobs=True, **options))
        for token, logprob, step in zip(
            result.token_ids, result.logprobs, result.top_logprobs, strict=True
        ):
            assert {x.token_id: x.logprob for x in step}[token] == logprob
            assert [x.logprob for x in step] == sorted((x.logprob for x in step), reverse=True)
