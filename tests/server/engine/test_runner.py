"""One model's batch, on a back end that only copies."""

import pytest

from heedful_model.decoding.generation import Generation
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_model.errors import DeviceLost, OutOfDeviceMemory
from heedful_server.errors import Fault
from tests.server.engine.fake import END, SUBLAYERS, copy, copying, sentence


def test_a_short_request_overtakes_a_long_one():
    engine = copying()
    long = engine.send(copy(sentence(50, 7)))
    engine.step(5)
    assert engine.send(copy([8, 9, END])).tokens() == [8, 9, END]
    assert len(long.progress[-1]) == 8
    assert long.tokens() == sentence(50, 7)


def test_a_long_source_does_not_freeze_running_requests():
    engine = copying()
    running = engine.send(copy(sentence(200, 7)))
    engine.step()
    assert engine.send(copy([END] * 3000)).tokens() == [END]
    assert len(running.progress) > SUBLAYERS


@pytest.mark.parametrize("where", ["on_encode", "on_decode"])
@pytest.mark.parametrize("culprits", [{2}, {17}, {33}, {5, 6, 30}])
def test_halving_finds_the_culprits_and_the_others_keep_their_batch(where, culprits):
    engine, passes = copying(), []

    def fail(sources):
        if culprits & set(sources):
            raise KeyError("broken")

    engine.backend.on_decode = passes.append
    setattr(engine.backend, where, lambda x: fail(x) or where == "on_encode" or passes.append(x))
    handles = {token: engine.send(copy(sentence(60, token))) for token in range(2, 34)}
    for token, handle in handles.items():
        if token in culprits:
            with pytest.raises(Fault, match="KeyError"):
                handle.outcome()
        else:
            assert handle.tokens() == sentence(60, token)
    assert max(map(len, passes)) == 32 - len(culprits)
    assert len(passes) < 60 + 30 * len(culprits)  # alone, each would need 60
    assert engine.is_empty


def test_a_batch_that_is_too_large_for_the_device_runs_in_halves():
    engine = copying()

    def fail(sources):
        if len(sources) > 4:
            raise OutOfDeviceMemory

    engine.backend.on_decode = fail
    handles = {token: engine.send(copy(sentence(9, token))) for token in range(2, 18)}
    assert all(handle.tokens() == sentence(9, token) for token, handle in handles.items())


def test_a_lost_device_is_not_blamed_on_a_request():
    def lose(_):
        raise DeviceLost("gone")

    engine = copying()
    engine.backend.on_decode = lose
    with pytest.raises(DeviceLost):
        engine.send(copy([END])).outcome()


@pytest.mark.parametrize("phase", range(2))
def test_requests_that_take_turns_all_finish_after_a_failed_pass(phase):
    engine, seen, faults = copying(), set(), [MemoryError()]
    engine.backend.on_decode = seen.update
    tasks = [Task(sentence(2000, token), Decoding((0,), Rules(60), beams=16)) for token in (7, 8)]
    handles = [engine.send(task, caller) for task, caller in zip(tasks, "ab", strict=True)]
    while seen != {7, 8}:
        engine.step()
    engine.step(phase)
    handles.append(engine.send(copy(sentence(3 + phase, 5)), "c"))

    def fail_once(sources):
        if len(set(sources)) > 1 and faults:
            raise faults.pop()

    engine.backend.on_decode = fail_once
    engine.step(400)
    assert not faults
    assert all(handle.ending and handle.tokens() for handle in handles)


def test_a_search_that_cannot_be_made_fails_only_its_own_request():
    engine = copying()
    innocent = engine.send(copy(sentence(5)))
    guilty = engine.send(Task([END], Decoding((0,), Rules(9, bad_words=((),)))))  # as a bug could
    with pytest.raises(Fault, match="a word is empty"):
        guilty.outcome()
    assert innocent.tokens() == sentence(5)
    assert engine.is_empty


def test_an_outcome_that_cannot_be_made_fails_only_its_own_request(monkeypatch):
    def outcome(generation, end_tokens, real=Generation.outcome):
        if generation.task.source[0] == 8:
            raise MemoryError
        return real(generation, end_tokens)

    monkeypatch.setattr(Generation, "outcome", outcome)
    engine = copying()
    guilty, innocent = (engine.send(copy(sentence(5, token))) for token in (8, 7))
    with pytest.raises(Fault, match="MemoryError"):
        guilty.outcome()
    assert innocent.tokens() == sentence(5)
    assert engine.is_empty
