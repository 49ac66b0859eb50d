"""Runs a source, as it is or changed, and judges what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from heedful_model.decoding.resolve import given
from heedful_model.decoding.task import Task
from heedful_server.frontend.call import Call
from heedful_server.frontend.parser import Job, Parser
from heedful_server.frontend.request import TaskKind
from heedful_server.frontend.results import Finding, Hypothesis, Result
from heedful_server.review import check
from heedful_server.review.capitals import LONGEST_ACRONYM, in_ordinary_case
from heedful_server.review.evidence import Evidence
from heedful_server.review.prose import is_prose

T = TypeVar("T")

_FAULT = 1.5  # what each kind of fault adds to an attempt's doubt


class Verdict(NamedTuple):
    evidence: Evidence
    findings: list[Finding]
    doubt: float

    @property
    def faults(self) -> set[str]:
        """The kinds of those findings that point at something, and are not only a doubt."""
        return {finding.kind for finding in self.findings if not finding.is_vague}

    @property
    def cost(self) -> float:
        return self.doubt + _FAULT * len({finding.kind for finding in self.findings})


class Attempt(NamedTuple):
    """Its spans are in the caller's text, whatever the model was given."""

    result: Result
    verdict: Verdict


@dataclass(frozen=True)
class Trial:
    """One source under review."""

    call: Call
    parser: Parser
    job: Job
    task: TaskKind

    @cached_property
    def text(self) -> str:
        """The source, without any instruction that it begins with."""
        return self.job.source.text[self.job.source.start :]

    @cached_property
    def may_be_copied(self) -> bool:
        """Whether it is not prose, or is as short as POST, which may be a code or a word."""
        is_short = self.text.isupper() and sum(map(str.isalpha, self.text)) <= LONGEST_ACRONYM
        return is_short or not is_prose(self.text, self.call.served.tokenizer)

    @cached_property
    def ordinary_text(self) -> str | None:
        """For a text in capitals that is being translated, the same in ordinary case."""
        if self.task != "translate":
            return None
        return in_ordinary_case(self.text, self.call.served.tokenizer)

    def judge(self, output: Hypothesis) -> Verdict:
        evidence = Evidence.of(self.job.source, output, self.task, is_own=self.job.generates)
        is_shouted = bool(self.ordinary_text) and not self.may_be_copied
        evidence = replace(evidence, may_be_copied=self.may_be_copied, is_shouted=is_shouted)
        return Verdict(evidence, check.findings(evidence), check.doubt(evidence))

    async def judged(self, result: Result) -> Attempt:
        return Attempt(result, await self.compute(lambda: self.judge(result.best)))

    async def compute(self, work: Callable[[], T]) -> T:
        """On a thread, if the source is long."""
        return await self.call.compute(len(self.job.source.text), work)

    async def likelihoods(self, start: int, targets: Sequence[Sequence[int]]) -> list[float]:
        """The log-probability of each of these outputs for the source, after this start token."""
        source, defaults = self.job.source, self.call.served.info.defaults
        jobs = [Job(Task(source.ids, given(defaults, ids, start)), source) for ids in targets]
        return [result.best.score for result in await self.call.score_together(jobs)]
