"""The engine's loop, on a clock that only decoder passes advance."""

import queue
from collections import Counter
from types import SimpleNamespace

from heedful_server.engine import loop
from heedful_server.messages import Cancel, Submit
from tests.server.engine.fake import END, copy, copying


def test_a_model_with_long_steps_and_short_pauses_gets_only_its_half(monkeypatch):
    used, inbox = Counter(), queue.SimpleQueue()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=used.total))
    steady, bursty = copying("steady"), copying("bursty")
    steady.backend.on_decode = lambda _: used.update(steady=1)
    bursty.backend.on_decode = lambda _: used.update(bursty=10)

    def answer(report):
        """The bursty model's client starts late, and sends a request when the last has ended."""
        if report.endings or (used["steady"], used["bursty"]) == (100, 0):
            inbox.put(Submit(1, "bursty", copy([END]), 0, streams=False))

    engine = loop.Engine([steady.runner, bursty.runner], inbox, answer)
    inbox.put(Submit(0, "steady", copy([7] * 299 + [END]), 0, streams=True))
    monkeypatch.setattr("heedful_server.engine.runner.time", SimpleNamespace(monotonic=used.total))
    while used["steady"] < 300:
        engine.turn()
    assert 190 <= used["bursty"] <= 220


def test_reports_come_only_with_news_and_a_cancelled_request_gets_no_ending():
    model, inbox, reports = copying(), queue.SimpleQueue(), []
    engine = loop.Engine([model.runner], inbox, reports.append)
    inbox.put(Submit(0, "fake", copy([7] * 50), 0, streams=False))
    for _ in range(10):
        engine.turn()
    inbox.put(Cancel(0, "fake"))
    engine.turn()
    assert [(report.running, report.endings) for report in reports] == [(1, []), (0, [])]
    assert model.is_empty
