"""Finds what a model made up because a minimum length would not let it stop."""

from collections.abc import Iterator

from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Finding, Hypothesis
from heedful_server.review.evidence import quote, sentence_spans, words_in
from heedful_server.review.task import Expectation

# The most tokens that an output honestly needs, for each token of its source.
_GROWTH = {"translate": 2, "summarize": 1, "answer": 1}
_NEW_SHARE, _CONTENT_WORD = 1 / 3, 4  # of a sentence's words that have this many letters
# A sentence whose first token is this surprising, in nats, was begun for want of anything to say.
_RELUCTANT = 4


def padding(job: Job, output: Hypothesis, expected: Expectation) -> Iterator[Finding]:
    """It needs no links, so every result gets it."""
    decoding = job.task.decoding
    least = min(decoding.rules.min_length, decoding.rules.max_length) - 1
    is_held = len(decoding.prompt) < least <= len(output.token_ids)
    if not (is_held and job.source.text and expected.task in _GROWTH):
        return
    room = _GROWTH[expected.task] * len(job.source.ids)
    if expected.task == "translate" and least <= room:
        return
    ids, text = output.token_ids, output.text
    spans = output.spans or expected.tokenizer.output_spans(ids, text, job.skip_special_tokens)
    starts = {span[0]: index for index, span in enumerate(spans[:least]) if span}
    known = set(words_in(job.source.text))

    def is_made_up(start: int, end: int) -> bool:
        words = [word for word in words_in(text[start:end]) if len(word) >= _CONTENT_WORD]
        is_forced = least > room or -output.logprobs[starts[start]] > _RELUCTANT
        return is_forced and sum(word not in known for word in words) > _NEW_SHARE * len(words)

    later = sentence_spans(text, (0, len(text)), expected.parser.source_language)[1:]
    made_up = [start for start, end in later if start in starts and is_made_up(start, end)]
    if places := made_up or [start for start, index in starts.items() if index >= room]:
        message = (
            f"the output had to have at least {least} tokens,"
            f" so {quote(text[places[0] :])} may be invented"
        )
        yield Finding("length", message, target=(places[0], len(text)))
