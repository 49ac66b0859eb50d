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
    ids, text, language = output.token_ids, output.text, expected.parser.source_language
    own = sum(map(bool, job.source.spans))  # the source's tokens, without those of a prefix
    room, translates = _GROWTH[expected.task] * len(job.source.ids), expected.task == "translate"
    if translates and least <= own:
        return
    spans = output.spans or expected.tokenizer.output_spans(ids, text, job.skip_special_tokens)
    starts = {span[0]: index for index, span in enumerate(spans[:least]) if span}
    known = set(words_in(expected.read))

    def is_made_up(start: int, end: int) -> bool:
        words = [word for word in words_in(text[start:end]) if len(word) >= _CONTENT_WORD]
        is_forced = least > room or -output.logprobs[starts[start]] > _RELUCTANT
        return is_forced and sum(word not in known for word in words) > _NEW_SHARE * len(words)

    # The first sentence of a summary is not forced, nor a translation's for each of the source's.
    wanted = (
        len(sentence_spans(expected.read, (0, len(expected.read)), language)) if translates else 1
    )
    later = [x for x in sentence_spans(text, (0, len(text)), language)[wanted:] if x[0] in starts]
    made_up = [start for start, end in later if translates or is_made_up(start, end)]
    if places := made_up or [start for start, index in starts.items() if index >= room]:
        message = (
            f"the output had to have at least {least} tokens,"
            f" so {quote(text[places[0] :])} may be invented"
        )
        yield Finding("length", message, target=(places[0], len(text)))
