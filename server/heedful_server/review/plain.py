"""The warnings that cost nothing, and that every result gets."""

from collections.abc import Iterator

from heedful_model.tokenizer import Source, Tokenizer
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Finding, Gravity, Hypothesis
from heedful_server.review.constraint import overrides
from heedful_server.review.evidence import quote
from heedful_server.review.padding import padding
from heedful_server.review.task import Expectation

_CONTEXT = 28  # the most characters that are quoted on each side of a hole


def plain_findings(job: Job, output: Hypothesis, expected: Expectation) -> Iterator[Finding]:
    source, tokenizer = job.source, expected.tokenizer
    for start, end in source.unknown_spans:
        unknown = source.text[start:end]
        is_lost = job.generates and unknown not in output.text and expected.task == "translate"
        message = f"the model's vocabulary lacks {quote(unknown)}"
        gravity = Gravity.FAULT if is_lost else Gravity.NOTE
        yield Finding("unknown_source", message, (start, end), gravity=gravity)
    if not source.text and tokenizer.unknown_id in source.ids:
        yield Finding("unknown_source", "the source has the unknown token")
    for _, (start, end) in holes(tokenizer, job, output):
        if job.has_given_text and end > start:
            message = f"the model's vocabulary lacks {quote(output.text[start:end])}"
            yield Finding("unknown_output", message, None, (start, end), Gravity.NOTE)
            continue
        before = " ".join(output.text[max(0, start - _CONTEXT) : start].split(" ")[-2:])
        after = " ".join(output.text[end : end + _CONTEXT].split(" ")[:2])
        message = "the model cannot write what is missing in " + quote(f"{before}[?]{after}")
        yield Finding("unknown_output", message, target=(start, end))
    if source.truncated:
        message = f"the source was cut to its first {len(source.ids)} tokens"
        yield Finding("truncated", message, source=_unread(source))
    if job.generates and output.finish_reason == "length":
        message = f"the output stopped at the limit of {len(output.token_ids)} tokens"
        yield Finding("length", message, target=(len(output.text),) * 2)
    yield from padding(job, output, expected)
    yield from overrides(job, output, expected)


def holes(tokenizer: Tokenizer, job: Job, output: Hypothesis) -> list[tuple[int, Span]]:
    """The output's unknown tokens, and their places. One that decoding dropped has no length."""
    if tokenizer.unknown_id not in (ids := output.token_ids):
        return []
    spans = output.spans or tokenizer.output_spans(ids, output.text, job.skip_special_tokens)
    found, reached = dict[Span, int](), 0
    fills = job.generates and job.skip_special_tokens and not job.has_given_text  # the server does
    for index, (token, span) in enumerate(zip(ids, spans, strict=True)):
        if token == tokenizer.unknown_id and not (span and fills):
            found.setdefault(span or (reached, reached), index)
        reached = span[1] if span else reached
    return [(index, span) for span, index in found.items()]


def _unread(source: Source) -> Span | None:
    """Most tokenizers cut off the end, and a few the beginning."""
    if not (read := [span for span in source.spans if span]):
        return None
    after = source.text[read[-1][1] :]
    start = len(source.text) - len(after.lstrip())
    return (start, len(source.text)) if after.strip() else (0, read[0][0])
