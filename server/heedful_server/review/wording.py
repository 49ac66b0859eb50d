"""Faults that show in the words alone: loops, and a source that was copied."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Finding, Gravity
from heedful_server.review.evidence import Evidence, Word
from heedful_server.review.task import Expectation

_LEAST_REPEATS, _REPEATED_SHARE = 3, 0.2  # of the output's words, beyond what the source explains
_COPIED_RUN, _COPIED_SHARE = 5, 0.5  # words in a row; of the output's letters
_LEAST_PLAIN_WORDS = 2  # in lower case, since names and titles are rightly copied


def repetitions(evidence: Evidence) -> Iterator[Finding]:
    target, repeats = evidence.target, evidence.target.repeats
    explained = len(evidence.source.repeats)
    if len(repeats) - explained >= max(_LEAST_REPEATS, _REPEATED_SHARE * len(target.words)):
        span = target.words[repeats[0] - 1].span[0], target.words[repeats[-1]].span[1]
        message = f"the output repeats itself: {target.quote(span)}"
        yield Finding("repetition", message, target=span)


def copies(evidence: Evidence, expected: Expectation) -> Iterator[Finding]:
    if expected.may_be_copied:
        return
    source, target = evidence.source, evidence.target
    spans, scattered = list(_copied_runs(evidence, expected)), evidence.copied_words
    if not spans and len(scattered) > _LEAST_PLAIN_WORDS and evidence.copied_share >= _COPIED_SHARE:
        spans = [(scattered[0].span[0], scattered[-1].span[1])]
    for span in spans:
        found = source.text.find(target.text[slice(*span)], source.extent[0])
        place = (found, found + span[1] - span[0]) if found >= 0 else None
        # A short headline may be a name, such as Golden Gate Bridge.
        may_be_name = expected.is_headline and len(target.words_within(span)) < _COPIED_RUN
        message = f"{target.quote(span)} was copied, not translated"
        yield Finding(
            "untranslated", message, place, span, Gravity.DOUBT if may_be_name else Gravity.FAULT
        )


def _copied_runs(evidence: Evidence, expected: Expectation) -> Iterator[Span]:
    source, target = evidence.source.prose, evidence.target.prose
    letters = sum(word.letters for word in target)

    def is_plain(word: Word) -> bool:
        """Whether it is no name. Where all the source's words have capitals, those say nothing."""
        spelling = evidence.target.text[slice(*word.span)]
        if spelling.isupper():
            return word.letters > 1 and expected.is_shouted
        return word.letters > 1 and (spelling.islower() or expected.is_headline)

    follows = {(a.text, b.text) for a, b in pairwise(source)}
    for is_copied, group in groupby(pairwise(target), lambda x: (x[0].text, x[1].text) in follows):
        if not is_copied:
            continue
        firsts, seconds = zip(*group, strict=True)
        run: list[Word] = [firsts[0], *seconds]
        plain = sum(map(is_plain, run))
        is_most = sum(word.letters for word in run) >= _COPIED_SHARE * letters
        is_most &= not expected.is_headline  # Part of a headline is often a name.
        is_whole = len(run) == len(target) == len(source)
        is_long = plain >= _COPIED_RUN or (is_most and plain >= _LEAST_PLAIN_WORDS)
        if is_long or (is_whole and plain):
            yield run[0].span[0], run[-1].span[1]
