"""The main process's questions to a real front-end process are never left waiting."""

import asyncio

from heedful_server.lifecycle import link
from heedful_server.lifecycle.child import Child


def with_child(trial):
    async def run():
        await (child := Child(0, relay=print)).start()
        try:
            return await asyncio.wait_for(trial(child), 60)
        finally:
            await child.stop()

    return asyncio.run(run())


def test_an_answer_that_comes_before_anything_waits_for_it_is_kept():
    async def trial(child):
        answer = child.ask(link.Scrape(), link.Samples)
        while not child.samples:
            await asyncio.sleep(0.01)
        return await answer

    assert "heedful_requests" in {family.name for family in with_child(trial).families}


def test_a_question_has_no_answer_if_the_front_end_dies_first_or_is_dead():
    async def trial(child):
        first = child.ask(link.Prepare([]), link.Prepared)
        child.process.kill()
        return await first, await child.ask(link.Scrape(), link.Samples)

    assert with_child(trial) == (None, None)
