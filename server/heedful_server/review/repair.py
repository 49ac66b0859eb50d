"""Tries again where an output looks wrong, by means that suit any model and any language."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import reduce

from heedful_model.errors import InputError
from heedful_model.segmentation.layout import has_words
from heedful_model.segmentation.scripts import space_between
from heedful_model.segmentation.sentences import halves
from heedful_server.frontend.results import Hypothesis, Result
from heedful_server.review import edits
from heedful_server.review.attempts import Attempt, Trial
from heedful_server.review.capitals import with_acronyms
from heedful_server.review.check import Verdict
from heedful_server.review.evidence import sentence_spans
from heedful_server.review.letters import with_holes_filled
from heedful_server.review.task import Expectation

_BEAMS = 4
_MARGIN = 0.3  # of cost, by which a later attempt must be better
_MORE_COPIED = 0.2  # of an output. Even a good translation shares a few words with its source.
_NEVER_ADDED = {"number", "untranslated", "language"}
_MENDABLE = {"omission", "addition", "repetition", *_NEVER_ADDED}
_SHORT, _DOUBTFUL = 12, -1.5  # words; doubt
_MOST_PIECES, _LEAST_WORDS_TO_HALVE = 8, 10
_DASH = re.compile(r"^[-–—](?!\d)\s*")  # not a minus sign
_OPENING, _CLOSING = re.compile(r'^["„“«»]\s?'), re.compile(r'\s?["“”«»](?=[.!?]?$)')


async def repair(trial: Trial, first: Attempt) -> Attempt:
    """The least bad of the attempts."""
    expected = trial.expected
    if expected.task == "translate" and first.verdict.evidence.is_copy and expected.may_be_copied:
        return first
    best, text = await with_holes_filled(trial, first), expected.ordinary_text or expected.text
    for name, retry in _METHODS.items():
        if not _is_worth_a_try(trial, first.verdict, best.verdict, name):
            continue
        with suppress(InputError):  # The changed request passes a limit that the first kept.
            if other := await retry(trial, text):
                other = await with_holes_filled(trial, other._replace(methods=(name,)))
                if _is_better(other.verdict, best.verdict, expected):
                    best, other = other, best
                trial.call.release(other.result)
    if not (expected.ordinary_text and set(best.methods) & _METHODS.keys()):
        return best

    def restored(output: Hypothesis) -> Hypothesis:
        return output._replace(text=with_acronyms(output.text, expected.text, expected.tokenizer))

    outputs = await trial.compute(lambda: list(map(restored, best.result.hypotheses)))
    return best._replace(result=best.result._replace(hypotheses=outputs))


def _is_better(new: Verdict, old: Verdict, expected: Expectation) -> bool:
    """It must have a lower risk, by a margin, and must not trade one fault for a plainer one."""
    if (new.faults - old.faults) & _NEVER_ADDED:
        return False
    if expected.task == "translate":
        # A model is surest of itself when it copies, so a copy always seems better than it is.
        is_copy = new.evidence.is_copy and not expected.may_be_copied
        copies_more = new.evidence.copied_share > old.evidence.copied_share + _MORE_COPIED
        if is_copy or copies_more or old.evidence.kept_code - new.evidence.kept_code:
            return False
    return new.badness < old.badness and new.badness.cost < old.badness.cost - _MARGIN


def _is_worth_a_try(trial: Trial, first: Verdict, verdict: Verdict, method: str) -> bool:
    if method == "case":
        return bool(trial.expected.ordinary_text)
    if verdict.evidence.is_cut and "repetition" not in verdict.faults:
        return False  # The caller's own limit ended it.
    if method == "shorter":  # A minimum that the caller set is kept.
        return "length" in verdict.faults and trial.call.request.search.min_new_tokens is None
    if method == "beams":
        return any(finding.kind in _MENDABLE for finding in verdict.findings)
    # Beams can make an invention fluent, so a short sentence is framed whatever they gave.
    was_invented = "addition" in first.faults and len(first.evidence.source.words) <= _SHORT
    is_wrong = was_invented or bool(verdict.faults & _MENDABLE) or verdict.doubt > _DOUBTFUL
    return is_wrong and trial.expected.task == "translate"


async def _more_beams(trial: Trial, text: str) -> Attempt | None:
    """Also chooses among the beams by the check, unless the caller wants them all."""
    job = trial.parser.reworded(trial.job, text)
    decoding, limit = job.task.decoding, trial.call.served.limits.max_beams
    beams = min(max(_BEAMS, decoding.beams), limit)
    chooses = decoding.results == 1 and not job.task.maps
    if decoding.sampling or beams == 1 or (beams <= decoding.beams and not chooses):
        return None
    decoding = decoding._replace(beams=beams, results=beams if chooses else decoding.results)
    result = await trial.call.run(job.with_decoding(decoding))
    result = edits.with_source_moved(result, edits.shifted(trial.job.source.start))
    choices = [result._replace(hypotheses=[x]) for x in result.hypotheses] if chooses else [result]
    attempts = [await trial.judged(choice) for choice in choices]
    return min(attempts, key=lambda attempt: attempt.verdict.badness.cost)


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

    def unframed(output: Hypothesis) -> Hypothesis:
        for echo in echoes:
            if found := echo.search(output.text):
                output = edits.without(output, *found.span())
        return output

    result = await trial.call.run(trial.parser.reworded(trial.job, before + text + after))
    move = edits.within(len(before), len(before) + len(text), to=trial.job.source.start)
    result = edits.with_source_moved(result, move)
    return await trial.judged(result._replace(hypotheses=list(map(unframed, result.hypotheses))))


async def _in_pieces(trial: Trial, text: str) -> Attempt | None:
    """By sentences or, if there is only one, in halves."""
    task, offset = trial.job.task, trial.job.source.start
    if task.maps or task.decoding.results > 1 or len(task.decoding.prompt) > 1:
        return None  # These cannot be joined.
    spans = sentence_spans(text, (0, len(text)), trial.parser.source_language)
    if len(spans) == 1 and len(text.split()) >= _LEAST_WORDS_TO_HALVE:
        spans = halves(text, *spans[0])
    if not (1 < len(spans) <= _MOST_PIECES and all(has_words(text[a:b]) for a, b in spans)):
        return None
    jobs = [trial.parser.reworded(trial.job, text[start:end]) for start, end in spans]
    results = await trial.call.each(jobs, trial.call.run)
    moves = [edits.shifted(offset + start) for start, _ in spans]
    joined = reduce(_joined, map(edits.with_source_moved, results, moves))
    is_too_long = len(joined.best.token_ids) >= task.decoding.rules.max_length
    return None if is_too_long else await trial.judged(joined)


def _joined(first: Result, second: Result) -> Result:
    """One result for two sources, whose spans are already those of the whole."""
    a = first.best
    opening = a.text + space_between(a.text, second.best.text)
    b = edits.output_moved(second.best, edits.shifted(len(opening)))
    output = b._replace(
        text=opening + b.text,
        token_ids=[*a.token_ids, *b.token_ids],
        logprobs=[*a.logprobs, *b.logprobs],
        alternatives=[*a.alternatives, *b.alternatives],
        score=a.score + b.score,
        spans=[*a.spans, *b.spans],
        links=[*a.links, *b.links],
    )
    return second._replace(
        hypotheses=[output],
        source_token_ids=[*first.source_token_ids, *second.source_token_ids],
        source_spans=[*first.source_spans, *second.source_spans],
        unknown_spans=[*first.unknown_spans, *second.unknown_spans],
    )


async def _with_no_minimum(trial: Trial, text: str) -> Attempt:
    decoding = trial.job.task.decoding
    decoding = decoding._replace(rules=decoding.rules._replace(min_length=0))
    return await trial.judged(await trial.call.run(trial.job.with_decoding(decoding)))


async def _as_it_is(trial: Trial, text: str) -> Attempt:
    result = await trial.call.run(trial.parser.reworded(trial.job, text))
    return await trial.judged(
        edits.with_source_moved(result, edits.shifted(trial.job.source.start))
    )


_METHODS: dict[str, Callable[[Trial, str], Awaitable[Attempt | None]]] = {
    "case": _as_it_is,  # Every method is given the text in ordinary case.
    "shorter": _with_no_minimum,
    "beams": _more_beams,
    "dash": _after_a_dash,
    "quotes": _in_quotes,
    "pieces": _in_pieces,
}
