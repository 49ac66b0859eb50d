"""Fills the holes that the unknown token leaves in an output."""

import re
from functools import lru_cache

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.resolve import given
from heedful_model.decoding.task import Task
from heedful_model.tokenizer import Tokenizer
from heedful_server.review import edits
from heedful_server.review.attempts import Trial
from heedful_server.review.plain import holes

_MOST_HOLES, _MOST_CAPITALS = 8, 40
_MARGIN = 1  # nats, by which one letter must be likelier than every other
_BEFORE, _AFTER = re.compile(r"\w*$"), re.compile(r"\w*")


async def fill_holes(trial: Trial, output: pb.Hypothesis) -> bool:
    """Whether it filled any. A hole that it is unsure of stays, and keeps its warning."""
    tokenizer, filled = trial.served.tokenizer, 0
    for token, (start, end) in reversed(holes(tokenizer, trial.parsed, output)[:_MOST_HOLES]):
        if start == end:
            missing = _copied(trial, output.text, start) or await _capital(
                trial, output.text, start
            )
            if missing:
                edits.insert(output, start, missing, token)
                filled += 1
    return bool(filled)


def _copied(trial: Trial, text: str, hole: int) -> str | None:
    """What the source has between the same letters, as in a name."""
    source, around = trial.parsed.source, _around(text, hole, hole)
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
    served, (before, rest) = trial.served, _around(text, hole, hole)
    capitals = _missing_capitals(served.tokenizer)
    if before or not rest[:1].islower() or not 1 < len(capitals) <= _MOST_CAPITALS:
        return None
    prompt = trial.parsed.task.decoding.prompt
    forced = trial.parsed.task.decoding.rules.forced_first
    opening = " ".join(text[:hole].split(" ")[-6:])  # The last few words are context enough.
    targets = []
    for capital in capitals:
        ids = served.tokenizer.encode_target_prefix(opening + capital.lower() + rest)
        decoding = given(served.info.defaults, [*filter(None, [forced]), *ids], prompt[0])
        task = Task(trial.parsed.task.source, decoding)
        targets.append(trial.parsed._replace(task=task, generates=False))
    (best, capital), (second, _), *_ = sorted(
        zip(await trial.score(targets), capitals, strict=True), reverse=True
    )
    return capital if best - second >= _MARGIN else None


@lru_cache(maxsize=4)
def _missing_capitals(tokenizer: Tokenizer) -> list[str]:
    """The Latin ones whose small letters the vocabulary has."""
    pairs = ((x, x.lower()) for x in map(chr, range(0xC0, 0x250)) if x.isupper())
    return [
        a for a, b in pairs if len(b) == 1 and tokenizer.word_runs(b) and not tokenizer.word_runs(a)
    ]
