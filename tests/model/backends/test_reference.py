"""The torch back end, to which the others are held, against Transformers."""

import math

import numpy as np
import pytest
import torch
import transformers

from heedful_model.backends.batch import Query
from heedful_model.backends.reference import choose
from tests.local import Local
from tests.tiny import ENGLISH, FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_without_the_kernels_torch_serves_and_equals_transformers(
    family, tiny, oracle, monkeypatch
):
    monkeypatch.setattr("heedful_model._native.supported_isas", list)
    model = Local(tiny(family), "float32")
    assert model.model.backend.name == "torch"
    assert "neither AVX2" in model.model.backend.fallback
    for options in ({}, {"num_beams": 3, "repetition_penalty": 1.3}):
        options |= {"max_new_tokens": 8}
        for result in model.run_together(ENGLISH[:2], attention="all", logprobs=True, **options):
            oracle(tiny(family)).check(result, **options)


@pytest.mark.parametrize(
    ("temperature", "k", "top_p"),
    [(1, 7, 1), (0.5, 7, 1), (2, 7, 0.7), (1, 7, 0), (2, 3, 1), (2, 4, 0.8)],
)
def test_draws_follow_transformers_distribution(temperature, k, top_p):
    """Evenly spaced random numbers give each token its share to within one of them."""
    logits, count = torch.tensor([0.3, -math.inf, 2.0, -1.0, 1.2, 0.9, -0.2]), 200
    warped = transformers.TopKLogitsWarper(k)(None, logits[None] / temperature)
    expected = transformers.TopPLogitsWarper(top_p)(None, warped).softmax(-1)[0].numpy()
    query = Query(0, k, temperature=temperature, top_p=top_p)
    drawn = [choose(logits, query._replace(uniform=i / count))[0].item() for i in range(count)]
    shares = np.bincount(drawn, minlength=7) / count
    np.testing.assert_allclose(shares, expected, atol=1 / count)
    assert not shares[expected == 0].any()
