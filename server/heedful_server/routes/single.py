"""Generate and Score, whole or streamed."""

from collections.abc import Sequence
from functools import partial

from heedful_model.tokenizer.stream import TextStream
from heedful_server.frontend.call import Call, OnProgress
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Piece, Result
from heedful_server.messages import Shape
from heedful_server.review.reviewer import Reviewer


async def answer(call: Call, on_progress: OnProgress | None = None) -> Result:
    def read() -> tuple[Reviewer, Job]:
        reviewer = Reviewer(call)
        return reviewer, reviewer.parser.job(0)

    reviewer, job = await call.compute(call.request.size, read)
    call.admit([Shape.of(job.task)])
    return reviewer.counted(await reviewer.run(job, on_progress))


async def stream(call: Call) -> None:
    if call.request.targets:  # A score has no pieces.
        return await call.send(await answer(call))
    skips = call.request.skip_special_tokens
    text_so_far = TextStream(partial(call.served.tokenizer.stable_text, skip_special_tokens=skips))
    characters = tokens = 0  # that have been sent

    async def send(text: str, ids: Sequence[int]) -> None:
        nonlocal characters, tokens
        characters, tokens = characters + len(text), tokens + len(ids)
        if text or ids:
            await call.send(Piece(text, ids))

    async def on_progress(ids: Sequence[int]) -> None:
        await send(text_so_far.add(new := ids[tokens:]), new)

    result = await answer(call, on_progress)
    await send(result.best.text[characters:], result.best.token_ids[tokens:])
    return await call.send(result)
