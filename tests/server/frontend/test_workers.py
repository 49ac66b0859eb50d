"""The threads for text are shared between callers."""

import asyncio
from types import SimpleNamespace

import pytest

from heedful_server.frontend import workers
from heedful_server.messages import Priority


@pytest.fixture
def served(monkeypatch):
    """Runs each caller's jobs one after another, all on one thread. Gives the order of service."""
    clock, order = SimpleNamespace(now=0), []
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def work(name, seconds):
        clock.now += seconds
        order.append(name)

    async def caller(pool, name, jobs, seconds, priority=Priority.NORMAL):
        for _ in range(jobs):
            await pool.run(
                (name[0], priority), workers.INLINE_SIZE + 1, lambda: work(name[0], seconds)
            )

    async def run(callers):
        pool = workers.Workers(threads=1)
        await asyncio.gather(*(caller(pool, *each) for each in callers))
        return "".join(order)

    return lambda *callers: asyncio.run(run(callers))


def test_a_caller_with_many_calls_gets_no_more_time_than_one_with_a_few(served):
    order = served(*[("a", 10, 1)] * 10, *[("b", 10, 1)] * 2)
    assert order[:30].count("b") in (14, 15)


def test_long_jobs_get_fewer_turns(served):
    order = served(*[("a", 10, 5)] * 2, *[("b", 50, 1)] * 2)
    assert 4 <= order[:30].count("a") <= 6


def test_low_work_gives_way_but_goes_on(served):
    order = served(*[("a", 20, 1, Priority.LOW)] * 2, *[("b", 40, 1)] * 2)
    assert 3 <= order[:45].count("a") <= 7
