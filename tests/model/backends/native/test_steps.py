"""The native loop of steps, on a model whose next token hangs only on its last."""

import math

import pytest
import torch

from heedful_model import _native
from heedful_model.backends.native import NativeOps
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules

VOCABULARY, END = 40, 39
COUNTING = list(range(1, VOCABULARY))


class Counter:
    """It counts up from 0 until it reaches the end token."""

    def __init__(self, runtime, source, slots=1000):
        ops, states = NativeOps(runtime, None), torch.eye(VOCABULARY)
        decoder = ops.embedding(states, 1, None, None)(_native.Program(runtime, 0)).program
        self._network = ops.output(9 * states.roll(1, 0), None), decoder
        self.searches = _native.Searches(slots, 64, VOCABULARY, [END], False)
        self.search = self.searches.create(source, Decoding((0,), Rules(99)), None, None, None)
        self.searches.start(self.search, 1)
        self.search.is_encoded = True
        assert self.run()[0] == ([1], [], [])  # A first token is news.

    def run(self, seconds=math.inf, interrupt=0):
        return self.searches.run(*self._network, 6, seconds, bytearray([interrupt]))


def test_it_steps_until_a_request_ends(runtime):
    counter = Counter(runtime, [END])
    news, (rows, seconds, drafted, accepted) = counter.run()
    assert (news, rows, len(seconds), drafted, accepted) == (([], [], [1]), [1] * 38, 38, 0, 0)
    assert counter.search.results()[0][0] == [0, *COUNTING]


def test_drafts_save_passes_and_are_counted(runtime):
    plain, drafting = Counter(runtime, [END]), Counter(runtime, [*range(1, 20), 5, *range(20, 40)])
    plain.run()
    _, (rows, _, drafted, accepted) = drafting.run()
    assert drafting.search.results() == plain.search.results()
    assert (len(rows) + accepted, len(rows) + drafted) == (38, sum(rows))
    assert drafted > accepted > 25


@pytest.mark.parametrize("reason", [{"seconds": 0}, {"interrupt": 1}])
def test_it_returns_after_one_pass_if_python_is_wanted(reason, int8):
    counter = Counter(int8, [END])
    news, (rows, *_) = counter.run(**reason)
    assert (news, rows, counter.search.length) == (([], [], []), [1], 3)


def test_a_draft_stops_at_the_allowed_length(int8):
    counter = Counter(int8, COUNTING)
    counter.search.allowed_length = 11
    assert (counter.run()[0], counter.search.length) == (([], [1], []), 11)
    assert counter.run()[1][0] == []


def test_it_returns_when_the_cache_is_full(int8):
    counter = Counter(int8, COUNTING, slots=len(COUNTING) + 9)
    assert counter.run()[0] == ([], [], [])
    assert (counter.searches.free_slots, counter.search.length) == (0, 10)
