"""The engine's thread, and how its failures reach callers."""

import queue
import threading

import grpc
import pytest

from heedful_model.errors import NonFiniteError
from heedful_model.generation import Generation
from heedful_server.engine import Engine
from heedful_server.errors import Unavailable
from heedful_server.job import Job
from heedful_server.status import status_of
from tests.local import Local


def make_job(model, notify, tokens):
    request = model.submit([5, 1], min_new_tokens=tokens, max_new_tokens=tokens)
    request.cancel()
    generation = Generation(request.order.task, model.lane.pool, model.served.limits.vocab_size)
    return Job(generation, notify)


def test_a_busy_model_does_not_keep_another_waiting(tiny):
    busy, other, ended = Local(tiny("t5"), "int8"), Local(tiny("mt5"), "int8"), queue.Queue()
    long = make_job(busy, lambda _: ended.put("long"), 1024)
    short = make_job(other, lambda _: ended.put("short"), 3)
    step = busy.lane.step

    def first_step():
        busy.lane.step = step
        engine.submit(other.lane, short)

    busy.lane.step = first_step
    engine = Engine([busy.lane, other.lane], on_crash=lambda: ended.put("crash"))
    engine.submit(busy.lane, long)
    assert [ended.get(timeout=60), ended.get(timeout=60)] == ["short", "long"]
    engine.stop()


def test_a_crash_fails_present_and_later_jobs_instead_of_hanging_them(tiny):
    model, events, crashed = Local(tiny("t5"), "int8"), queue.Queue(), threading.Event()
    present, later = make_job(model, events.put, 3), make_job(model, events.put, 3)
    model.lane.step = lambda: 1 / 0
    engine = Engine([model.lane], on_crash=crashed.set)
    engine.submit(model.lane, present)
    assert crashed.wait(60)
    engine.submit(model.lane, later)
    assert all(isinstance(events.get(timeout=60).error, Unavailable) for _ in range(2))


@pytest.mark.parametrize(
    ("error", "said"), [(NonFiniteError(), "not finite"), (KeyError("secret"), "its log")]
)
def test_an_internal_error_names_the_request_and_leaks_nothing(error, said):
    status = status_of(error, "abc123")
    assert status.code == grpc.StatusCode.INTERNAL
    assert "abc123" in status.message
    assert said in status.message
    assert "secret" not in repr(status)
