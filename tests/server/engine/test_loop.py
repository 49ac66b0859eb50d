"""The engine's loop, on a clock that only passes advance."""

from heedful_server.engine.inbox import Inbox
from heedful_server.engine.loop import Engine, Runners
from heedful_server.engine.request import Enqueue
from heedful_server.messages import Origin, Shape, Submit
from tests.server.engine.fake import END, copy, copying, sentence


def enqueue(model, task):
    submit, cost = Submit(model.runner.key, 0, 0, task, 0), model.runner.costs.of(Shape.of(task))
    return Enqueue(submit, Origin(front_end=0, call=0, caller="caller"), cost, is_whole_call=False)


def test_a_model_with_long_steps_and_short_pauses_gets_only_its_half():
    steady, bursty, inbox = copying("steady"), copying("bursty"), Inbox()
    burst = enqueue(bursty, copy([END] * 100))

    def answer(report):
        """The bursty model's client sends a request when the last has ended."""
        if report.news:
            inbox.put(burst)

    def clock():
        return steady.clock() + bursty.clock()

    engine = Engine(steady.maps, inbox, answer, clock)
    inbox.put(Runners([steady.runner, bursty.runner]))
    inbox.put(enqueue(steady, copy(sentence(900))))
    while steady.clock() < 1:  # A late start earns no credit.
        engine.turn()
    inbox.put(burst)
    while steady.clock() < 2:
        engine.turn()
    assert 0.95 <= bursty.clock() <= 1.1
