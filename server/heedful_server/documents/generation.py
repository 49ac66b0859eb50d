"""GenerateDocument: reads the document, runs its sentences a few at a time, and writes it."""

import asyncio
import time
from functools import partial

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.languages import Languages
from heedful_server.documents.splitting import Document, Sentence, check_size
from heedful_server.documents.steps import Steps
from heedful_server.documents.translation import Attempt, Output, Translator, attempt_of
from heedful_server.documents.writing import write_document
from heedful_server.frontend.call import Call
from heedful_server.frontend.languages import use_own_codes
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.workers import Workers
from heedful_server.messages import Origin
from heedful_server.review.reviewer import Reviewer
from heedful_server.review.task import infer_task

_SLICE_SECONDS = 0.002
_QUICK_MARKS = 12  # A sentence with more is drafted on a thread.


async def generate_document(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.GenerateDocumentRequest
) -> Reply:
    asked = request.input.target_language
    use_own_codes(served, how := request.input)
    instruction = how.prefix or served.tokenizer.instruction_in(request.text[:100].lstrip())
    task = request.output.task or infer_task(served, how, instruction)
    languages = Languages.of(served, how, asked) if task == pb.TASK_TRANSLATE else Languages()
    document = Document(served, request, task, languages)
    reviewer = Reviewer(
        pipeline,
        call,
        served,
        request,
        repairs=task == pb.TASK_TRANSLATE,
        needs_evidence=document.is_exact,
    )
    accepted = False

    async def run(sentence: Sentence) -> Attempt:
        nonlocal accepted
        follow_up, accepted = accepted, True  # Only its first request can be refused.
        reply = await reviewer.review(sentence.parsed, result := pb.Result(), follow_up=follow_up)
        reply.inline_maps()
        draft = partial(attempt_of, document, sentence, result, reply)
        is_quick = sentence.work * len(result.hypotheses) <= _QUICK_MARKS
        attempt = draft() if is_quick else await pipeline.splitting.run(call.origin, draft)
        reviewer.drop_evidence(sentence.parsed, result)
        return attempt

    translator = Translator(document, run, lambda reply: pipeline.release(call, reply.requests))
    response = pb.GenerateDocumentResponse(request_id=call.id, task=task)
    with served.queue.place(call.origin, call.exchange.size):
        await in_slices(document.read(), pipeline.splitting, call.origin)
        with served.queue.holding(call.origin, max(0, document.places - 1)):
            outputs = await _translate_all(served, translator)
        writing = write_document(document, outputs, response, reviewer.count)
        await in_slices(writing, pipeline.splitting, call.origin)
    return Reply(response)


async def in_slices(steps: Steps[None], workers: Workers, origin: Origin) -> None:
    """So that documents take turns, and can be cancelled."""

    def do_some() -> bool:
        until = time.monotonic() + _SLICE_SECONDS
        return any(time.monotonic() > until for _ in steps)

    while await workers.run(origin, do_some):
        pass


async def _translate_all(served: ServedModel, translator: Translator) -> list[Output]:
    """In no order. If one sentence fails, the others are cancelled."""
    waiting, outputs, size = iter(translator.document.sentences), list[Output](), 0

    async def work() -> None:
        nonlocal size
        for sentence in waiting:
            for output in await translator.translate(sentence):
                outputs.append(output)
                size += output.result.ByteSize()
                check_size(served, size, has_maps=bool(sentence.parsed.task.maps))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(translator.document.places):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return outputs
