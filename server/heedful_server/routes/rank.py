"""Rank: many candidates for one source, which share its encoder pass."""

from collections.abc import Generator, Iterator, Sequence
from itertools import chain

from heedful_model.errors import InputError
from heedful_server.frontend.call import Call
from heedful_server.frontend.endings import scored_together
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Items
from heedful_server.messages import Shape
from heedful_server.review.reviewer import Reviewer

_TOKENS_AT_ONCE = 2048  # of candidates, which lie end to end in one row of the engine's table


async def rank(call: Call) -> Items:
    if not call.request.targets:
        raise InputError("EMPTY_INPUT", "candidates is empty, but must hold at least one")
    reviewer, jobs = await call.in_slices(call.request.size, _read(call))
    groups = list(_groups(jobs, call.served.info.cache_slots))
    call.admit(Shape.of(scored_together(group)) for group in groups)
    results = chain.from_iterable(await call.each(groups, reviewer.score_together))
    return Items(dict(enumerate(map(reviewer.counted, results))))


def _read(call: Call) -> Generator[None, None, tuple[Reviewer, list[Job]]]:
    reviewer, jobs = Reviewer(call), []
    source = reviewer.parser.source(call.request.sources[0])
    for index, candidate in enumerate(call.request.targets):
        try:
            jobs.append(reviewer.parser.scoring(source, candidate))
        except InputError as error:
            raise InputError(error.reason, f"candidates[{index}]: {error}") from None
        yield
    if maps := jobs[0].task.maps:  # Each result has the encoder's map.
        sizes = (maps.size(len(source.ids), [len(x.task.decoding.prompt) - 1]) for x in jobs)
        maps.check_bytes(sum(sizes))
    return reviewer, jobs


def _groups(jobs: Sequence[Job], cache_slots: int) -> Iterator[list[Job]]:
    room = min(_TOKENS_AT_ONCE, cache_slots - len(jobs[0].task.source))
    group, tokens = list[Job](), 0
    for job in jobs:
        length = len(job.task.decoding.prompt) * max(1, len(job.endings))
        if group and tokens + length > room:
            yield group
            group, tokens = [], 0
        group.append(job)
        tokens += length
    yield group
