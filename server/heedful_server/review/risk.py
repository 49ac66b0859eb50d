"""The one order of badness, which `risk`, the report and repair all follow.

Outputs with a plain fault come first, then those that are only doubted, and then the rest. Within
each group, the order is by cost: a doubt that is drawn from links and log-probabilities, plus an
amount for each kind of warning.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from heedful_server.frontend.request import TaskKind
from heedful_server.frontend.results import Finding, Gravity
from heedful_server.review.evidence import Evidence, Side

_RISKS = {Gravity.NOTE: (0, 0.5), Gravity.DOUBT: (0.5, 0.6), Gravity.FAULT: (0.6, 1)}
_COST_OF_A_KIND = 1.5
# The signals fail in different places. Each weight is in proportion to one over its signal's
# standard deviation, on translations of mixed quality.
_SUPPORT, _SURPRISE, _REPEATS = 8.25, 3.3, 24
_FOREIGN = 10  # A model is sure of a copy, and links it firmly. This makes up for that.
_USUAL_SUPPORT, _EVEN_ODDS = 0.6, 0.45
_LEAST_SURPRISE = 1e-4


class Badness(NamedTuple):
    """More is worse."""

    gravity: Gravity  # of its gravest warning
    cost: float

    @staticmethod
    def of(doubt: float, findings: Sequence[Finding]) -> "Badness":
        gravity = max((x.gravity for x in findings), default=Gravity.NOTE)
        kinds = {x.kind for x in findings if x.gravity > Gravity.NOTE}
        return Badness(gravity, doubt + _COST_OF_A_KIND * len(kinds))

    @property
    def risk(self) -> float:
        least, most = _RISKS[self.gravity]
        return least + (most - least) / (1 + math.exp(-self.cost))


def doubt(evidence: Evidence, task: TaskKind, findings: Sequence[Finding]) -> float:
    """How wrong an output seems, as log-odds."""
    source, target = evidence.source, evidence.target
    if task == "answer":  # It is right or wrong as a whole, and is too short for links to say much.
        return math.log(max(_LEAST_SURPRISE, sum(evidence.surprise)))
    is_linked = task != "other" and (source.words or target.words)
    repeats = _repeated(target) - _repeated(source)
    return (
        _SURPRISE * math.sqrt(fmean(evidence.surprise))
        - _SUPPORT * (target.support if is_linked else _USUAL_SUPPORT)
        + _REPEATS * (abs(repeats) if task == "translate" else max(0, repeats))
        + _FOREIGN * _foreign(target, findings)
        - _EVEN_ODDS
    )


def _repeated(side: Side) -> float:
    return len(side.repeats) / max(1, len(side.words))


def _foreign(target: Side, findings: Sequence[Finding]) -> float:
    """The share of the output that was copied, or is in the wrong language."""
    faults = (x for x in findings if x.gravity == Gravity.FAULT)
    spans = [x.target for x in faults if x.kind in ("untranslated", "language") and x.target]
    foreign = (word for span in spans for word in target.words_within(span))
    return sum(word.letters for word in set(foreign)) / max(1, target.letters)
