"""Runs a call's jobs, and gives each result its warnings and whatever else was asked for."""

from collections.abc import Sequence

from heedful_server.frontend.call import Call, OnProgress
from heedful_server.frontend.parser import Job, Parser
from heedful_server.frontend.results import Repair, Result
from heedful_server.review import check, glossary
from heedful_server.review.attempts import Attempt, Trial
from heedful_server.review.citations import cite
from heedful_server.review.letters import with_holes_filled
from heedful_server.review.plain import plain_findings
from heedful_server.review.repair import repair
from heedful_server.review.task import infer_task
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
        return await self._reviewed(job, await self._call.run(job, on_progress))

    async def score_together(self, jobs: Sequence[Job]) -> list[Result]:
        results = await self._call.score_together(jobs)
        return [await self._reviewed(*pair) for pair in zip(jobs, results, strict=True)]

    def counted(self, result: Result) -> Result:
        """Adds a result that is final to the metrics."""
        self._call.entry.count_review(result.warnings, result.repair)
        return result

    async def _reviewed(self, job: Job, result: Result) -> Result:
        if self._judges:
            result = await self._judged(job, result)
        plain = list(plain_findings(self._call.served.tokenizer, job, result.best))
        return result._replace(warnings=[*plain, *result.warnings]) if plain else result

    async def _judged(self, job: Job, first: Result) -> Result:
        request, parser, source = self._call.request, self.parser, job.source
        task = request.task or infer_task(parser, source.prefix + source.text[: source.start])
        trial, terms = Trial(self._call, parser, job, task), list[Term]()
        if known := self.glossary:
            terms = await trial.compute(lambda: list(known.find(source.text, source.start)))
        result, verdict = await self._improved(trial, await trial.judged(first), terms)
        evidence, warnings = verdict.evidence, list(glossary.findings(verdict.evidence, terms))
        if self._checks:
            warnings = verdict.findings + warnings
            result = result._replace(risk=check.risk(verdict.cost), task=task)
        if request.cite:
            languages = parser.source_language, parser.target_language
            citations = await trial.compute(lambda: list(cite(evidence, *languages)))
            result = result._replace(citations=citations)
        caveat = ""
        if self._checks and task == "other" and not request.task:
            caveat = _UNKNOWN_TASK
        elif (self._checks or request.cite) and not parser.served.info.calibration.calibrated:
            caveat = _UNCALIBRATED
        return result._replace(warnings=warnings, caveat=caveat)

    async def _improved(self, trial: Trial, first: Attempt, terms: Sequence[Term]) -> Attempt:
        """Repairs the output, puts the glossary's terms in, and fills its holes."""
        original = first.result
        best, method = await repair(trial, first) if self._repairs else (first, "")
        methods = [method] if method and best.result.best.text != original.best.text else []
        result, verdict = await glossary.use_terms(trial, best, terms)
        if (
            self._repairs
            and (filled := await with_holes_filled(trial, result.best)) is not result.best
        ):
            result, verdict = await trial.judged(
                result._replace(hypotheses=[filled, *result.hypotheses[1:]])
            )
            methods.append("letters")
        result = result._replace(
            repair=Repair("+".join(methods), original.best.text) if methods else None,
            timings=result.timings._replace(queue_seconds=original.timings.queue_seconds),
            is_ranked=original.is_ranked,
        )
        return Attempt(result, verdict)
