"""Tries again where an output looks wrong, by means that suit any model and any language."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import product

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_model.segmentation.layout import has_words
from heedful_model.segmentation.scripts import space_between
from heedful_model.segmentation.sentences import halves
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.review import edits
from heedful_server.review.attempts import Attempt, Trial, Verdict
from heedful_server.review.capitals import with_acronyms
from heedful_server.review.citations import sentence_spans

_BEAMS = 4
_MARGIN = 0.3  # of doubt, by which a later attempt must be better
_PLAIN_FAULTS = {pb.WARNING_KIND_NUMBER, pb.WARNING_KIND_UNTRANSLATED}
_SHORT, _DOUBTFUL = 12, -1  # words; and doubt, which is a risk of 0.27
_MOST_PIECES, _LEAST_WORDS_TO_HALVE = 8, 10
_DASH = re.compile(r"^[-–—](?!\d)\s*")  # not a minus sign
_OPENING, _CLOSING = re.compile(r'^["„“«»]\s?'), re.compile(r'\s?["“”«»](?=[.!?]?$)')


async def repair(trial: Trial, first: Attempt) -> tuple[Attempt, str]:
    """The best attempt, and the method that gave it. That is empty for the first."""
    if first.verdict.evidence.is_copy and trial.may_be_copied:
        return first, ""
    best, method, text, ordinary = first, "", trial.text, trial.ordinary_text
    for name, retry in _METHODS.items():
        if not (ordinary if name == "case" else _is_worth_a_try(trial, first, best, name)):
            continue
        with suppress(InputError):  # The changed request passes a limit that the first kept.
            if other := await retry(trial, ordinary or text):
                if _is_better(other.verdict, best.verdict):
                    best, other, method = other, best, name
                trial.pipeline.release(trial.call, other.reply.requests)
    for output in best.result.hypotheses if ordinary and method else ():
        restore = partial(with_acronyms, output.text, text, trial.served.tokenizer)
        output.text = await trial.compute(restore)
    return best, method


def _is_better(new: Verdict, old: Verdict) -> bool:
    """A model is surest of itself when it copies, so less doubt is not enough."""
    if (new.faults - old.faults) & _PLAIN_FAULTS:
        return False
    is_copied = new.evidence.is_copy and not new.evidence.may_be_copied
    if is_copied and (old.evidence.is_copy or pb.WARNING_KIND_ADDITION not in old.faults):
        return False  # A name may be copied, but only in place of an invention.
    return new.cost < old.cost - _MARGIN


def _is_worth_a_try(trial: Trial, first: Attempt, best: Attempt, method: str) -> bool:
    verdict = best.verdict
    if verdict.evidence.is_cut and pb.WARNING_KIND_REPETITION not in verdict.faults:
        return False  # The caller's own limit ended it.
    if method == "beams":
        return bool(verdict.findings)
    # Beams can make an invention fluent, so a short sentence is framed whatever they gave.
    is_short = len(verdict.evidence.source.words) <= _SHORT and bool(first.verdict.findings)
    is_wrong = bool(verdict.faults) or verdict.doubt > _DOUBTFUL
    return trial.task == pb.TASK_TRANSLATE and (
        is_wrong or (is_short and (method == "dash" or bool(verdict.findings)))
    )


async def _more_beams(trial: Trial, text: str) -> Attempt | None:
    """Also chooses among the beams by the check, unless the caller wants them all."""
    parsed = trial.read(text)
    decoding, limit = parsed.task.decoding, trial.served.limits.max_beams
    beams = min(max(_BEAMS, decoding.beams), limit)
    chooses = decoding.results == 1 and not parsed.task.maps
    if decoding.sampling or beams == 1 or (beams <= decoding.beams and not chooses):
        return None
    decoding = decoding._replace(beams=beams, results=beams if chooses else decoding.results)
    result, reply = await trial.run(parsed._replace(task=parsed.task._replace(decoding=decoding)))
    edits.move_source(result, edits.shifted(trial.parsed.source.start))
    outputs = result.hypotheses if chooses else result.hypotheses[:1]
    verdicts = await trial.compute(lambda: list(map(trial.judge, outputs)))
    index = min(range(len(verdicts)), key=lambda i: verdicts[i].cost)
    if chooses:
        del result.hypotheses[index + 1 :], result.hypotheses[:index]
    return Attempt(result, reply, verdicts[index])


async def _after_a_dash(trial: Trial, text: str) -> Attempt | None:
    """A small model may answer a short sentence from its training data, but not dialogue."""
    return await _framed(trial, "- ", text, "", [_DASH])


async def _in_quotes(trial: Trial, text: str) -> Attempt | None:
    return await _framed(trial, '- "', text, '"', [_DASH, _OPENING, _CLOSING])


async def _framed(
    trial: Trial, before: str, text: str, after: str, echoes: list[re.Pattern[str]]
) -> Attempt | None:
    """`echoes` find the frame in an output, from which it is taken off."""
    if any(echo.search(text.strip()) for echo in echoes):
        return None  # Its own marks could not be told from the frame's.
    result, reply = await trial.run(trial.read(before + text + after))
    start = trial.parsed.source.start
    edits.move_source(result, edits.within(len(before), len(before) + len(text), to=start))
    for output, echo in product(result.hypotheses, echoes):
        if found := echo.search(output.text):
            edits.remove(output, *found.span())
    return await _judged(trial, result, reply)


async def _in_pieces(trial: Trial, text: str) -> Attempt | None:
    """By sentences or, if there is only one, in halves."""
    task, offset = trial.parsed.task, trial.parsed.source.start
    if task.maps or task.decoding.results > 1 or len(task.decoding.prompt) > 1:
        return None  # These cannot be joined.
    spans = sentence_spans(text, (0, len(text)), trial.how.source_language)
    if len(spans) == 1 and len(text.split()) >= _LEAST_WORDS_TO_HALVE:
        spans = halves(text, *spans[0])
    if not (1 < len(spans) <= _MOST_PIECES and all(has_words(text[a:b]) for a, b in spans)):
        return None
    requests = [trial.read(text[start:end]) for start, end in spans]
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(_piece(trial, parsed)) for parsed in requests]
    joined = pb.Result()
    for (start, _), piece in zip(spans, running, strict=True):
        if not (result := piece.result()):
            return None
        edits.move_source(result, edits.shifted(offset + start))
        _append(joined, result)
    if len(joined.hypotheses[0].token_ids) >= task.decoding.rules.max_length:
        return None
    return await _judged(trial, joined, Reply(joined))


async def _piece(trial: Trial, parsed: ParsedRequest) -> pb.Result | None:
    with suppress(InputError):
        return (await trial.run(parsed))[0]
    return None


def _append(joined: pb.Result, piece: pb.Result) -> None:
    """Merging joins the lists of two messages, and keeps the other fields of the later."""
    if joined.hypotheses:
        whole, output = joined.hypotheses[0], piece.hypotheses.pop()
        before = whole.text + space_between(whole.text, output.text)
        edits.move_output(output, edits.shifted(len(before)))
        output.text, output.score = before + output.text, whole.score + output.score
        whole.MergeFrom(output)
    joined.MergeFrom(piece)


async def _as_it_is(trial: Trial, text: str) -> Attempt:
    result, reply = await trial.run(trial.read(text))
    edits.move_source(result, edits.shifted(trial.parsed.source.start))
    return await _judged(trial, result, reply)


async def _judged(trial: Trial, result: pb.Result, reply: Reply) -> Attempt:
    return Attempt(result, reply, await trial.compute(lambda: trial.judge(result.hypotheses[0])))


_METHODS: dict[str, Callable[[Trial, str], Awaitable[Attempt | None]]] = {
    "case": _as_it_is,  # Every method is given the text in ordinary case.
    "beams": _more_beams,
    "dash": _after_a_dash,
    "quotes": _in_quotes,
    "pieces": _in_pieces,
}
