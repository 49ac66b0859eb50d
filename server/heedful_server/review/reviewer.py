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
from heedful_server.review.evidence import Finding, add_warnings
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
        needs_evidence: bool = False,
    ) -> None:
        """`repairs` holds unless the request says otherwise.

        With `needs_evidence`, each result has links and log-probabilities even if it is not judged.
        """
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
        self._has_evidence = self._judges or needs_evidence
        if self._has_evidence:
            output.align = output.logprobs = True

    async def run(
        self, parsed: ParsedRequest, result: pb.Result, on_progress: OnProgress | None = None
    ) -> Reply:
        """As `Pipeline.run`, for a result that is sent as it is."""
        reply = await self.review(parsed, result, on_progress)
        self.drop_evidence(parsed, result)
        self.count(result.warnings, result.repair.method)
        return reply

    async def review(
        self,
        parsed: ParsedRequest,
        result: pb.Result,
        on_progress: OnProgress | None = None,
        *,
        follow_up: bool = False,
    ) -> Reply:
        """The result still has its evidence, and is not yet counted."""
        # An output that may yet be replaced has no progress to report.
        on_progress = None if self._repairs or self._glossary else on_progress
        reply = await self._pipeline.run(
            self._call, self._served, parsed, result, on_progress, follow_up=follow_up
        )
        return await self._review(parsed, result, reply)

    async def score_together(
        self, scored: Sequence[tuple[ParsedRequest, pb.Result]], *, follow_up: bool
    ) -> None:
        await self._pipeline.score_together(self._call, self._served, scored, follow_up=follow_up)
        for parsed, result in scored:
            await self._review(parsed, result, Reply(result))
            self.drop_evidence(parsed, result)
            self.count(result.warnings, result.repair.method)

    def drop_evidence(self, parsed: ParsedRequest, result: pb.Result) -> None:
        """Removes what the caller did not ask for."""
        for output in result.hypotheses if self._has_evidence else ():
            if not self._keeps_alignment:
                output.ClearField("alignment")
                output.ClearField("spans")
            if parsed.generates and not self._keeps_logprobs:
                output.ClearField("logprobs")
                if parsed.task.decoding.beams == 1:
                    output.ClearField("score")

    def count(self, warnings: Iterable[pb.Warning], repair_method: str) -> None:
        """Adds to the metrics."""
        metrics, model = self._pipeline.metrics, self._served.info.name
        for warning in warnings:
            kind = pb.WarningKind.Name(warning.kind).removeprefix("WARNING_KIND_").lower()
            series(metrics.warnings, model, kind).inc()
        for method in filter(None, repair_method.split("+")):
            series(metrics.repairs, model, method).inc()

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
        add_warnings(result.warnings, [*plain, *findings])
        return reply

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
