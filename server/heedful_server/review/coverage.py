"""Omissions and additions: stretches of one text that are linked to nothing in the other."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from statistics import fmean

from heedful_model.tokenizer import Tokenizer
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Finding, Gravity
from heedful_server.review.evidence import Evidence, Side, Word

# Good translations have small gaps, for articles and idioms. In letters, a gap counts if it is
# long, or middling and a fair share of its text, or if all the gaps together are a large share.
_LONG_GAP, _MIDDLING_GAP, _SHORT_GAP = 26, 12, 5
_MIDDLING_SHARE, _LARGE_SHARE = 0.25, 0.4
_STRAY_LETTERS = 4  # of a linked word that does not end a gap: small words link by chance
_CHANCE = 0.35  # A link below this weight is often a word's second, and ends no gap.
_PLACES = 5  # the most gaps that are reported for one text
# In a short text, one word is missed if it is this share of the letters. Its links must be faint,
# and to no compound, or else short of firm, and only to a particle such as the French "a".
_WORD_SHARE, _FAINT, _FIRM = 0.15, 0.4, 0.55
_COMPOUND, _PARTICLE = 10, 2  # letters
_COMMON_SHARE = 0.02  # of a vocabulary: its first tokens, which are the words that may be left out
_WEAK_SUPPORT = 0.34  # of a whole translation, each of whose words is linked only by chance
# The model was guessing if the mean probability of its words is below this share of its usual one.
_GUESSING = 0.597
_SPREAD = 0.615  # of one word's share. The mean is taken one standard error low.
_FEWEST_WORDS = 3


def omissions(evidence: Evidence, tokenizer: Tokenizer) -> Iterator[Finding]:
    for span in _gaps(evidence.source, evidence.target) or _missed_words(evidence, tokenizer):
        message = f"nothing in the output comes from {evidence.source.quote(span)}"
        yield Finding("omission", message, source=span)


def additions(evidence: Evidence) -> Iterator[Finding]:
    for span in _gaps(evidence.target, evidence.source):
        message = f"{evidence.target.quote(span)} comes from nothing in the source"
        yield Finding("addition", message, target=span)


def invention(evidence: Evidence) -> Iterator[Finding]:
    """A translation that has no gap, but no firm link either."""
    if (target := evidence.target).words and target.support < _WEAK_SUPPORT:
        message = "little of the output comes from the source"
        yield Finding("addition", message, evidence.source.extent, target.extent)


def guesswork(evidence: Evidence, usual_confidence: float) -> Iterator[Finding]:
    """A doubt of a translation whose words the model finds unlikely. It marks the least likely.

    Another system's words are not judged so, since the model finds even good ones unlikely.
    """
    words = evidence.target.words
    if not evidence.is_own or len(words) < _FEWEST_WORDS:
        return
    surprises = _word_surprises(evidence)
    share = fmean(math.exp(-x) for x in surprises) / usual_confidence
    if share - _SPREAD / math.sqrt(len(words)) < _GUESSING:
        first = max(range(len(words) - 2), key=lambda i: sum(surprises[i : i + 3]))
        span = words[first].span[0], words[first + 2].span[1]
        message = (
            f"the model is unsure of much of the output, most of all {evidence.target.quote(span)}"
        )
        yield Finding("addition", message, evidence.origin_of(span), span, Gravity.DOUBT)


def _word_surprises(evidence: Evidence) -> list[float]:
    words, floor = evidence.target.words, min(evidence.surprise)
    surprises, starts = [0.0] * len(words), [word.span[0] for word in words]
    for span, surprise in zip(evidence.token_spans, evidence.surprise, strict=True):
        index = bisect_right(starts, span[0]) - 1 if span else -1
        if span and index >= 0 and span[0] < words[index].span[1]:
            # A model that was trained with label smoothing is never surer than its surest token.
            surprises[index] += surprise - floor
    return surprises


def _missed_words(evidence: Evidence, tokenizer: Tokenizer) -> list[Span]:
    """Words that have no partner, in an output whose every word is accounted for."""
    source, target = evidence.source, evidence.target

    def is_missed(word: Word) -> bool:
        links = (x for x in evidence.links if x.source[0] <= word.span[0] < x.source[1])
        partners = [target.text[slice(*link.target)] for link in links]
        is_absorbed = all(len(x) <= _PARTICLE and x.isascii() for x in partners)
        is_faint = word.support < _FAINT and all(len(x) < _COMPOUND for x in partners)
        if word.text in target.vocabulary or not (is_faint or is_absorbed):
            return False
        runs = tokenizer.word_runs(word.text)
        return bool(runs) and (len(runs[0]) > 1 or runs[0][0] > _COMMON_SHARE * tokenizer.size)

    least = max(_STRAY_LETTERS, _WORD_SHARE * source.letters)
    weak = [x for x in source.words if x.support < _FIRM and x.letters >= least]
    if not weak or any(x.support < _FAINT for x in target.words):
        return []
    return [word.span for word in weak if is_missed(word)]


def _gaps(side: Side, other: Side) -> list[Span]:
    """The longest runs of unlinked words, or all of them if together they are much of the text."""
    runs = list(_unlinked_runs(side, other))
    sizes = [sum(word.letters for word in run) for run in runs]
    is_much = sum(sizes) >= max(_SHORT_GAP, _LARGE_SHARE * side.letters)
    least = (
        min(_SHORT_GAP, max(sizes))
        if is_much
        else min(_LONG_GAP, max(_MIDDLING_GAP, _MIDDLING_SHARE * side.letters))
    )
    longest = sorted(zip(sizes, runs, strict=True), reverse=True)[:_PLACES]
    return sorted((run[0].span[0], run[-1].span[1]) for size, run in longest if size >= least)


def _unlinked_runs(side: Side, other: Side) -> Iterator[list[Word]]:
    run, strays = list[Word](), 0
    for word in side.words:
        if not word.support and not (word.letters > 3 and word.text in other.vocabulary):
            run.append(word)
            strays = 0
        elif run and word.support >= _CHANCE and (strays := strays + word.letters) > _STRAY_LETTERS:
            yield run
            run = []
    if run:
        yield run
