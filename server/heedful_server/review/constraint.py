"""The warnings of a constrained output. A mask makes it valid, but cannot make it right."""

import math
from collections.abc import Iterator

from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Finding, Gravity, Hypothesis
from heedful_server.review.evidence import quote
from heedful_server.review.task import Expectation

_CONTEXT = 30  # characters
_FORCED = 2  # nats, by which the allowed token was less likely. Up to this, it was a close second.


def overrides(job: Job, output: Hypothesis, expected: Expectation) -> Iterator[Finding]:
    if not (job.constraint and (steering := output.steering)):
        return
    option, text, ids = job.constraint.option, output.text, output.token_ids
    if not steering.is_match:
        message = f"the output was cut short, so it does not satisfy {option}"
        yield Finding("constraint", message, target=(0, len(text)))
    if steering.is_guess:
        message = f"the model's vocabulary cannot tell apart the outputs that {option} allows"
        yield Finding("constraint", f"{message}, so this one is a guess", target=(0, len(text)))
    if (at := steering.overridden_at) is None:
        return
    tokenizer, (wanted, logprob) = expected.tokenizer, output.alternatives[at][0]
    spans = output.spans or tokenizer.output_spans(ids, text)
    start = next((span[0] for span in spans[at:] if span), len(text))
    wish = "stop"
    if wanted not in expected.parser.served.info.defaults.end_tokens:
        wish = f"write {quote(tokenizer.decode([wanted]).strip() or tokenizer.tokens([wanted])[0])}"
    before = text[:start].strip()[-_CONTEXT:].lstrip() if at else ""
    where = f"after {quote(before)}" if before else "at the start"
    chance = f"{math.exp(logprob):.0%}"
    message = f"{where}, the model wanted to {wish} ({chance}), which the constraint forbids"
    # A span is no invention, and a pattern often just trims it, as of a currency's sign.
    is_forced = logprob - output.logprobs[at] > _FORCED and not job.constraint.passage
    gravity = Gravity.FAULT if is_forced else Gravity.DOUBT
    yield Finding("constraint", message, target=(start, len(text)), gravity=gravity)
