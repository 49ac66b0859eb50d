"""Both searches, in any batch and with pauses, against the plain one on each request alone."""

import random
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest
import torch

from heedful_model import _native
from heedful_model.backends import reference
from heedful_model.backends.batch import Candidates
from heedful_model.checkpoint.architecture import Stack
from heedful_model.decoding.decoder import Decoder
from heedful_model.decoding.generation import Generation
from heedful_model.decoding.maps import HeadSelection, MapRequest
from heedful_model.decoding.resolve import Decoding, Sampling
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.searches import Searches
from heedful_model.decoding.task import MaskedHeads, Task
from heedful_model.errors import NonFiniteError

VOCABULARY, ENDS, POISON = 14, (1, 2), (13, 13, 13)
HEADS = HeadSelection(Stack(1, 2, 1, 1, 1), layers=(0,), heads=(0, 1))


@cache
def logits(source, tokens):
    """They hang on every token. With a source of even length, they lean to copying it."""
    values = 2 * np.random.default_rng([*source, 99, *tokens]).random(VOCABULARY, "f")
    if len(source) % 2 == 0 and tokens[-1] in source[:-1]:
        values[source[source.index(tokens[-1]) + 1]] += 4
    return torch.from_numpy(values * (np.nan if tokens[-3:] == POISON else 1))


@cache
def choose(source, tokens, query):
    return [x.numpy() for x in reference.choose(logits(source, tokens), query)]


class Hashing:
    """A back end that reads a row's tokens back from its slots, so that a wrong slot shows."""

    slots, max_rows, pass_rows = 2000, 200, 100

    def __init__(self, overlaps=False):
        self.overlaps, self.seen = overlaps, Counter()
        self._cache, self._last = np.full(self.slots, -1), None

    def encode(self, batch, states=None):
        self._cache[batch.slots] = batch.tokens
        yield

    def decode(self, batch, queries):
        positions, own_slots = batch.places()
        self._cache[own_slots] = [x if x >= 0 else self._last[~x] for x in batch.tokens]
        self.seen.update(passes=1, rows=len(positions), carried=(batch.tokens < 0).sum())
        pasts = self._attend(batch, batch.runs, positions, is_causal=True)
        sources = self._attend(batch, batch.source_runs, positions, is_causal=False)
        found = Candidates.empty(len(queries.records), queries.ranks())
        for index, query in enumerate(queries.each()):
            edits = {"banned": tuple(query.banned), "repeated": tuple(query.repeated)}
            answers = choose(sources[query.row], pasts[query.row], query._replace(row=0, **edits))
            for table, values in zip(found, answers, strict=True):
                table[index, : len(values)] = values
            if count := query.alternatives:
                best = logits(sources[query.row], pasts[query.row]).topk(count)
                found.logprobs[index, -count:], found.tokens[index, -count:] = best
        self._last = found.tokens[:, 0]
        return lambda: found

    def _attend(self, batch, runs, positions, is_causal):
        """Each row's keys. Its weights are made of them, and of its own token."""
        seen = []
        for run in runs.each():
            tokens = self._cache[batch.slots[run.first_key :][: run.keys]]
            for row in range(run.rows):
                keys = tokens[: positions[len(seen)] + 1] if is_causal else tokens
                if run.capture:
                    own = self._cache[batch.places()[1][len(seen)]]
                    run.capture.out[:, row, : len(keys)] += [
                        keys + own / 100,
                        len(run.masked_heads) - keys,
                    ]
                seen.append(tuple(keys.tolist()))
        return seen


def decoder_of(kind, backend):
    decoder = Decoder(backend, VOCABULARY, ENDS)
    assert isinstance(decoder.searches, _native.Searches)
    if kind == "plain":
        decoder.searches = Searches(backend.slots, backend.max_rows, VOCABULARY, ENDS)
    elif kind == "drafting":
        decoder.searches = Drafting(decoder.searches, backend.pass_rows)
    return decoder


class Drafting:
    """Drafts in every pass, as the native searches otherwise do only in their own loop."""

    def __init__(self, searches, pass_rows):
        self._searches, self.launch = searches, partial(searches.launch, pass_rows=pass_rows)

    def __getattr__(self, name):
        return getattr(self._searches, name)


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
    steps = rng.choice([1, 2, 8, 16, 16] + [0, 0] * (len(prompt) > 1))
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
        case "given" if len(prompt) > 2:
            decoding = decoding._replace(cuts=rng.choice([(), (2, 4)]))
    kinds = rng.choice([(None, HEADS), (HEADS, HEADS), None, None])
    is_masked = bool(steps) and rng.random() < 0.25
    decoding = decoding._replace(alternatives=rng.choice([0, 0, 1, 3]), is_masked=is_masked)
    masked = MaskedHeads((), [(0, 0)] * rng.randrange(3), [(0, 1)] * rng.randrange(3))
    maps = kinds and MapRequest(None, *kinds, 4, 1 << 30)
    return Task(some(rng.randint(1, 70)), decoding, maps, masked_heads=masked)


def mask_after(tokens):
    """It allows one token, a few, or most."""
    rng = random.Random(str(tokens))
    allowed = rng.sample(range(VOCABULARY), rng.choice([1, 3, 12]))
    return sum(1 << token for token in allowed).to_bytes(4, "little")


def decode(kind, backend, tasks, batch=1, churn=0, rng=None):
    """Each task's outcome. Checks that streams hold only what is sure, and that nothing leaks."""
    decoder, in_flight, rng = decoder_of(kind, backend), None, rng or random.Random(0)
    generations = [Generation(task, decoder.searches) for task in tasks]
    waiting, outcomes, streamed = list(generations), {}, {one: [] for one in generations}
    while waiting or decoder.running or in_flight:
        if rng.random() < churn * min(1, len(decoder.running) / 5):
            waiting.append(paused := rng.choice(list(decoder.running.values())))
            decoder.release(paused)
        room = min(2, batch - len(decoder.running))
        starting, waiting = waiting[:room], waiting[room:]
        for generation in starting:
            needed = generation.search.slots_to_start()
            free = decoder.searches.free_slots
            decoder.start(generation)
            assert free - decoder.searches.free_slots <= needed
            if churn:
                generation.search.allowed_length = generation.search.length + rng.randint(1, 9)
        list(decoder.encode(starting))
        for search in (one.search for one in decoder.running.values()):
            if search.needs_masks and rng.random() >= churn:  # or else they come late
                search.set_masks(list(map(mask_after, search.live_tokens())))

        resting = [one for one in decoder.running.values() if rng.random() < churn / 3]
        backlogs = {generation: rng.randint(1, 6) for generation in decoder.catching_up.values()}
        launched = decoder.launch(decoder.compose(resting, backlogs))
        if backend.overlaps:
            launched, in_flight = in_flight, launched
        if launched:
            _, at_limit, endings = decoder.collect(launched.contents, launched.result())
            outcomes |= endings
            for generation in at_limit:
                assert generation.search.length == generation.search.allowed_length
                generation.search.allowed_length += rng.randint(1, 9)
            for one in map(decoder.running.get, launched.contents.stepping):
                is_greedy = one and one.search.width == 1 and not one.task.decoding.sampling
                if is_greedy and one.task.decoding.is_masked and rng.random() < churn:
                    length = one.search.length
                    one.search.retract()
                    assert one.search.length == length - 1
        for generation in decoder.running.values():
            if not generation.task.decoding.is_given:
                streamed[generation] += generation.search.certain(1 + len(streamed[generation]))

    searches = decoder.searches
    assert (searches.free_slots, searches.free_rows) == (backend.slots, backend.max_rows)
    for generation, tokens in streamed.items():
        if not isinstance(outcome := outcomes[generation], Exception):
            assert tokens == outcome.outputs[0].token_ids[: len(tokens)]
    return [as_lists(outcomes[generation]) for generation in generations]


def as_lists(outcome):
    if isinstance(outcome, Exception):
        return repr(outcome)
    return [[np.asarray(field).tolist() for field in output] for output in outcome.outputs]


@cache
def tasks_and_outcomes(seed):
    rng = random.Random(seed)
    tasks = [random_task(rng) for _ in range(80)]
    return tasks, decode("plain", Hashing(), tasks)


@pytest.mark.parametrize(
    ("kind", "overlaps"),
    [("plain", False), ("plain", True), ("native", False), ("native", True), ("drafting", False)],
)
@pytest.mark.parametrize(
    ("seed", "batch", "churn"), [(0, 40, 0.3), (1, 8, 0.1), (2, 2, 0), (3, 1, 0)]
)
def test_any_batch_gives_each_request_its_own_results(seed, batch, churn, kind, overlaps):
    (tasks, expected), backend = tasks_and_outcomes(seed), Hashing(overlaps)
    assert decode(kind, backend, tasks, batch, churn, random.Random(seed)) == expected
    assert bool(backend.seen["carried"]) == (overlaps and kind == "native")


@pytest.mark.parametrize("kind", ["plain", "native", "drafting"])
@pytest.mark.parametrize("beams", [1, 2])
def test_nan_fails_its_request_and_so_does_a_ban_on_every_token(kind, beams):
    everything = tuple((token,) for token in range(VOCABULARY))
    decodings = [
        Decoding((0, *POISON), Rules(9), beams),
        Decoding((0, *POISON, 5), Rules(9), beams),
        Decoding((0,), Rules(9, bad_words=everything), beams),
    ]
    *broken, banned = decode(kind, Hashing(), [Task((3, 4), x) for x in decodings], batch=3)
    assert broken == [repr(NonFiniteError())] * 2
    assert "ALL_TOKENS_BANNED" in banned


def work_with_drafts(source, beams=1, copies=1):
    """The passes and the rows that drafts take, as shares of what is needed without them."""
    tasks = [Task(source, Decoding((0, source[0]), Rules(40, min_length=40), beams))] * copies
    backends = Hashing(), Hashing()
    for kind, backend in zip(("native", "drafting"), backends, strict=True):
        backend.pass_rows = 6
        decode(kind, backend, tasks, batch=copies)
    return (backends[1].seen[name] / backends[0].seen[name] for name in ("passes", "rows"))


COPIED, NOT_COPIED = (3, 4, 5, 6, 7) * 10, (3, 4, 5, 6, 7) * 11


@pytest.mark.parametrize(("beams", "most_passes"), [(1, 0.25), (2, 0.75)])
def test_an_output_that_copies_its_source_takes_fewer_passes(beams, most_passes):
    passes, rows = work_with_drafts(COPIED, beams)
    assert passes < most_passes
    assert rows < 1.3


def test_a_request_whose_drafts_miss_stops_drafting():
    _, rows = work_with_drafts(NOT_COPIED)
    assert 1 < rows < 1.3


def test_a_full_batch_has_no_room_for_long_odds():
    _, alone = work_with_drafts(NOT_COPIED)
    _, together = work_with_drafts(NOT_COPIED, copies=20)
    assert together - 1 < (alone - 1) / 10


@pytest.mark.parametrize("kind", ["plain", "native"])
def test_beams_share_their_source_and_their_history(kind):
    decoder = decoder_of(kind, backend := Hashing())
    task = Task((5,) * 21, Decoding((0,), Rules(60, min_length=60), beams=4))
    decoder.start(generation := Generation(task, decoder.searches))
    list(decoder.encode([generation]))
    for _ in range(50):
        contents, result = decoder.launch(decoder.compose([], {}))
        decoder.collect(contents, result())
    held = backend.slots - decoder.searches.free_slots
    batch = decoder.compose([], {}).batch()
    beams = [tuple(backend._cache[batch.slots[x.first_key :][:50]]) for x in batch.runs.each()]
    distinct = {beam[:length] for beam in beams for length in range(1, 51)}
    assert held == 21 + len(distinct) < 21 + 4 * 50
