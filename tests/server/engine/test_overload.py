"""Deadlines under overload, on a simulated clock, by the bounds that `make soak` holds to."""

import random
from functools import cache

import pytest

from benchmarks.trials import LEAST_ANSWERED, REFUSAL_SECONDS
from tests.server.engine.fake import copy, copying, sentence

SECONDS = 20


def news(rng):
    """Sentences about as long as those of newspapers."""
    return copy(sentence(min(100, max(3, round(rng.lognormvariate(3.3, 0.5))))))


@cache
def capacity():
    """Requests a second, with no deadlines and a queue that never empties."""
    engine, rng = copying(capacity=2000), random.Random(0)
    handles = [engine.send(news(rng), streams=False) for _ in range(1500)]
    return len(handles) / max(handle.latency() for handle in handles)


def offer(load, deadline, callers=1, seconds=SECONDS, engine=None):
    """Random arrivals. A caller leaves at its deadline, as gRPC's do."""
    engine, rng = engine or copying(), random.Random(1)
    due, handles, pending = 0.0, [], []
    while (now := engine.clock()) < seconds or pending:
        while due <= min(now, seconds):
            caller = str(rng.randrange(callers))
            handles.append(engine.send(news(rng), caller, streams=False, deadline=due + deadline))
            handles[-1].sent_at, due = due, due + rng.expovariate(load * capacity())
            pending.append(handles[-1])
        for handle in pending:
            if not handle.ending and now > handle.sent_at + deadline:
                handle.cancel()
        pending = [x for x in pending if not x.ending and now <= x.sent_at + deadline]
        if engine.runner.busy:
            engine.step()
        else:
            engine.backend.now = due
    assert engine.is_empty
    answered = [x for x in handles if x.ending and not x.reason and x.latency() <= deadline]
    return handles, answered


@pytest.mark.parametrize("callers", [1, 50])
@pytest.mark.parametrize(("load", "deadline"), [(2, 0.5), (2, 1), (2, 2), (2, 10), (10, 1)])
def test_an_overloaded_engine_stays_useful_and_refuses_at_once(load, deadline, callers):
    seconds = {0.5: 6, 1: 6, 2: 10, 10: 25}[deadline]
    handles, answered = offer(load, deadline, callers, seconds)
    refused = [handle for handle in handles if handle.reason]
    assert sum(x.ended_at <= seconds for x in answered) / seconds >= LEAST_ANSWERED * capacity()
    assert len(handles) - len(answered) - len(refused) <= 0.05 * len(answered)  # expired
    waits = sorted(handle.ended_at - handle.sent_at for handle in refused)
    assert waits[len(waits) // 2] < REFUSAL_SECONDS
    assert all(0 < handle.ending.outcome.retry_after <= 5 for handle in refused)


@pytest.mark.parametrize("deadline", [5, 10])
def test_when_a_full_engine_slows_down_it_does_not_start_what_it_will_not_finish(deadline):
    engine = copying()

    def slow_down(_):
        engine.backend.now += 0.02 * (engine.clock() > deadline)

    engine.backend.on_decode = slow_down
    handles, answered = offer(2, deadline, seconds=2 * deadline, engine=engine)
    unstarted = sum(bool(x.reason) and x.ending.started_at is None for x in handles)
    assert len(handles) - unstarted - len(answered) <= 0.02 * len(answered)


@pytest.mark.parametrize("deadline", [1, 10])
def test_below_its_capacity_nothing_is_refused(deadline):
    handles, answered = offer(0.6, deadline, seconds=10)
    assert len(answered) == len(handles)


def test_an_idle_engine_tries_whatever_the_deadline():
    engine = copying()
    engine.send(copy(sentence(50))).outcome()
    assert len(engine.send(copy(sentence(50)), deadline=engine.clock()).tokens()) == 50


def test_a_request_that_has_become_hopeless_is_dropped_before_it_starts():
    engine = copying()
    engine.send(copy(sentence(500)))
    engine.step(10)
    late = engine.send(copy(sentence(50)), deadline=engine.clock() + 1)
    assert not late.reason
    engine.backend.now += 0.99
    engine.step()
    assert (late.reason, late.ending.started_at) == ("QUEUE_TOO_SLOW", None)


def test_the_later_requests_of_an_accepted_call_are_never_refused():
    engine = copying(capacity=2)
    handles = engine.send_call([copy(sentence(9))] * 50, deadline=0.001)  # No step has been timed.
    engine.step(3)
    others = [engine.send(copy(sentence(9)), "another") for _ in range(3)]
    assert others[-1].reason == "QUEUE_FULL"
    assert all(len(handle.tokens()) == 9 for handle in handles)
