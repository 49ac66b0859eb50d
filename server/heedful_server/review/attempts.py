"""Runs a source, as it is or changed, and judges what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.review import check
from heedful_server.review.capitals import LONGEST_ACRONYM, in_ordinary_case
from heedful_server.review.evidence import Evidence, Finding
from heedful_server.review.prose import is_prose

T = TypeVar("T")

_FAULT = 1.5  # what each kind of fault adds to an attempt's doubt


class Verdict(NamedTuple):
    evidence: Evidence
    findings: list[Finding]
    doubt: float

    @property
    def faults(self) -> set[int]:
        """The kinds of those findings that point at something, and are not only a doubt."""
        return {finding.kind for finding in self.findings if not finding.is_vague}

    @property
    def cost(self) -> float:
        return self.doubt + _FAULT * len({finding.kind for finding in self.findings})


class Attempt(NamedTuple):
    """Its spans are in the caller's text, whatever the model was given."""

    result: pb.Result
    reply: Reply
    verdict: Verdict


@dataclass(frozen=True)
class Trial:
    """One source under review."""

    pipeline: Pipeline
    call: Call
    served: ServedModel
    how: pb.InputOptions
    parsed: ParsedRequest
    task: pb.Task.ValueType

    @cached_property
    def text(self) -> str:
        """The source, without any instruction that it begins with."""
        return self.parsed.source.text[self.parsed.source.start :]

    @cached_property
    def may_be_copied(self) -> bool:
        """Whether it is not prose, or is as short as POST, which may be a code or a word."""
        is_short = self.text.isupper() and sum(map(str.isalpha, self.text)) <= LONGEST_ACRONYM
        return is_short or not is_prose(self.text, self.served.tokenizer)

    @cached_property
    def ordinary_text(self) -> str | None:
        """For a text in capitals that is being translated, the same in ordinary case."""
        if self.task != pb.TASK_TRANSLATE:
            return None
        return in_ordinary_case(self.text, self.served.tokenizer)

    def judge(self, output: pb.Hypothesis) -> Verdict:
        evidence = Evidence.of(self.parsed.source, output, self.task, is_own=self.parsed.generates)
        is_shouted = bool(self.ordinary_text) and not self.may_be_copied
        evidence = replace(evidence, may_be_copied=self.may_be_copied, is_shouted=is_shouted)
        return Verdict(evidence, check.findings(evidence), check.doubt(evidence))

    async def compute(self, work: Callable[[], T]) -> T:
        """On a thread, if the source is long."""
        return await self.pipeline.parse(self.call, len(self.parsed.source.text), work)

    def read(self, text: str) -> ParsedRequest:
        """The same request for another text, which gets the source's own instruction."""
        source = self.parsed.source
        instruction = source.text[: source.start]
        changed = self.served.tokenizer.encode_source(
            text,
            prefix=f"{instruction} " if instruction else source.prefix,
            source_language=self.how.source_language,
            target_language=self.how.target_language,
            limit=self.served.max_source_tokens,
        )
        task = self.parsed.task._replace(source=changed.ids)
        return self.parsed._replace(source=changed, task=task)

    async def run(self, parsed: ParsedRequest) -> tuple[pb.Result, Reply]:
        result = pb.Result()
        reply = await self.pipeline.run(self.call, self.served, parsed, result, follow_up=True)
        return result, reply

    async def score(self, targets: Sequence[ParsedRequest]) -> list[float]:
        scored = [(parsed, pb.Result()) for parsed in targets]
        await self.pipeline.score_together(self.call, self.served, scored, follow_up=True)
        return [result.hypotheses[0].score for _, result in scored]
