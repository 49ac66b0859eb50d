"""Whole calls under small limits, on a simulated clock, with every count checked at every step."""

import random
from collections import Counter

import pytest

from heedful_server.engine.map_budget import MapBudget
from heedful_server.messages import Priority
from tests.server.engine.fake import copy, copying, sentence
from tests.server.engine.test_fairness import CROSS, with_maps

LIMITS = {"a": 1, "b": 3, "c": None}


@pytest.mark.parametrize("seed", range(30))
def test_no_mix_of_calls_passes_a_limit_and_a_refused_call_costs_nothing(seed):
    rng = random.Random(seed)
    capacity = rng.choice([1, 4, 16])
    engine, calls = copying(capacity=capacity, max_rows=rng.choice([4, 32])), []

    def check():
        """It counts what the engine really holds, and not what admission believes."""
        requests = engine.runner.requests.values()
        assert sum(request.started_at is None for request in requests) <= capacity
        for caller, count in Counter(request.origin.caller for request in requests).items():
            assert count <= (LIMITS[caller] or count)

    for _ in range(80):
        sources = [
            sentence(rng.choice([2, 9, 30]), rng.randrange(2, 99))
            for _ in range(rng.choice([1, 1, 3, 20]))
        ]
        tasks = [copy(source, maps=rng.choice([None, CROSS])) for source in sources]
        caller, priority = rng.choice("abc"), rng.choice(list(Priority))
        handles = engine.send_call(tasks, caller, priority=priority, limit=LIMITS[caller])
        calls.append((handles, sources))
        check()
        for _ in range(rng.choice([0, 0, 1, 30])):
            engine.step(engine.runner.busy)
            check()
        if rng.random() < 0.1:
            calls.pop(rng.randrange(len(calls)))[0][0].cancel()
    while engine.runner.busy:
        engine.step()
        check()

    refused = [handles for handles, _ in calls if handles[0].reason]
    assert 0 < len(refused) < len(calls)
    assert all(x.reason and x.ending.started_at is None for handles in refused for x in handles)
    for handles, sources in calls:
        assert handles[0].reason or [handle.tokens() for handle in handles] == sources
    assert engine.is_empty
    assert (engine.maps.used, engine.admission.ledger.places, engine.admission.ledger.bytes) == (
        0,
        0,
        0,
    )


def warm():
    engine = copying()
    for _ in range(20):
        engine.send(copy(sentence(30))).outcome()
    return engine


def document(engine, sentences, seconds, caller="test", **origin):
    tasks = [copy(sentence(30))] * sentences
    return engine.send_call(tasks, caller, deadline=engine.clock() + seconds, **origin)


def seconds_for(sentences):
    return max(handle.latency() for handle in document(warm(), sentences, 1000))


def test_a_call_is_admitted_by_its_whole_cost():
    needed = seconds_for(500)
    assert document(warm(), 500, needed / 2)[0].reason == "QUEUE_TOO_SLOW"
    assert max(x.latency() for x in document(warm(), 500, 1.1 * needed)) == pytest.approx(needed)


@pytest.mark.parametrize("caller", ["test", "another"])
def test_a_long_call_keeps_out_another_long_one_but_no_short_one(caller):
    engine, needed = warm(), seconds_for(500)
    document(engine, 5000, 1000)
    engine.step(50)
    assert len(document(engine, 1, needed / 2, caller)[0].tokens()) == 30
    assert document(engine, 500, needed, caller)[0].reason == "QUEUE_TOO_SLOW"
    assert not document(engine, 500, 1.5 * needed, caller, priority=Priority.HIGH)[0].reason


def test_one_slow_step_does_not_make_an_idle_model_refuse_for_ever():
    engine, needed = warm(), seconds_for(50)
    engine.backend.on_decode = lambda _: setattr(engine.backend, "now", engine.clock() + 30)
    engine.send(copy(sentence(1))).outcome()
    engine.backend.on_decode = lambda _: None
    assert all(handle.tokens() for handle in document(engine, 50, 2 * needed))


def test_a_call_that_is_too_much_even_for_an_idle_model_is_no_sign_of_overload():
    engine, needed = warm(), seconds_for(50)
    for share in (0.1, 0.5, 0.7):
        assert document(engine, 50, share * needed)[0].ending.outcome.retry_after is None
    assert all(handle.tokens() for handle in document(engine, 50, 1.3 * needed))


def test_long_sources_are_not_refused_on_a_guess_of_their_outputs():
    engine, label = warm(), copy([1, *[7] * 99])  # Its output is one token.
    handles = engine.send_call([label] * 32, deadline=engine.clock() + 0.6)
    assert max(handle.latency() for handle in handles) < 0.6


@pytest.mark.parametrize(("capacity", "limit"), [(2, None), (1024, 2), (1024, 20), (1, 1)])
def test_requests_that_wait_for_maps_never_keep_out_the_call_that_they_wait_for(capacity, limit):
    engine = copying(capacity=capacity, maps=MapBudget(100_000))
    engine.keeps_maps = True  # as a document does, until its end
    first = engine.send(with_maps(200), limit=limit)
    first.outcome()
    others = [engine.send_call([with_maps(100)] * 30, limit=limit) for _ in range(2)]
    while engine.runner.busy:
        engine.step()
    assert len(engine.send_more(first, with_maps(20)).tokens()) == 20
    engine.keeps_maps = False
    first.cancel()
    admitted = [handle for call in others for handle in call if not handle.reason]
    assert [len(handle.tokens()) for handle in admitted] == [100] * max(30, len(admitted))


def test_the_calls_of_a_front_end_that_died_are_forgotten():
    engine = copying()
    staying, _ = (engine.send_call([copy(sentence(50))] * 90, front_end=x) for x in (0, 1))
    engine.step(10)
    engine.admission.drop(front_end=1)
    assert {request.origin.front_end for request in engine.runner.requests.values()} == {0}
    assert all(handle.tokens() for handle in staying)
    assert engine.is_empty
