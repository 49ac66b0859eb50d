"""Fills the holes that the unknown token leaves in an output."""

import re

from heedful_server.review import edits
from heedful_server.review.attempts import Attempt, Trial
from heedful_server.review.plain import holes

_MOST_HOLES, _MOST_CAPITALS = 8, 40
_MARGIN = 1  # nats, by which one letter must be likelier than every other
_BEFORE, _AFTER = re.compile(r"\w*$"), re.compile(r"\w*")


async def with_holes_filled(trial: Trial, attempt: Attempt) -> Attempt:
    """A hole that it is unsure of stays, and keeps its warning."""
    output, *others = attempt.result.hypotheses
    found = holes(trial.call.served.tokenizer, trial.job, output)[:_MOST_HOLES]
    for token, (start, end) in reversed(found):
        text = output.text
        if start == end and (
            missing := _copied(trial, text, start) or await _capital(trial, text, start)
        ):
            output = edits.with_inserted(output, start, missing, token)
    if output is attempt.result.best:
        return attempt
    result, verdict, _ = await trial.judged(attempt.result._replace(hypotheses=[output, *others]))
    methods = tuple(dict.fromkeys([*attempt.methods, "letters"]))
    # Its tokens are the same, and so is the doubt of them.
    return Attempt(result, verdict._replace(doubt=attempt.verdict.doubt), methods)


def _copied(trial: Trial, text: str, hole: int) -> str | None:
    """What the source has between the same letters, as in a name."""
    source, around = trial.job.source, _around(text, hole, hole)
    found = {
        source.text[start:end]
        for start, end in source.unknown_spans
        if any(around) and _is_same_word(_around(source.text, start, end), around)
    }
    return found.pop() if len(found) == 1 else None


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    before, after = _BEFORE.search(text[max(0, start - 30) : start]), _AFTER.match(text, end)
    return before[0] if before else "", after[0] if after else ""


def _is_same_word(a: tuple[str, str], b: tuple[str, str]) -> bool:
    """The ending may differ, by case or number."""
    return a[0] == b[0] and a[1][:4] == b[1][:4]


async def _capital(trial: Trial, text: str, hole: int) -> str | None:
    """T5 has ö but no Ö. The model says which small letter it would begin the word with."""
    tokenizer, (before, rest) = trial.call.served.tokenizer, _around(text, hole, hole)
    capitals, decoding = tokenizer.missing_capitals, trial.job.task.decoding
    if before or not rest[:1].islower() or not 1 < len(capitals) <= _MOST_CAPITALS:
        return None
    forced = [*filter(None, [decoding.rules.forced_first])]
    opening = " ".join(text[:hole].split(" ")[-6:])  # The last few words are context enough.
    targets = [
        forced + tokenizer.encode_target_prefix(opening + x.lower() + rest) for x in capitals
    ]
    scores = await trial.likelihoods(decoding.prompt[0], targets)
    (best, capital), (second, _), *_ = sorted(zip(scores, capitals, strict=True), reverse=True)
    return capital if best - second >= _MARGIN else None
