"""Both T5Gemmas on each instruction set, against Transformers."""

import numpy as np
import pytest

from tests.local import Local
from tests.oracle import assert_same
from tests.tiny import GEMMAS, IMAGE_END, WINDOW

LENGTH = 3 * WINDOW
EVERYTHING = {"attention": "all", "logprobs": True}
SOURCES = [[2, IMAGE_END, *range(270, 305)], [2, 300]]  # longer than a tile; and within the window


@pytest.mark.parametrize("family", GEMMAS)
def test_ids_logprobs_and_maps_equal_transformers_past_the_window(family, isa, tiny, oracle):
    ours, length = (
        Local(tiny(family), isa=isa),
        {"min_new_tokens": LENGTH, "max_new_tokens": LENGTH},
    )
    orders = length, length | {"num_beams": 3, "num_return_sequences": 3}
    requests = [(ours.submit(x, **EVERYTHING, **y), y) for x in SOURCES for y in orders]
    for request, options in requests:
        result = request.result()
        assert len(result.token_ids) == LENGTH
        oracle(tiny(family)).check(result, **options)
    scored = ours.run(SOURCES[0], [280, IMAGE_END, *range(300, 320)], attention="all")
    oracle(tiny(family)).check_forced(scored)
    assert not np.triu(scored.attention.encoder[0], WINDOW + 1).any()
    assert not np.tril(scored.attention.decoder[0], -WINDOW).any()


@pytest.mark.parametrize("family", GEMMAS)
def test_in_int8_a_result_is_the_same_to_the_bit_in_a_batch(family, isa, tiny):
    ours, options = Local(tiny(family), "int8", 3, isa), {"max_new_tokens": LENGTH, "num_beams": 2}
    together = ours.run_together(SOURCES, **EVERYTHING, **options)
    for source, result in zip(SOURCES, together, strict=True):
        assert_same(result, ours.run(source, **EVERYTHING, **options))
