"""Rank: many candidates for one source, which share its encoder pass."""

from collections.abc import Iterator, Sequence

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest, target_parser
from heedful_server.review.reviewer import Reviewer

MAX_CANDIDATES = 1024
_TOKENS_AT_ONCE = 2048  # of candidates, which lie end to end in one row of the engine's table


async def rank(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.RankRequest
) -> Reply:
    if not (count := len(request.candidates)):
        raise InputError("EMPTY_INPUT", "candidates is empty, but must hold at least one")
    if count > MAX_CANDIDATES:
        raise InputError(
            "BATCH_TOO_LARGE", f"there are {count} candidates, and the limit is {MAX_CANDIDATES}"
        )
    reviewer, response, size = (
        Reviewer(pipeline, call, served, request),
        pb.RankResponse(),
        call.exchange.size,
    )
    with served.queue.place(call.origin, size):
        requests = await pipeline.parse(call, size, lambda: _parse(served, request))
        for index, group in enumerate(_groups(served, requests)):
            scored = [(parsed, response.results.add()) for parsed in group]
            await reviewer.score_together(scored, follow_up=index > 0)
    return Reply(response)


def _parse(served: ServedModel, request: pb.RankRequest) -> list[ParsedRequest]:
    read_source, parse = target_parser(served, request)
    source, requests = read_source(request), []
    for index, candidate in enumerate(request.candidates):
        try:
            requests.append(parse(source, candidate))
        except InputError as error:
            raise InputError(error.reason, f"candidates[{index}]: {error}") from None
    if maps := requests[0].task.maps:  # Each result has the encoder's map.
        sizes = (maps.size(len(source.ids), [len(x.task.decoding.prompt) - 1]) for x in requests)
        maps.check_bytes(sum(sizes))
    return requests


def _groups(
    served: ServedModel, requests: Sequence[ParsedRequest]
) -> Iterator[list[ParsedRequest]]:
    room = min(_TOKENS_AT_ONCE, served.info.cache_slots - len(requests[0].task.source))
    group, tokens = list[ParsedRequest](), 0
    for parsed in requests:
        length = len(parsed.task.decoding.prompt)
        if group and tokens + length > room:
            yield group
            group, tokens = [], 0
        group.append(parsed)
        tokens += length
    yield group
