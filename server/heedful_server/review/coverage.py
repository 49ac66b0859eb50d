"""Omissions and additions: stretches of one text that are linked to nothing in the other."""

from collections.abc import Iterator
from statistics import median

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Finding
from heedful_server.review.evidence import Evidence, Side, Word

# Good translations have small gaps, for articles and idioms. In letters, a gap counts if it is
# long, or middling and a fair share of its text, or if all the gaps together are a large share.
_LONG_GAP, _MIDDLING_GAP, _SHORT_GAP = 26, 12, 5
_MIDDLING_SHARE, _LARGE_SHARE = 0.25, 0.4
_STRAY_LETTERS = 4  # of a linked word that does not end a gap: small words link by chance
_CHANCE = 0.35  # A link below this weight is often a word's second, and ends no gap.
_PLACES = 5  # the most gaps that are reported for one text
# The median token's surprise, in nats, from which the model was guessing. It finds the words that
# another system chose much less likely than its own.
_OWN_GUESS, _OTHERS_GUESS = 0.34, 2.5
_FEWEST_TOKENS, _ENOUGH_TOKENS = 5, 10
_WEAK_SUPPORT = 0.7  # Between those lengths a median says little, unless the links are weak too.


def omissions(evidence: Evidence) -> Iterator[Finding]:
    for span in _gaps(evidence.source, evidence.target):
        message = f"nothing in the output comes from {evidence.source.quote(span)}"
        yield Finding("omission", message, source=span)


def additions(evidence: Evidence) -> Iterator[Finding]:
    target, gaps = evidence.target, _gaps(evidence.target, evidence.source)
    for span in gaps:
        message = f"{target.quote(span)} comes from nothing in the source"
        yield Finding("addition", message, target=span)
    if not gaps and evidence.task == "translate" and _was_guessing(evidence):
        message = "the model is unsure of most of these words, so they may be invented"
        yield Finding("addition", message, target=target.extent, is_vague=True)


def _was_guessing(evidence: Evidence) -> bool:
    bar = _OWN_GUESS if evidence.is_own else _OTHERS_GUESS
    surprise = sorted(evidence.surprise)
    fewest = _FEWEST_TOKENS if evidence.target.support < _WEAK_SUPPORT else _ENOUGH_TOKENS
    # A model that was trained with label smoothing is never surer than its surest token.
    return len(surprise) >= fewest and median(surprise) - surprise[0] > bar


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
