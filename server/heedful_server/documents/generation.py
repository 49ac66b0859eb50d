"""GenerateDocument: reads the document, runs its sentences a few at a time, and writes it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.segments import Steps
from heedful_server.documents.splitting import Document, check_size, read_document
from heedful_server.documents.writing import write_document
from heedful_server.frontend.call import Call
from heedful_server.frontend.languages import use_own_codes
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.frontend.workers import Workers
from heedful_server.messages import Origin
from heedful_server.review.reviewer import Reviewer
from heedful_server.review.task import infer_task

RunSentence: TypeAlias = Callable[[ParsedRequest, pb.Result, bool], Awaitable[None]]

_SLICE_SECONDS = 0.002


async def generate_document(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateDocumentRequest
) -> Reply:
    task = _task(served, request)
    response = pb.GenerateDocumentResponse(request_id=call.id, task=task)
    document = Document.of(request, task)
    reviewer = Reviewer(pipeline, call, served, request, repairs=task == pb.TASK_TRANSLATE)
    accepted = False

    async def run(parsed: ParsedRequest, result: pb.Result, has_marks: bool) -> None:
        nonlocal accepted
        follow_up, accepted = accepted, True  # Only its first request can be refused.
        reply = await reviewer.run(parsed, result, follow_up=follow_up, keeps_alignment=has_marks)
        reply.inline_maps()

    with served.queue.place(call.origin, call.exchange.size):
        await in_slices(read_document(served, request, document), pipeline.splitting, call.origin)
        with served.queue.holding(call.origin, max(0, document.places - 1)):
            await answer_document(served, document, response, run)
        writing = write_document(document, response, reviewer.warn)
        await in_slices(writing, pipeline.splitting, call.origin)
    response.format = request.format or pb.FORMAT_TEXT
    return Reply(response)


def _task(served: ServedModel, request: pb.GenerateDocumentRequest) -> pb.Task.ValueType:
    use_own_codes(served, how := request.input)
    instruction = how.prefix or served.tokenizer.instruction_in(request.text[:100].lstrip())
    return request.output.task or infer_task(served, how, instruction)


async def in_slices(steps: Steps[None], workers: Workers, origin: Origin) -> None:
    """So that documents take turns, and can be cancelled."""

    def do_some() -> bool:
        until = time.monotonic() + _SLICE_SECONDS
        return any(time.monotonic() > until for _ in steps)

    while await workers.run(origin, do_some):
        pass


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
            await run(sentence.parsed, result, sentence.bare.has_marks)
            size += result.ByteSize()
            check_size(served, size, has_maps=bool(sentence.parsed.task.maps))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(document.places):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
