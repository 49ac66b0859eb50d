"""Rank."""

import random

import numpy as np
import pytest

from heedful import InvalidArgumentError
from tests.local import DE

SOURCE = DE + "The old bridge is closed."
CANDIDATES = ["Die alte Brücke ist geschlossen.", "", "Nein.", [5, 1], "Nein."]


def test_each_candidate_gets_what_score_gives_it(client, server):
    options = {"attention": "all", "align": True, "check": True}
    before = server.metric("heedful_source_tokens_total")
    ranked = client.rank(SOURCE, CANDIDATES, **options)
    assert server.metric("heedful_source_tokens_total") - before == len(ranked[0].source_tokens)
    for candidate, result in zip(CANDIDATES, ranked, strict=True):
        alone = client.score(SOURCE, candidate, **options)
        for name in ("text", "token_ids", "logprobs", "score", "alignment", "risk", "warnings"):
            assert getattr(result, name) == getattr(alone, name)
        for kind in ("encoder", "decoder", "cross"):
            np.testing.assert_array_equal(*(getattr(x.attention, kind) for x in (result, alone)))


def test_candidates_that_take_many_passes_keep_their_order(client):
    rng = random.Random(0)
    candidates = [rng.choices(range(3, 32000), k=rng.choice([1, 2, 40, 400])) for _ in range(30)]
    assert sum(map(len, candidates)) > 2048
    alone = client.score_many((SOURCE, candidate) for candidate in candidates)
    assert [x.logprobs for x in client.rank(SOURCE, candidates)] == [x.logprobs for x in alone]


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([], "candidates is empty"),
        (["a"] * 1025, "the limit is 1024"),
        (["a", [5, 99999]], r"candidates\[1\]: .* the id 99999"),
        ("yes", "candidates must be a list"),
    ],
)
def test_bad_candidates_are_named(candidates, message, client):
    with pytest.raises(InvalidArgumentError, match=message):
        client.rank(SOURCE, candidates)


def test_score_points_to_rank(client):
    with pytest.raises(InvalidArgumentError, match="use rank"):
        client.score(SOURCE, ["yes", "no"])
