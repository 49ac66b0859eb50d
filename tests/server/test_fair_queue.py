import random
from collections import Counter

import pytest

from heedful_server.fair_queue import FairQueue


@pytest.mark.parametrize("seed", range(10))
def test_parties_that_always_wait_get_equal_amounts_whatever_their_turns_cost(seed):
    rng, queue, served = random.Random(seed), FairQueue(), Counter()
    costs = {party: rng.uniform(1, 20) for party in "abcd"}
    for _ in range(1000):
        party = next(queue.turns(costs))
        queue.charge(party, costs[party])
        served[party] += costs[party]
    assert max(served.values()) - min(served.values()) <= max(costs.values())


def test_a_stream_of_newcomers_keeps_nobody_out():
    queue, served = FairQueue(), Counter()
    for newcomer in range(100):
        party = next(queue.turns([newcomer, "regular"]))
        queue.charge(party, 1)
        served[party == "regular"] += 1
    assert served[True] >= 40


def test_staying_away_earns_no_credit():
    queue = FairQueue()
    for waiting in [["a", "b"]] * 2 + [["a"]] * 100:
        queue.charge(next(queue.turns(waiting)), 1)
    order = []
    for _, party in zip(range(10), queue.turns(["a", "b"]), strict=False):
        queue.charge(party, 1)
        order.append(party)
    assert order.count("a") == 5
