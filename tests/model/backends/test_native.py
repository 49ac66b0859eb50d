"""Whole models on the native back end."""

import math

import numpy as np
import pytest

from tests.oracle import KINDS
from tests.tiny import ENGLISH


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("family", ["t5", "bart"])
def test_a_result_is_the_same_to_the_bit_alone_and_in_a_crowd(family, precision, tiny, local):
    model = local(tiny(family), precision, 2)
    assert (model.model.backend.name, model.model.backend.precision) == ("native", precision)
    common = {"attention": "all", "logprobs": True, "max_new_tokens": 10}
    searches = [{}, {"num_beams": 3}, {"do_sample": True, "seed": 1}, {"no_repeat_ngram_size": 1}]
    orders = [(text, common | search) for text in ENGLISH[:4] for search in searches]
    crowd = [model.submit(text, **options) for text, options in orders]
    for together, (text, options) in zip([x.result() for x in crowd], orders, strict=True):
        alone = model.run(text, **options)
        assert (together.token_ids, together.logprobs) == (alone.token_ids, alone.logprobs)
        for kind in KINDS:
            assert np.array_equal(getattr(together.attention, kind), getattr(alone.attention, kind))


def test_long_sources_that_pause_give_what_they_give_unbroken(local, monkeypatch):
    model = local("google-t5/t5-small", "int8", 2)
    options = {"logprobs": True, "max_new_tokens": 5}
    sources = [[5 + index % kinds for index in range(20 * kinds)] for kinds in (70, 30)]
    paused = [model.submit(source, **options) for source in sources]
    found = [x.result().logprobs for x in paused]
    monkeypatch.setattr(model.model.backend, "part_rows", math.inf)
    assert found == [model.run(source, **options).logprobs for source in sources]
