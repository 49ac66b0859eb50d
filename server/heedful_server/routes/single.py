"""Generate and Score, whole or streamed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer.stream import TextStream
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import OnProgress, Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import (
    Parser,
    generate_parser,
    score_parser,
    skips_special_tokens,
)
from heedful_server.review.reviewer import Reviewer


async def generate(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateRequest
) -> Reply:
    return await _answer(pipeline, call, served, generate_parser, request, pb.GenerateResponse())


async def score(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.ScoreRequest
) -> Reply:
    return await _answer(pipeline, call, served, score_parser, request, pb.ScoreResponse())


async def stream_generate(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.StreamGenerateRequest
) -> None:
    skips = skips_special_tokens(request.output)
    stream = TextStream(partial(served.tokenizer.stable_text, skip_special_tokens=skips))
    characters = tokens = 0  # that have been sent

    async def send(text: str, ids: Sequence[int]) -> None:
        nonlocal characters, tokens
        characters, tokens = characters + len(text), tokens + len(ids)
        if text or ids:
            await call.send(
                Reply(pb.StreamGenerateResponse(piece=pb.Piece(text=text, token_ids=ids)))
            )

    async def on_progress(ids: Sequence[int]) -> None:
        await send(stream.add(news := ids[tokens:]), news)

    last = pb.StreamGenerateResponse()
    reply = await _answer(pipeline, call, served, generate_parser, request, last, on_progress)
    best = last.result.hypotheses[0]
    await send(best.text[characters:], best.token_ids[tokens:])
    await _send_in_chunks(call, reply, pb.StreamGenerateResponse)


async def stream_score(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.StreamScoreRequest
) -> None:
    reply = await _answer(pipeline, call, served, score_parser, request, pb.StreamScoreResponse())
    await _send_in_chunks(call, reply, pb.StreamScoreResponse)


async def _answer(
    pipeline: Pipeline,
    call: Call,
    served: ServedModel,
    parser: Callable[[ServedModel, Any], Parser],
    request: Any,
    response: Any,
    on_progress: OnProgress | None = None,
) -> Reply:
    """Fills in the response's `result`."""
    size, reviewer = call.exchange.size, Reviewer(pipeline, call, served, request)
    with served.queue.place(call.origin, size):
        parsed = await pipeline.parse(call, size, lambda: parser(served, request)(request))
        reply = await reviewer.run(parsed, response.result, on_progress)
    reply.message = response
    return reply


async def _send_in_chunks(call: Call, reply: Reply, kind: Any) -> None:
    await call.send(Reply(reply.message))
    for chunk in reply.chunks():
        await call.send(Reply(kind(chunk=chunk)))
