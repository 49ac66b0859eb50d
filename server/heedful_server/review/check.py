"""Holds an output to its task."""

import math
from collections.abc import Callable, Iterator
from statistics import fmean

from heedful_server.frontend.results import Finding
from heedful_server.review.coverage import additions, omissions
from heedful_server.review.evidence import Evidence, Side
from heedful_server.review.numbers import changed_numbers
from heedful_server.review.wording import copied_capitals, copies, repetitions

_CHECKS: dict[str, list[Callable[[Evidence], Iterator[Finding]]]] = {
    "translate": [omissions, additions, changed_numbers, repetitions, copies],
    "summarize": [additions, changed_numbers, repetitions],
    "answer": [repetitions],
    "other": [repetitions],
}
# The three signals fail in different places. Each weight is one over its signal's standard
# deviation, on translations of mixed quality.
_SUPPORT, _SURPRISE, _REPEATS = 5.5, 2.2, 16
_CAPITALS = 5  # offsets the firm links and likely tokens of a text in capitals that was copied
_USUAL_SUPPORT = 0.6
_EVEN_ODDS, _STEEPNESS = 0.3, 1.5  # They place the risk on its scale, and change no order.


def findings(evidence: Evidence) -> list[Finding]:
    checks = _CHECKS[evidence.task]
    return [
        x
        for check in checks
        if not (check is omissions and evidence.is_cut)
        for x in check(evidence)
    ]


def doubt(evidence: Evidence) -> float:
    """The log-odds of the risk."""
    source, target = evidence.source, evidence.target
    support, repeats = _USUAL_SUPPORT, max(0, _repeated(target) - _repeated(source))
    if evidence.task == "translate":
        support = (target.support + min(source.support, target.support)) / 2
        repeats = abs(_repeated(target) - _repeated(source))
    elif evidence.task == "summarize":
        support = target.support
    if not (source.words or target.words):
        support = _USUAL_SUPPORT
    signals = (
        _SURPRISE * math.sqrt(fmean(evidence.surprise)) - _SUPPORT * support + _REPEATS * repeats
    )
    if evidence.task == "translate":
        signals += _CAPITALS * copied_capitals(evidence)
    return _STEEPNESS * (signals - _EVEN_ODDS)


def risk(doubt: float) -> float:
    return 1 / (1 + math.exp(-doubt))


def _repeated(side: Side) -> float:
    return len(side.repeats) / max(1, len(side.words))
