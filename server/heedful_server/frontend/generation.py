"""Generate and Score, whole or streamed."""

from collections.abc import Sequence
from functools import partial

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import parse_generate, parse_score


async def generate(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateRequest
) -> Reply:
    response, parse = pb.GenerateResponse(), partial(parse_generate, served, request)
    return Reply(response, (await pipeline.answer(call, served, parse, response.result)).maps)


async def score(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.ScoreRequest
) -> Reply:
    response, parse = pb.ScoreResponse(), partial(parse_score, served, request)
    return Reply(response, (await pipeline.answer(call, served, parse, response.result)).maps)


async def stream_generate(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.StreamGenerateRequest
) -> None:
    characters = tokens = 0  # that have been sent

    async def send_rest(text: str, ids: Sequence[int]) -> None:
        nonlocal characters, tokens
        piece = pb.Piece(text=text[characters:], token_ids=ids[tokens:])
        characters, tokens = len(text), len(ids)
        if piece.token_ids or piece.text:
            await call.send(pb.StreamGenerateResponse(piece=piece))

    async def on_progress(ids: Sequence[int]) -> None:
        await send_rest(served.tokenizer.stable_text(ids), ids)

    last, parse = pb.StreamGenerateResponse(), partial(parse_generate, served, request)
    reply = await pipeline.answer(call, served, parse, last.result, on_progress)
    call.keep(reply.attention_bytes)
    await send_rest(last.result.hypotheses[0].text, last.result.hypotheses[0].token_ids)
    await call.send(last)
    for chunk in reply.chunks():
        await call.send(pb.StreamGenerateResponse(chunk=chunk))


async def stream_score(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.StreamScoreRequest
) -> None:
    first, parse = pb.StreamScoreResponse(), partial(parse_score, served, request)
    reply = await pipeline.answer(call, served, parse, first.result)
    call.keep(reply.attention_bytes)
    await call.send(first)
    for chunk in reply.chunks():
        await call.send(pb.StreamScoreResponse(chunk=chunk))
