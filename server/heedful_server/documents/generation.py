"""GenerateDocument: runs the sentences a few at a time, and joins their outputs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.segmentation.scripts import space_between
from heedful_server.documents.splitting import Document, check_size, read_document
from heedful_server.frontend.call import Call
from heedful_server.frontend.languages import use_own_codes
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.review import edits
from heedful_server.review.reviewer import Reviewer
from heedful_server.review.task import infer_task

RunSentence: TypeAlias = Callable[[ParsedRequest, pb.Result], Awaitable[None]]


async def generate_document(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateDocumentRequest
) -> Reply:
    response = pb.GenerateDocumentResponse(request_id=call.id)
    response.task = task = _task(served, request)
    reviewer = Reviewer(pipeline, call, served, request, repairs=task == pb.TASK_TRANSLATE)
    accepted = False

    async def run(parsed: ParsedRequest, result: pb.Result) -> None:
        nonlocal accepted
        follow_up, accepted = accepted, True  # Only its first request can be refused.
        (await reviewer.run(parsed, result, follow_up=follow_up)).inline_maps()

    with served.queue.place(call.origin, call.exchange.size):
        document = await read_document(served, request, pipeline.splitting, call.origin)
        with served.queue.holding(call.origin, max(0, document.places - 1)):
            await answer_document(served, document, response, run)
    return Reply(response)


def _task(served: ServedModel, request: pb.GenerateDocumentRequest) -> pb.Task.ValueType:
    use_own_codes(served, how := request.input)
    instruction = how.prefix or served.tokenizer.instruction_in(request.text[:100].lstrip())
    return request.output.task or infer_task(served, how, instruction)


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
            await run(sentence.parsed, result)
            size += result.ByteSize()
            check_size(served, size, has_maps=bool(sentence.parsed.task.maps))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(document.places):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    await asyncio.to_thread(_join, document, response)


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
        edits.move_source(message.result, sentence.locate)
        edits.move_target(message.result, edits.shifted(written))
        response.warnings.extend(message.result.warnings)
        read, written = end, written + len(output)
    response.text = "".join(parts) + document.text[read:]
