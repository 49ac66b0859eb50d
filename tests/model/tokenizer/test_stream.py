"""A stream's text, decoded a window at a time."""

import random

import pytest

from heedful_model.tokenizer import load_tokenizer
from heedful_model.tokenizer.stream import TextStream
from tests.tiny import ENGLISH, FOREIGN

ODD = [
    "it is n't , is it ? ' ' 's 're .",
    "   ",
    "😀출구😀",
    ". . . . . . . . . . . . . .",
    "</s></s></s>",
]


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "nllb"])
@pytest.mark.parametrize("cleans_up", [False, True])
def test_the_pieces_are_what_decoding_everything_gives_at_a_bounded_cost(family, cleans_up, tiny):
    tokenizer = load_tokenizer(tiny(family), {"nllb": "m2m_100"}.get(family, family))
    tokenizer._cleans_up, rng, decoded = cleans_up, random.Random(0), []
    for _ in range(10):
        ids = tokenizer.encode_target(" ".join(rng.choices([*ENGLISH, *FOREIGN, *ODD], k=12)))
        ids += rng.choices(range(tokenizer.size), k=100)
        stream = TextStream(
            lambda window: decoded.append(len(window)) or tokenizer.stable_text(window)
        )
        text, given = "", 0
        while given < len(ids):
            news = ids[given : given + rng.randint(1, 3)]
            text, given = text + stream.add(news), given + len(news)
            assert text == tokenizer.stable_text(ids[:given])
    assert sum(decoded) / len(decoded) < 24
