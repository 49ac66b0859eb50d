"""GenerateDocument: runs the sentences a few at a time, and joins their outputs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.segmentation.scripts import space_between
from heedful_server.documents.splitting import Document, Sentence, check_size, read_document
from heedful_server.documents.strays import drop_dash, keeps_a_figure
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest

RunSentence: TypeAlias = Callable[[ParsedRequest, pb.Result], Awaitable[None]]


async def generate_document(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateDocumentRequest
) -> Reply:
    response = pb.GenerateDocumentResponse(request_id=call.id)

    accepted = False

    async def run(parsed: ParsedRequest, result: pb.Result) -> None:
        nonlocal accepted
        follow_up, accepted = accepted, True  # Only its first request can be refused.
        (await pipeline.run(call, served, parsed, result, follow_up=follow_up)).inline_maps()

    with served.queue.place(call.origin, call.exchange.size):
        document = await read_document(served, request, pipeline.splitting, call.origin)
        with served.queue.holding(call.origin, max(0, document.places - 1)):
            await answer_document(served, document, response, run)
    return Reply(response)


async def answer_document(
    served: ServedModel,
    document: Document,
    response: pb.GenerateDocumentResponse,
    run: RunSentence,
) -> None:
    """`run` takes one sentence through the engine. If one fails, the others are cancelled."""
    waiting, size = iter(document.sentences), 0

    async def work() -> None:
        nonlocal size
        for sentence in waiting:
            result = response.sentences.add().result
            await _answer_sentence(sentence, result, run)
            size += result.ByteSize()
            check_size(served, size, has_maps=bool(sentence.parsed.task.maps))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(document.places):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    await asyncio.to_thread(_join, document, response)


async def _answer_sentence(sentence: Sentence, result: pb.Result, run: RunSentence) -> None:
    parsed, dashed = sentence.parsed, sentence.dashed
    await run(parsed, result)
    if dashed and not keeps_a_figure(dashed.text, result):
        second = pb.Result()
        await run(
            parsed._replace(source=dashed, task=parsed.task._replace(source=dashed.ids)), second
        )
        if keeps_a_figure(dashed.text, second):
            drop_dash(second)
            result.CopyFrom(second)


def _join(document: Document, response: pb.GenerateDocumentResponse) -> None:
    parts: list[str] = []
    read = written = 0
    for sentence, message in zip(document.sentences, response.sentences, strict=True):
        start, end = sentence.locate(0, sentence.end - sentence.start)
        output = message.result.hypotheses[0].text
        # Chinese sentences have no space between them, but their translations may need one.
        gap = document.text[read:start] or space_between(parts[-1] if parts else "", output)
        parts += gap, output
        written += len(gap)
        message.source.start, message.source.end = start, end
        message.target.start, message.target.end = written, written + len(output)
        _move_spans(message.result, sentence, written)
        read, written = end, written + len(output)
    response.text = "".join(parts) + document.text[read:]


def _move_spans(result: pb.Result, sentence: Sentence, output_start: int) -> None:
    links = [link for output in result.hypotheses for link in output.alignment.links]
    for span in _set(result.source_spans, result.unknown_spans, (link.source for link in links)):
        span.start, span.end = sentence.locate(span.start, span.end)
    tokens = (output.spans for output in result.hypotheses)
    for span in _set(*tokens, (link.target for link in links)):
        span.start += output_start
        span.end += output_start


def _set(*groups: Iterable[pb.Span]) -> Iterator[pb.Span]:
    return (span for spans in groups for span in spans if span.HasField("end"))
