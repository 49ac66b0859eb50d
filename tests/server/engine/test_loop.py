"""The engine's loop, on a clock that only passes advance."""

import queue

from heedful_server.engine.loop import Engine
from heedful_server.messages import Forget, FrontEndGone, Origin, Submit
from tests.server.engine.fake import END, copy, copying, sentence

ORIGIN = Origin(front_end=0, call="call", caller="caller")


def test_a_model_with_long_steps_and_short_pauses_gets_only_its_half():
    steady, bursty, inbox = copying("steady"), copying("bursty"), queue.SimpleQueue()
    burst = [Submit(1, "bursty", copy([END] * 100), ORIGIN, 0)]

    def answer(report):
        """The bursty model's client sends a request when the last has ended."""
        if report.endings:
            inbox.put(burst)

    def clock():
        return steady.clock() + bursty.clock()

    engine = Engine([steady.runner, bursty.runner], steady.maps, inbox, answer, clock)
    inbox.put([Submit(0, "steady", copy(sentence(900)), ORIGIN, 0)])
    while steady.clock() < 1:  # A late start earns no credit.
        engine.turn()
    inbox.put(burst)
    while steady.clock() < 2:
        engine.turn()
    assert 0.95 <= bursty.clock() <= 1.1


def test_each_front_end_hears_only_its_own_news_and_takes_its_requests_with_it():
    model, inbox, reports = copying(), queue.SimpleQueue(), []
    engine = Engine([model.runner], model.maps, inbox, reports.append)
    origins = [ORIGIN._replace(front_end=number) for number in (0, 1, 1)]
    inbox.put([Submit(i, "fake", copy(sentence(50)), x, 0) for i, x in enumerate(origins)])
    for _ in range(10):
        engine.turn()
    inbox.put([Forget(0), FrontEndGone(1)])
    engine.turn()
    said = [(report.front_end, sum(report.running), report.endings) for report in reports]
    assert said == [(0, 1, []), (1, 2, []), (0, 0, []), (1, 0, [])]
    assert model.is_empty
