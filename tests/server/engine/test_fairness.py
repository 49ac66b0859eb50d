"""Priorities and callers' shares, on a simulated clock."""

import math
import random
from collections import Counter

import pytest

from heedful_model.decoding.maps import HeadSelection, MapRequest
from heedful_server.engine.map_budget import MapBudget
from heedful_server.messages import Priority
from tests.server.engine.fake import STACK, copy, copying, sentence

LOW, NORMAL, HIGH = Priority.LOW, Priority.NORMAL, Priority.HIGH


def idle_latency(length):
    return copying().send(copy(sentence(length))).latency()


def flood(engine, caller, count=1000, seed=0, **origin):
    rng = random.Random(seed)
    tasks = [copy(sentence(rng.randint(10, 50))) for _ in range(count)]
    return [engine.send(task, caller, streams=False, **origin) for task in tasks]


def run_until(engine, seconds):
    while engine.clock() < seconds:
        engine.step()


def done(handles):
    return sum(bool(handle.ending) and not handle.reason for handle in handles)


@pytest.mark.parametrize("length", [5, 40])
@pytest.mark.parametrize(
    ("theirs", "ours", "times"), [(LOW, NORMAL, 3), (NORMAL, HIGH, 3), (NORMAL, NORMAL, 12)]
)
def test_a_sentence_is_quick_beside_a_thousand(theirs, ours, times, length):
    engine = copying()
    flood(engine, "file", priority=theirs)
    for _ in range(5):
        engine.step(20)
        latency = engine.send(copy(sentence(length)), "person", priority=ours).latency()
        assert latency <= times * idle_latency(length)


def test_low_work_alone_is_as_fast_as_any():
    low, normal = (
        max(handle.latency() for handle in flood(copying(), "file", 300, priority=priority))
        for priority in (LOW, NORMAL)
    )
    assert low == normal


def test_steps_stay_short_for_a_while_after_a_second_caller():
    engine = copying(capacity=5000)
    flood(engine, "file", 5000, priority=LOW)
    engine.step(5)
    scheduler = engine.runner.scheduler
    alone = scheduler.step_size
    engine.send(copy(sentence(5)), "person").outcome()
    run_until(engine, engine.clock() + 5)
    assert scheduler.step_size < alone / 2
    run_until(engine, engine.clock() + 6)
    assert scheduler.step_size == alone


@pytest.mark.parametrize("rows", [256, 16])
def test_low_work_goes_on_beside_a_backlog_but_gives_way_to_it(rows):
    engine = copying(capacity=5000, max_rows=rows)
    low, normal = flood(engine, "a", 500, priority=LOW), flood(engine, "b", 1500)
    run_until(engine, 8)
    assert 0.01 * done(normal) < done(low) < 0.15 * done(normal)
    assert done(normal) < len(normal)


def test_a_low_request_that_needs_many_rows_gets_them_beside_a_backlog():
    engine = copying(capacity=5000, max_rows=16)
    normal, wide = flood(engine, "b", 3000), copy(sentence(9))
    engine.step(5)
    wide = wide._replace(decoding=wide.decoding._replace(beams=8))
    low = engine.send(wide, "a", priority=LOW, streams=False)
    run_until(engine, 5)
    assert low.ending
    assert done(normal) < len(normal)


def test_callers_get_equal_work_however_much_they_send():
    engine = copying(capacity=5000)
    floods = [flood(engine, "large", 2000), flood(engine, "small", 600, seed=1)]
    long = [engine.send(copy(sentence(120)), "long", streams=False) for _ in range(100)]
    run_until(engine, 12)  # The long ones end in waves, so it takes several to count them.
    assert done(floods[1]) == pytest.approx(done(floods[0]), rel=0.15)
    assert done(long) * 120 == pytest.approx(done(floods[0]) * 30, rel=0.4)


@pytest.mark.parametrize("caller", ["theirs", "another"])
@pytest.mark.parametrize(("length", "long_sources"), [(5, 1), (5, 4), (650, 4)])
def test_long_sources_hold_up_no_shorter_one(length, long_sources, caller):
    def ask(engine):
        return engine.send(copy([7] * length, max_length=10), caller).latency()

    engine = copying()
    long = [engine.send(copy([7] * 4096, max_length=3), "theirs") for _ in range(long_sources)]
    engine.step(2)
    assert ask(engine) <= 8 * ask(copying())
    assert all(handle.tokens() for handle in long)


def test_a_newcomer_goes_before_the_next_slice_of_a_long_source():
    engine = copying()
    long = engine.send(copy([7] * 4096, max_length=3), "theirs")
    engine.step(2)
    waited = engine.send(copy([7] * 5, max_length=10), "mine").latency()
    alone = copying().send(copy([7] * 5, max_length=10), "mine").latency()
    assert waited == pytest.approx(alone)
    assert long.tokens()


def test_no_step_holds_the_whole_attention_of_a_long_source():
    def longest_step(**backend):
        engine, seconds = copying(**backend), []
        engine.send(copy([7] * 4096, max_length=3), "theirs")
        while engine.runner.busy:
            began = engine.backend.now
            engine.step()
            seconds.append(engine.backend.now - began)
        return max(seconds)

    assert longest_step() < longest_step(part_rows=math.inf) / 2


def test_a_full_queue_refuses_those_who_fill_it():
    engine = copying(capacity=10)
    file = flood(engine, "file", 12)
    others = flood(engine, "person", 7)
    assert [handle.reason for handle in file] == [None] * 5 + ["QUEUE_FULL"] * 7
    assert [handle.reason for handle in others] == [None] * 5 + ["QUEUE_FULL"] * 2


def test_a_higher_priority_takes_all_but_one_of_a_lower_ones_places():
    engine = copying(capacity=10)
    low, normal = flood(engine, "key", 10, priority=LOW), flood(engine, "key", 10)
    assert Counter(handle.reason for handle in low) == {None: 1, "QUEUE_FULL": 9}
    assert Counter(handle.reason for handle in normal) == {None: 9, "QUEUE_FULL": 1}


def test_a_keys_limit_counts_what_waits_and_what_runs():
    engine = copying()
    flood(engine, "key", 2, limit=3, priority=LOW)
    engine.step()
    allowed, refused = flood(engine, "key", 2, limit=3)
    assert (allowed.reason, refused.reason, flood(engine, "other", 1)[0].reason) == (
        None,
        "KEY_LIMIT",
        None,
    )


@pytest.mark.parametrize("scarce", [{"max_rows": 8}, {"slots": 4000}], ids=str)
def test_a_caller_who_holds_every_row_or_slot_gives_some_up(scarce):
    engine = copying(**scarce)
    endless = [engine.send(copy(sentence(450)), "greedy", streams=False) for _ in range(12)]
    engine.step(30)
    assert len(engine.send(copy(sentence(300), max_length=6), "person").tokens()) == 5
    assert not done(endless)
    assert all(len(handle.tokens()) == 450 for handle in endless)
    assert engine.is_empty


CROSS = MapRequest(None, None, HeadSelection(STACK, (0,), (0,)), item_bytes=4, max_bytes=1 << 30)


def with_maps(length, max_length=1000):
    """Its maps take 12 × length² bytes of the budget, with their copies."""
    return copy(sentence(length), max_length, maps=CROSS)


def test_maps_take_memory_as_they_grow():
    engine = copying(maps=MapBudget(12 * 100 * 1000))  # the worst case of a single request
    handles = [engine.send(with_maps(100), str(caller)) for caller in range(6)]
    engine.step(50)
    assert len(engine.runner.decoder.running) == 6
    assert 6 * 12 * 100 * 40 < engine.maps.used < 6 * 12 * 100 * 70
    assert all(len(handle.tokens()) == 100 for handle in handles)
    assert engine.maps.used == 0


def test_a_caller_whose_maps_are_never_read_blocks_only_itself():
    engine = copying(maps=MapBudget(1_000_000))
    engine.keeps_maps = True
    unread = [engine.send(with_maps(100), "greedy") for _ in range(20)]
    while engine.runner.busy:
        engine.step()
    assert 0 < done(unread) < 20
    assert engine.maps.used < 1_000_000
    engine.keeps_maps = False
    assert len(engine.send(with_maps(20), "person").tokens()) == 20
    for handle in filter(lambda handle: handle.ending, unread):
        handle.cancel()  # as when its reply has been sent
    assert all(len(handle.tokens()) == 100 for handle in unread)
    assert engine.is_empty


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_ends_with_every_answer_and_nothing_held(seed):
    rng = random.Random(seed)
    engine = copying(
        slots=rng.choice([700, 5000]), max_rows=rng.choice([4, 32]), maps=MapBudget(200_000)
    )
    sent = []
    for _ in range(80):
        length, token = rng.choice([2, 10, 30, 30, 300]), rng.randrange(2, 99)
        task = copy(sentence(length, token), maps=rng.choice([None, CROSS]))
        tasks, priority = [task] * rng.choice([1, 1, 3]), rng.choice(list(Priority))
        call = engine.send_call(tasks, rng.choice("abc"), priority=priority)
        sent.append((call, sentence(length, token)))
        for _ in range(rng.choice([0, 0, 5])):
            engine.step(engine.runner.busy)
        if rng.random() < 0.1:
            sent.pop(rng.randrange(len(sent)))[0][0].cancel()
    assert all(handle.tokens() == source for call, source in sent for handle in call)
    assert engine.is_empty
    assert engine.maps.used == 0
