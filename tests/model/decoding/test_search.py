"""The search over arrays against its twin, in any batch, with pauses and with passes in flight."""

import random
from functools import cache

import numpy as np
import pytest
import torch

from heedful_model.backends import reference
from heedful_model.backends.batch import Candidates
from heedful_model.decoding.decoder import Decoder
from heedful_model.decoding.generation import Generation
from heedful_model.decoding.resolve import Decoding, Sampling
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_model.errors import InputError
from tests.model.decoding import twin

VOCABULARY, ENDS = 14, frozenset([1, 2])


@cache
def logits(source, tokens):
    return 2 * torch.from_numpy(
        np.random.default_rng([*source, 99, *tokens]).random(VOCABULARY, "f")
    )


def choose(source, tokens, query):
    return list(
        zip(
            *(x.tolist() for x in reference.choose(logits(source, tuple(tokens)), query)),
            strict=True,
        )
    )


class Hashing:
    """A back end whose logits hang on every token in a row's slots, so a wrong slot shows."""

    slots, max_rows = 2000, 200

    def __init__(self, overlaps):
        self.overlaps, self.carried = overlaps, 0
        self._cache, self._last = np.full(self.slots, -1), None

    def encode(self, batch):
        self._cache[batch.slots] = batch.tokens
        yield

    def decode(self, batch, queries):
        positions, own_slots = batch.places()
        self._cache[own_slots] = [x if x >= 0 else self._last[~x] for x in batch.tokens]
        self.carried += (batch.tokens < 0).sum()

        def keys(runs):
            read = [
                (run.rows, self._cache[batch.slots[run.first_key :][: run.keys]])
                for run in runs.each()
            ]
            return [tuple(tokens.tolist()) for rows, tokens in read for _ in range(rows)]

        sources, pasts = keys(batch.source_runs), keys(batch.runs)
        found = Candidates.empty(len(queries.records), queries.answers().max(initial=1))
        for index, query in enumerate(queries.each()):
            answers = choose(
                sources[query.row], pasts[query.row][: positions[query.row] + 1], query
            )
            for table, values in zip(found, zip(*answers, strict=True), strict=True):
                table[index, : len(values)] = values
        self._last = found.tokens[:, 0]
        return lambda: found


def random_task(rng):
    def some(count):
        return tuple(rng.choices(range(3, VOCABULARY), k=count))

    prompt = (0, *some(rng.choice([0, 0, 0, 1, 5])))
    extras = {
        "min_length": rng.randint(0, 12),
        "forced_first": rng.randrange(VOCABULARY),
        "forced_last": rng.randrange(VOCABULARY),
        "bad_words": rng.choice([((4,),), (some(1), some(2), some(2), some(3))]),
        "no_repeat_ngram_size": rng.randint(1, 3),
        "repetition_penalty": rng.choice([0.7, 1.6]),
        "renormalize": True,
    }
    steps = rng.choice([1, 2, 8, 16, 16] + [0] * (len(prompt) > 1))
    rules = Rules(len(prompt) + steps, **{k: x for k, x in extras.items() if rng.random() < 0.25})
    decoding = Decoding(prompt, rules)
    match rng.choice(["greedy", "beams", "beams", "samples"]) if steps else "given":
        case "beams":
            beams, stopping = rng.randint(2, 4), rng.choice([False, True, "never"])
            decoding = Decoding(
                prompt, rules, beams, rng.randint(1, beams), rng.choice([-1, 0, 1, 2]), stopping
            )
        case "samples":
            sampling = Sampling(
                rng.choice([0.5, 2]),
                rng.choice([3, VOCABULARY]),
                rng.choice([0.7, 1]),
                rng.randrange(99),
            )
            decoding = decoding._replace(results=rng.randint(1, 3), sampling=sampling)
    return Task(some(rng.randint(1, 70)), decoding)


@pytest.mark.parametrize("overlaps", [False, True])
@pytest.mark.parametrize(
    ("seed", "batch", "churn"), [(0, 50, 0.3), (1, 8, 0.1), (2, 2, 0), (3, 1, 0)]
)
def test_any_batch_gives_each_request_its_twins_results(seed, batch, churn, overlaps):
    rng, backend = random.Random(seed), Hashing(overlaps)
    decoder, in_flight = Decoder(backend, VOCABULARY, ENDS), None
    generations = [Generation(random_task(rng)) for _ in range(50)]
    waiting, outcomes, streamed = list(generations), {}, {one: [] for one in generations}
    while waiting or decoder.running or in_flight:
        if decoder.running and rng.random() < churn:
            waiting.append(paused := rng.choice(list(decoder.running.values())))
            decoder.pause(paused)
        room = min(2, batch - len(decoder.running))
        starting, waiting = waiting[:room], waiting[room:]
        for generation in starting:
            decoder.start(generation)
        list(decoder.encode(starting))

        rows = decoder.ready_rows()
        if resting := [owner for owner in decoder.running if rng.random() < churn / 3]:
            rows = rows[~np.isin(decoder.table.owner[rows], resting)]
        backlogs = {generation: rng.randint(1, 6) for generation in decoder.catching_up.values()}
        launched = decoder.launch(rows, backlogs) if len(rows) or backlogs else None
        if overlaps:
            launched, in_flight = in_flight, launched
        if launched:
            outcomes |= decoder.collect(launched.contents, launched.result()).endings
        for generation in decoder.running.values():
            streamed[generation] += decoder.certain(generation, 1 + len(streamed[generation]))

    for generation in generations:
        task, outcome = generation.task, outcomes[generation]
        expected = twin.search(task, ENDS, lambda *asked: choose(task.source, *asked))  # noqa: B023
        if not expected:
            assert isinstance(outcome, InputError)
            continue
        ours = [(tuple(x.token_ids), tuple(x.logprobs), x.score) for x in outcome.outputs]
        assert ours == [(x.tokens[1:], x.logprobs, x.score) for x in expected]
        assert streamed[generation] == outcome.outputs[0].token_ids[: len(streamed[generation])]
    assert (decoder.pool.free, decoder.table.free_rows) == (backend.slots, backend.max_rows)
    assert bool(backend.carried) == overlaps
