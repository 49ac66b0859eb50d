"""How the engine shares its time between models, on a clock that only steps advance."""

import threading
from types import SimpleNamespace

from heedful_server import engine as engine_module
from heedful_server.engine import Engine


class Lane:
    """Each job is one step of `cost` seconds. Its client sends the next when it has the answer."""

    def __init__(self, clock, cost, on_step):
        self.clock, self.cost, self.on_step = clock, cost, on_step
        self.jobs = self.seconds = 0

    @property
    def busy(self):
        return self.jobs > 0

    def add(self, jobs):
        self.jobs += jobs

    def step(self):
        self.jobs -= 1
        self.seconds += self.cost
        self.clock.now += self.cost
        self.on_step()


def test_a_model_with_long_steps_and_short_pauses_gets_only_its_half(monkeypatch):
    clock, done = SimpleNamespace(now=1), threading.Event()
    monkeypatch.setattr(engine_module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def after_steady_step():
        if steady.seconds == 100:  # a late start earns no credit
            engine.submit(bursty, 1)
        if not steady.busy:
            done.set()

    steady = Lane(clock, 1, after_steady_step)
    bursty = Lane(clock, 10, lambda: steady.busy and engine.submit(bursty, 1))
    engine = Engine([steady, bursty])
    engine.submit(steady, 300)
    assert done.wait(60)
    assert 190 <= bursty.seconds <= 220
