"""Runs a source, as it is or changed, and judges what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from heedful_model.decoding.resolve import given
from heedful_model.decoding.task import Task
from heedful_server.frontend.call import Call
from heedful_server.frontend.parser import Job, Parser
from heedful_server.frontend.results import Hypothesis, Result
from heedful_server.review import check, risk
from heedful_server.review.check import Verdict
from heedful_server.review.evidence import Evidence
from heedful_server.review.plain import plain_findings
from heedful_server.review.task import Expectation

T = TypeVar("T")


class Attempt(NamedTuple):
    """Its spans are in the caller's text, whatever the model was given."""

    result: Result
    verdict: Verdict
    methods: tuple[str, ...] = ()  # of repair, by which it was got


@dataclass(frozen=True)
class Trial:
    """One source under review."""

    call: Call
    job: Job
    expected: Expectation
    checks: bool  # or else a verdict has only the warnings that every result gets

    @property
    def parser(self) -> Parser:
        return self.expected.parser

    def judge(self, output: Hypothesis) -> Verdict:
        evidence = Evidence.of(self.job.source, output, is_own=self.job.generates)
        found = list(plain_findings(self.job, output, self.expected))
        found += check.findings(evidence, self.expected) if self.checks else ()
        found = [check.in_both_texts(finding, evidence) for finding in found]
        return Verdict(evidence, found, risk.doubt(evidence, self.expected.task, found))

    async def judged(self, result: Result) -> Attempt:
        return Attempt(result, await self.compute(lambda: self.judge(result.best)))

    async def compute(self, work: Callable[[], T]) -> T:
        """On a thread, if the source is long."""
        return await self.call.compute(len(self.job.source.text), work)

    async def likelihoods(self, start: int, targets: Sequence[Sequence[int]]) -> list[float]:
        """The log-probability of each of these outputs for the source, after this start token."""
        source, defaults = self.job.source, self.call.served.info.defaults
        task = partial(Task, source.ids, masked_heads=self.job.task.masked_heads)
        jobs = [Job(task(given(defaults, ids, start)), source) for ids in targets]
        return [result.best.score for result in await self.call.score_together(jobs)]
