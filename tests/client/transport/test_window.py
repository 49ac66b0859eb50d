"""The window's rules, with no server: each test decides when an input is answered."""

import itertools
import random
from types import SimpleNamespace

import pytest

from heedful._transport import window
from heedful._transport.window import Window


@pytest.fixture(autouse=True)
def quick_input(monkeypatch):
    monkeypatch.setattr(window, "LINGER", 3600)


class Endless:
    """Runs 0, 1, 2... through a window. Each input is its own result."""

    def __init__(self, concurrency):
        self.operation = SimpleNamespace(check=lambda value: value)
        self.outcomes, self.in_flight, self.sizes, self.given = {}, set(), [], []
        self._inputs = itertools.count()
        timer = SimpleNamespace(cancel=lambda: None)
        self.window = Window(self, concurrency, False, lambda *_: timer)

    def send(self, inputs):
        self.in_flight |= inputs.keys()
        self.sizes.append(len(inputs))

    def answer(self, positions):
        self.outcomes |= {position: position for position in positions}
        self.in_flight -= set(positions)

    def run(self):
        while not self.window.is_stalled() or not self.sizes:
            for _ in self.window.turn():
                self.window.add(next(self._inputs))
            self.given += self.window.ready()


@pytest.mark.parametrize(
    ("concurrency", "size"), [(1, 1), (5, 2), (32, 8), (512, 128), (2000, 128)]
)
def test_the_server_is_kept_nearly_full_with_whole_batches(concurrency, size):
    endless, draw = Endless(concurrency), random.Random(0)
    for _ in range(30):
        endless.run()
        assert concurrency - size < len(endless.in_flight) <= concurrency
        oldest, *others = sorted(endless.in_flight)
        endless.answer([oldest, *draw.sample(others, draw.randint(0, len(others)) // 3)])
    assert set(endless.sizes) == {size}
    assert endless.given == list(range(len(endless.given))) != []


def test_work_goes_on_behind_a_slow_input_but_only_so_far():
    endless, bound = Endless(2), 2 * window.LOOK_AHEAD
    for _ in range(2 * bound):
        endless.run()
        endless.answer(endless.in_flight - {0})
    assert (sum(endless.sizes), endless.given) == (bound, [])
    endless.answer([0])
    endless.run()
    assert endless.given == list(range(bound))
