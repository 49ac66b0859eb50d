"""Runs a call's jobs, and gives each result its warnings and whatever else was asked for."""

from collections.abc import Sequence
from contextlib import suppress

from heedful_model.errors import InputError
from heedful_server.frontend.call import Call, OnProgress
from heedful_server.frontend.parser import Job, Parser
from heedful_server.frontend.results import Citation, Repair, Result
from heedful_server.review import glossary, identifier
from heedful_server.review.answers import cite_answer
from heedful_server.review.attempts import Attempt, Trial
from heedful_server.review.citations import cite
from heedful_server.review.evidence import Evidence
from heedful_server.review.letters import with_holes_filled
from heedful_server.review.plain import plain_findings
from heedful_server.review.repair import repair
from heedful_server.review.task import Expectation
from heedful_server.review.terms import Term, compiled

_UNCALIBRATED = (
    "this model's alignment is not calibrated, so omissions, additions and citations are rough, and"
    " the risk serves only to compare its own outputs; `heedful calibrate` mends that"
)
_UNKNOWN_TASK = "the task could not be told, so only repetition was checked; set `task`"


class Reviewer:
    """Making one checks the request's options and compiles its glossary, which may take a while."""

    def __init__(self, call: Call, *, repairs: bool = False, needs_links: bool = False) -> None:
        """`repairs` holds unless the request says otherwise."""
        self._call, request = call, call.request
        self._repairs = repairs if request.repair is None else request.repair
        self._checks = self._repairs or request.check
        self._judges = bool(self._checks or request.cite or request.glossary)
        self.parser = Parser(call.served, request, align=self._judges or needs_links)
        self.glossary = request.glossary and compiled(request.glossary)

    async def run(self, job: Job, on_progress: OnProgress | None = None) -> Result:
        # An output that may yet be replaced has no progress to report.
        on_progress = None if self._repairs or self.glossary else on_progress
        result = await self._call.run(job, on_progress)
        if job.task.states:
            return result
        if job.constraint and not on_progress:
            result = await self._unsteered(job, result) or result
        return await self._reviewed(job, result)

    async def score_together(self, jobs: Sequence[Job]) -> list[Result]:
        results = await self._call.score_together(jobs)
        return [await self._reviewed(*pair) for pair in zip(jobs, results, strict=True)]

    def counted(self, result: Result) -> Result:
        """Adds a result that is final to the metrics."""
        self._call.entry.count_review(result.warnings, result.repair)
        if option := self._call.request.constraint:
            self._call.entry.count_constraint(option)
        return result

    async def _unsteered(self, job: Job, steered: Result) -> Result | None:
        """The free greedy output, if a mask forbade one of its tokens and yet its text matches."""
        decoding, steering = job.task.decoding, steered.best.steering
        if not (steering and steering.may_match_freely and decoding.is_greedy):
            return None
        with suppress(InputError):  # It may pass a limit that the steered output kept.
            free = await self._call.run(job.with_decoding(decoding._replace(is_masked=False)))
            steering = free.best.steering
            is_match = bool(steering and steering.is_match) and free.best.finish_reason == "eos"
            self._call.release(steered if is_match else free)
            return free if is_match else None
        return None

    async def _reviewed(self, job: Job, result: Result) -> Result:
        expected = Expectation(self.parser, job.source, self._call.request.task)
        if not self._judges:
            found = plain_findings(job, result.best, expected)
            plain = await self._call.compute(len(job.source.text), lambda: list(found))
            return result._replace(warnings=plain) if plain else result
        # A glossary needs the checks, to see whether a term has done damage.
        trial = Trial(self._call, job, expected, checks=self._checks or bool(self.glossary))
        return await self._judged(trial, result)

    async def _judged(self, trial: Trial, first: Result) -> Result:
        request, expected, source = self._call.request, trial.expected, trial.job.source
        task, terms = await trial.compute(lambda: expected.task), list[Term]()
        if trial.checks and task == "translate":
            await identifier.load()
        if known := self.glossary:
            terms = await trial.compute(lambda: list(known.find(source.text, source.start)))
        result, verdict, _ = await self._improved(trial, await trial.judged(first), terms)
        evidence, warnings, best = verdict.evidence, verdict.findings, result.best
        if self._checks:
            result = result._replace(doubt=verdict.doubt, task=task)
        else:
            warnings = await trial.compute(lambda: [*plain_findings(trial.job, best, expected)])
        if request.cite:
            citations = await trial.compute(lambda: _citations(evidence, expected))
            result = result._replace(citations=citations)
        caveat, is_calibrated = "", self._call.served.info.calibration.calibrated
        if self._checks and task == "other" and not request.task:
            caveat = _UNKNOWN_TASK
        elif (self._checks or request.cite) and not is_calibrated and task != "answer":
            caveat = _UNCALIBRATED
        warnings = [*warnings, *glossary.findings(evidence, terms)]
        return result._replace(warnings=warnings, caveat=caveat)

    async def _improved(self, trial: Trial, first: Attempt, terms: Sequence[Term]) -> Attempt:
        """Repairs the output, and puts the glossary's terms in."""
        original = first.result
        repaired = await repair(trial, first) if self._repairs else first
        best = await glossary.use_terms(trial, repaired, terms)
        if self._repairs and best is not repaired:  # What the model wrote anew may have holes.
            best = await with_holes_filled(trial, best)
        is_repaired = best.methods and best.result.best.text != original.best.text
        result = best.result._replace(
            repair=Repair("+".join(best.methods), original.best.text) if is_repaired else None,
            timings=best.result.timings._replace(queue_seconds=original.timings.queue_seconds),
            is_ranked=original.is_ranked,
        )
        return best._replace(result=result)


def _citations(evidence: Evidence, expected: Expectation) -> list[Citation]:
    if expected.task == "answer":
        return list(cite_answer(evidence, expected.question))
    return list(cite(evidence, expected.parser.source_language, expected.parser.target_language))
