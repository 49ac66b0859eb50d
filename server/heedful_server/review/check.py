"""Holds an output to its task."""

from collections.abc import Iterator
from typing import NamedTuple

from heedful_server.frontend.results import Finding, Gravity
from heedful_server.review.answers import unfounded
from heedful_server.review.coverage import additions, guesswork, invention, omissions
from heedful_server.review.evidence import Evidence
from heedful_server.review.language import wrong_language
from heedful_server.review.numbers import changed_numbers
from heedful_server.review.risk import Badness
from heedful_server.review.task import Expectation
from heedful_server.review.wording import copies, repetitions

# Nothing in the other text answers to what was left out or invented.
_IN_BOTH_TEXTS = {"unknown_output", "repetition", "untranslated", "language"}


class Verdict(NamedTuple):
    evidence: Evidence
    findings: list[Finding]
    doubt: float

    @property
    def faults(self) -> set[str]:
        """The kinds of those findings that point at something, and are not only a doubt."""
        return {finding.kind for finding in self.findings if finding.gravity == Gravity.FAULT}

    @property
    def badness(self) -> Badness:
        return Badness.of(self.doubt, self.findings)


def findings(evidence: Evidence, expected: Expectation) -> Iterator[Finding]:
    match expected.task:
        case "translate":
            yield from wrong_language(evidence, expected)
            yield from copies(evidence, expected)
            yield from changed_numbers(evidence, is_whole=not evidence.is_cut)
            yield from () if evidence.is_cut else omissions(evidence, expected.tokenizer)
            confidence = expected.parser.served.info.calibration.confidence
            added = [*additions(evidence)] or [*invention(evidence)]
            yield from added or guesswork(evidence, confidence)
        case "summarize":
            yield from changed_numbers(evidence, is_whole=False)
            yield from additions(evidence)
        case "answer":
            yield from unfounded(evidence, expected.question)
    yield from repetitions(evidence)


def in_both_texts(finding: Finding, evidence: Evidence) -> Finding:
    """Gives a finding that has a place in the output the place in the source that led to it."""
    if finding.source or not finding.target or finding.kind not in _IN_BOTH_TEXTS:
        return finding
    return finding._replace(source=evidence.origin_of(finding.target))
