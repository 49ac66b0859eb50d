"""From states to candidates: screening, edits and draws, against the reference."""

import math
import random

import numpy as np
import pytest
import torch

from heedful_model.backends.batch import (
    Query,
    Scoring,
)
from tests.model.backends.answers import assert_answers, random_draws, with_masks
from tests.model.backends.native.layers import answer, project


@pytest.mark.parametrize("vocabulary", [3, 37, 1001])
def test_candidates_after_edits(vocabulary, runtime):
    logits, rng = 3 * torch.randn(vocabulary), random.Random(0)
    best = logits.argsort(descending=True)[:12].tolist()
    queries = [Query(0, forced=vocabulary - 1)] + [
        Query(
            row=rng.randrange(2),
            k=rng.choice([1, 2, vocabulary - 1, vocabulary]),
            banned=rng.sample(best, rng.randrange(2)),
            repeated=rng.sample(best, rng.randrange(3)),
            penalty=rng.choice([0.5, 2]),
            scoring=rng.choice(list(Scoring)),
        )
        for _ in range(70)
    ]
    queries += with_masks(queries, vocabulary)
    assert_answers(answer(runtime, logits, queries, rows=2), logits, queries)


@pytest.mark.parametrize("vocabulary", [63, 64, 130, 1001])
@pytest.mark.parametrize("order", ["random", "rising", "periodic", "equal"])
def test_the_highest_logits_win_and_of_equal_ones_the_first(vocabulary, order, runtime):
    ids = torch.arange(vocabulary)
    shapes = {"random": torch.randint(-9, 9, ids.shape), "rising": ids, "periodic": ids % 64}
    logits = shapes.get(order, 0 * ids) / 8
    ranked = logits.argsort(descending=True, stable=True).tolist()
    for k in (1, 16, 17, 50, 62, min(200, vocabulary)):
        assert answer(runtime, logits, [Query(0, k)]).tokens[0].tolist() == ranked[:k]


@pytest.mark.parametrize("vocabulary", [4, 37, 1001])
def test_draws_equal_the_references(vocabulary, runtime):
    logits = 3 * torch.randn(vocabulary)
    queries = [Query(0, 2), *random_draws(logits, 200), Query(0, forced=3, temperature=1)]
    queries += with_masks(queries, vocabulary)
    assert_answers(answer(runtime, logits, queries), logits, queries)


def test_a_draw_with_every_token_banned_scores_minus_infinity(runtime):
    queries = [Query(0, k, banned=range(5), temperature=1, top_p=0.5) for k in (2, 5)]
    assert np.isneginf(answer(runtime, torch.randn(5), queries).scores).all()


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("place", [0, 20, 36])
def test_one_non_finite_logit_shows(value, place, runtime):
    logits = torch.randn(37)
    logits[place] = value
    found = answer(runtime, logits, [Query(0, 2), Query(0, 37, temperature=1, top_p=0.5)])
    assert np.isnan(found.logprobs[:, 0]).all()


@pytest.mark.parametrize(
    "query",
    [
        Query(1),
        Query(0, k=0),
        Query(0, k=6),
        Query(0, forced=5),
        Query(0, banned=[5]),
        Query(0, repeated=[-1]),
    ],
)
def test_a_wrong_query_is_refused(query, runtime):
    with pytest.raises(ValueError, match=r"query|token"):
        answer(runtime, torch.zeros(5), [query])


def real_projection(rows=6, width=200, vocabulary=1500):
    """Logits a few units apart, which 4 bits blur by a few tenths. Float16 holds every value."""
    states, weight = torch.randn(rows, width), torch.randn(vocabulary, width) * 3 / width**0.5
    states[:, ::30] /= 20
    weight[:, ::30] *= 20
    states, weight, bias = states.half().float(), weight.half().float(), torch.randn(vocabulary)
    return (states, weight, bias), states @ weight.T + bias


def test_screening_finds_the_best_tokens_and_scores_them_exactly(runtime):
    layer, logits = real_projection()
    found = project(runtime, *layer, [Query(row, 8) for row in range(6)])
    best = logits.log_softmax(1).topk(8)
    assert found.tokens.tolist() == best.indices.tolist()
    errors = found.logprobs - best.values.numpy()
    assert np.abs(errors).max() < 0.02  # of the log-sum-exp, which all of a row's share
    assert np.ptp(errors, axis=1).max() < 1e-4


def test_tokens_outside_the_shortlist_are_scored_exactly_too(int8):
    layer, logits = real_projection(rows=1)
    order = logits[0].argsort(descending=True).tolist()
    queries = [Query(0), Query(0, 2, banned=order[:40]), Query(0, forced=order[-1])]
    queries += [Query(0, repeated=order[100:101], penalty=0.01), Query(0, forced=order[0])]
    found = project(int8, *layer, queries)
    tokens = [order[rank] for rank in (0, 40, -1, 100, 0)]
    assert found.tokens[:, 0].tolist() == tokens
    assert np.ptp(found.logprobs[:, 0] - logits[0, tokens].numpy()) < 1e-4
    assert found.logprobs[0, 0] == found.logprobs[4, 0]


def test_a_query_for_many_candidates_is_not_screened(int8):
    layer, logits = real_projection(rows=1)
    found = project(int8, *layer, [Query(0, 1500)])
    errors = found.logprobs[0] - logits[0].log_softmax(0)[found.tokens[0]].numpy()
    assert errors.std() < 0.1


def test_an_answer_does_not_depend_on_the_other_queries(runtime):
    layer, _ = real_projection()
    queries = [Query(index % 6, k) for index, k in enumerate([1, 8, 50, 1500, 16, 17, 2] * 7)]
    together = project(runtime, *layer, queries)
    for index, query in enumerate(queries[-7:], len(queries) - 7):
        for ours, alone in zip(together, project(runtime, *layer, [query]), strict=True):
            assert ours[index, : query.k].tolist() == alone[0].tolist()


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_one_non_finite_weight_shows(value, runtime):
    (states, weight, bias), _ = real_projection(rows=1)
    weight[700, 9] = value
    found = project(runtime, states, weight, bias, [Query(0), Query(0, 50)])
    assert np.isnan(found.logprobs[:, 0]).all()
