"""Generate, Score and Encode for one source, whole or streamed."""

from collections.abc import Callable, Sequence
from functools import partial

from heedful_model.tokenizer.stream import TextStream
from heedful_server.frontend.call import Call
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Piece, Result
from heedful_server.frontend.steering import MatchedStream
from heedful_server.messages import Shape
from heedful_server.review.reviewer import Reviewer


async def answer(call: Call) -> Result:
    reviewer, job = await _admitted(call)
    return reviewer.counted(await reviewer.run(job))


async def stream(call: Call) -> None:
    if call.request.targets:  # A score has no pieces.
        return await call.send(await answer(call))
    reviewer, job = await _admitted(call)
    text_of, characters, tokens = _text_stream(call, job), 0, 0  # that have been sent

    async def send(text: str, ids: Sequence[int]) -> None:
        nonlocal characters, tokens
        characters, tokens = characters + len(text), tokens + len(ids)
        if text or ids:
            await call.send(Piece(text, ids))

    async def on_progress(ids: Sequence[int]) -> None:
        assert text_of
        await send(await call.compute(job.size_to_read, partial(text_of, new := ids[tokens:])), new)

    result = reviewer.counted(await reviewer.run(job, text_of and on_progress))
    await send(result.best.text[characters:], result.best.token_ids[tokens:])
    return await call.send(result)


async def _admitted(call: Call) -> tuple[Reviewer, Job]:
    def read() -> tuple[Reviewer, Job]:
        reviewer = Reviewer(call)
        return reviewer, reviewer.parser.job(0)

    reviewer, job = await call.compute(call.request.size_to_parse, read)
    call.admit([Shape.of(job.task)])
    return reviewer, job


def _text_stream(call: Call, job: Job) -> Callable[[Sequence[int]], str] | None:
    """From new ids to new text. A choice or a span has none that is certain before its end."""
    tokenizer, skips = call.served.tokenizer, job.skip_special_tokens
    if not (constraint := job.constraint):
        return TextStream(partial(tokenizer.stable_text, skip_special_tokens=skips)).add
    if constraint.passage or not constraint.compiled:
        return None
    return MatchedStream(tokenizer, constraint.compiled).add
