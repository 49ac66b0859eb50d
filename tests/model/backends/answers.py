"""Holds a back end's candidates to the reference's."""

import random

import numpy as np

from heedful_model.backends.batch import Query, Scoring, mask_bytes
from heedful_model.backends.reference import choose


def assert_answers(found, logits, queries):
    """Every query has the same logits. Banned tokens may come in any order."""
    for query, tokens, scores, logprobs in zip(queries, *found, strict=True):
        expected = [values.numpy() for values in choose(logits, query)]
        count, allowed = len(expected[0]), expected[1] > -np.inf
        np.testing.assert_allclose(scores[:count], expected[1], atol=1e-5)
        assert np.isneginf(scores[count:]).all()
        assert tokens[:count][allowed].tolist() == expected[0][allowed].tolist()
        np.testing.assert_allclose(logprobs[:count][allowed], expected[2][allowed], atol=1e-5)
        if count := query.alternatives:
            best = logits.log_softmax(0).topk(count)
            assert tokens[-count:].tolist() == best.indices.tolist()
            np.testing.assert_allclose(logprobs[-count:], best.values, atol=1e-5)


def with_masks(queries, vocabulary):
    """Each gets a mask that allows a few tokens, half of them or nearly all, and alternatives."""
    rng, masked = np.random.default_rng(0), []
    for query in queries:
        bits = np.zeros(8 * mask_bytes(vocabulary), bool)
        bits[:vocabulary] = rng.random(vocabulary) < rng.choice([0.003, 0.5, 0.97])
        bits[rng.choice(sorted(set(range(vocabulary)) - set(query.banned)))] = True
        mask = np.packbits(bits, bitorder="little").tobytes() if query.forced < 0 else b""
        count = min(vocabulary, int(rng.choice([0, 1, 20])))
        masked.append(query._replace(mask=mask, alternatives=count))
    return masked


def random_draws(logits, count):
    rng, best = random.Random(0), logits.argsort(descending=True)[:3].tolist()
    return [
        Query(
            row=0,
            k=rng.choice([1, 3, len(logits) - 1, len(logits)]),
            banned=rng.sample(best, rng.randrange(2)),
            repeated=rng.sample(best, rng.randrange(3)),
            penalty=rng.choice([0.5, 2]),
            scoring=Scoring.LOGITS,
            temperature=rng.choice([1e-30, 0.7, 1, 4]),
            top_p=rng.choice([0, 0.6, 0.95, 1, 1]),
            uniform=rng.choice([0, rng.random(), rng.random(), rng.random()]),
        )
        for _ in range(count)
    ]
