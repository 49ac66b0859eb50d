"""Runs a call's requests, and gives each result its warnings and whatever else was asked for."""

from collections.abc import Iterable, Sequence
from typing import Any

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import invalid_option
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import OnProgress, Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.monitoring.metrics import series
from heedful_server.review import check, glossary
from heedful_server.review.attempts import Attempt, Trial, Verdict
from heedful_server.review.citations import cite
from heedful_server.review.evidence import Finding
from heedful_server.review.letters import fill_holes
from heedful_server.review.plain import plain_findings
from heedful_server.review.repair import repair
from heedful_server.review.task import infer_task
from heedful_server.review.terms import Glossary, Term

_UNCALIBRATED = (
    "this model's alignment is not calibrated, so omissions, additions and citations are rough, and"
    " the risk serves only to compare its own outputs; `heedful calibrate` mends that"
)
_UNKNOWN_TASK = "the task could not be told, so only repetition was checked; set `task`"


class Reviewer:
    """Make it before the request is parsed: it asks for the evidence that it needs."""

    def __init__(
        self,
        pipeline: Pipeline,
        call: Call,
        served: ServedModel,
        request: Any,
        *,
        repairs: bool = False,
    ) -> None:
        """`repairs` holds unless the request says otherwise."""
        self._pipeline, self._call, self._served = pipeline, call, served
        output: pb.OutputOptions = request.output
        if output.task not in pb.Task.values():
            raise invalid_option(f"task is {output.task}, which is not a value of Task")
        decoding: pb.DecodingOptions = getattr(request, "decoding", None) or pb.DecodingOptions()
        repairs = decoding.repair if decoding.HasField("repair") else repairs
        self._glossary = Glossary(decoding.glossary) if decoding.glossary else None
        self._how, self._task, self._cites = request.input, output.task, output.cite
        self._repairs, self._checks = repairs, repairs or output.check
        self._keeps_alignment, self._keeps_logprobs = output.align, output.logprobs
        self._judges = bool(self._checks or self._cites or self._glossary)
        if self._judges:
            output.align = output.logprobs = True

    async def run(
        self,
        parsed: ParsedRequest,
        result: pb.Result,
        on_progress: OnProgress | None = None,
        *,
        follow_up: bool = False,
        keeps_alignment: bool = False,
    ) -> Reply:
        """As `Pipeline.run`. An output that may yet be replaced has no progress to report."""
        on_progress = None if self._repairs or self._glossary else on_progress
        reply = await self._pipeline.run(
            self._call, self._served, parsed, result, on_progress, follow_up=follow_up
        )
        reply = await self._review(parsed, result, reply)
        self._drop_evidence(parsed, result, keeps_alignment)
        return reply

    async def score_together(
        self, scored: Sequence[tuple[ParsedRequest, pb.Result]], *, follow_up: bool
    ) -> None:
        await self._pipeline.score_together(self._call, self._served, scored, follow_up=follow_up)
        for parsed, result in scored:
            await self._review(parsed, result, Reply(result))
            self._drop_evidence(parsed, result, keeps_alignment=False)

    async def _review(self, parsed: ParsedRequest, result: pb.Result, reply: Reply) -> Reply:
        findings: list[Finding] = []
        if self._judges:
            instruction = parsed.source.prefix + parsed.source.text[: parsed.source.start]
            task = self._task or infer_task(self._served, self._how, instruction)
            trial = Trial(self._pipeline, self._call, self._served, self._how, parsed, task)
            verdict = await trial.compute(lambda: trial.judge(result.hypotheses[0]))
            terms = await self._terms(trial)
            _, reply, verdict = await self._improve(trial, Attempt(result, reply, verdict), terms)
            await self._write_verdict(result, trial, verdict)
            findings += verdict.findings if self._checks else []
            findings += glossary.findings(verdict.evidence, terms)
        plain = plain_findings(self._served.tokenizer, parsed, result.hypotheses[0])
        self.warn(result.warnings, [*plain, *findings])
        return reply

    def warn(self, warnings: Any, findings: Iterable[Finding]) -> None:
        """Adds to a message's `warnings`, and counts them."""
        for finding in findings:
            warning = warnings.add(kind=finding.kind, message=finding.message)
            for span, place in ((finding.source, warning.source), (finding.target, warning.target)):
                if span:
                    place.start, place.end = span
            kind = pb.WarningKind.Name(finding.kind).removeprefix("WARNING_KIND_").lower()
            series(self._pipeline.metrics.warnings, self._served.info.name, kind).inc()

    async def _terms(self, trial: Trial) -> list[Term]:
        if not (terms := self._glossary):
            return []
        source = trial.parsed.source
        return await trial.compute(lambda: [*terms.find(source.text, source.start)])

    async def _improve(self, trial: Trial, first: Attempt, terms: Sequence[Term]) -> Attempt:
        """Leaves the best attempt in the first one's result."""
        result, first_text = first.result, first.result.hypotheses[0].text
        best, method = await repair(trial, first) if self._repairs else (first, "")
        methods = [method] if method and best.result.hypotheses[0].text != first_text else []
        _, reply, verdict = best = await glossary.use_terms(trial, best, terms)
        if best is not first:
            best.result.timings.queue_seconds = result.timings.queue_seconds
            reply.move_to(result)
        if self._repairs and await fill_holes(trial, result.hypotheses[0]):
            verdict = await trial.compute(lambda: trial.judge(result.hypotheses[0]))
            methods.append("letters")
        if methods:
            result.repair.method, result.repair.first_text = "+".join(methods), first_text
        for method in methods:
            series(self._pipeline.metrics.repairs, self._served.info.name, method).inc()
        return Attempt(result, reply, verdict)

    async def _write_verdict(self, result: pb.Result, trial: Trial, verdict: Verdict) -> None:
        if self._checks:
            result.risk, result.task = check.risk(verdict.cost), trial.task
        if self._cites:
            result.citations.extend(
                await trial.compute(lambda: [*cite(verdict.evidence, self._how)])
            )
        if self._checks and trial.task == pb.TASK_OTHER and not self._task:
            result.caveat = _UNKNOWN_TASK
        elif (self._checks or self._cites) and not self._served.calibration.calibrated:
            result.caveat = _UNCALIBRATED

    def _drop_evidence(
        self, parsed: ParsedRequest, result: pb.Result, keeps_alignment: bool
    ) -> None:
        for output in result.hypotheses if self._judges else ():
            if not (keeps_alignment or self._keeps_alignment):
                output.ClearField("alignment")
                output.ClearField("spans")
            if parsed.generates and not self._keeps_logprobs:
                output.ClearField("logprobs")
                if parsed.task.decoding.beams == 1:
                    output.ClearField("score")
