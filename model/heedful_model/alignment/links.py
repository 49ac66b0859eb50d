"""From the attention of the aligning heads to links between words."""

from typing import NamedTuple

import numpy as np

from heedful_model.alignment.calibration import Calibration
from heedful_model.alignment.words import Words
from heedful_model.backends.batch import Planes
from heedful_model.tokenizer.codec import Span

_STRONG, _WEAK = 0.3, 0.25  # a link's least weight; _WEAK if each word is the other's best
_ROUNDS = 6  # of Sinkhorn scaling
_READING = 0.6  # the reading step's exponent in the geometric mean of the two steps
_EPSILON = 1e-4  # so that a zero in one step does not zero the mean
_SLACK = 0.1  # added to each row's and column's sum, so that a word can stay unlinked
_SENTENCE, _ARTICLE = 50, 300  # source words: sharpening starts at one, and peaks at the other


class Link(NamedTuple):
    source: Span
    target: Span
    weight: float


def find_links(planes: Planes, heads: Calibration, source: Words, target: Words) -> list[Link]:
    """`planes` is [producing or reading heads, step, source token]."""
    if not (source.spans and target.spans):
        return []
    producing, reading = planes
    # Step i + 1 reads token i. The last token is never read, so it reuses its producing row.
    reading = np.concatenate([reading[1:], producing[-1:]])
    producing, reading = (_sharpen(_pool(step, source, target)) for step in (producing, reading))
    if not heads.reading:
        reading = producing
    elif not heads.producing:
        producing = reading

    # The two steps make different mistakes, so a link needs both.
    weights = (producing + _EPSILON) ** (1 - _READING) * (reading + _EPSILON) ** _READING
    # An output much shorter than its source leaves most source words unlinked: more slack.
    spare = max(_SLACK, 3 * _SLACK * (1 - 2 * len(target.spans) / len(source.spans)))
    # Words compete for each other in both directions, as in Sinkhorn's scaling.
    for _ in range(_ROUNDS):
        rows, columns = weights.sum(axis=1, keepdims=True), weights.sum(axis=0, keepdims=True)
        weights /= np.sqrt((rows + _SLACK) * (columns + spare))
    is_best = (weights == weights.max(axis=0)) & (weights == weights.max(axis=1, keepdims=True))
    is_linked = weights > np.where(is_best, _WEAK, _STRONG)
    return [
        Link(source.spans[i], target.spans[j], weights.item(j, i))
        for i, j in np.argwhere(is_linked.T).tolist()
    ]


def _pool(plane: Planes, source: Words, target: Words) -> Planes:
    """[target word, source word]: summed over a source word's tokens, averaged over a target's."""
    kept = plane[np.ix_(target.tokens, source.tokens)]
    sums = np.add.reduceat(np.add.reduceat(kept, source.firsts, axis=1), target.firsts, axis=0)
    counts = np.diff([*target.firsts, len(target.tokens)]).astype(np.float32)
    return np.asarray(sums / counts[:, None], np.float32)


def _sharpen(pooled: Planes) -> Planes:
    """A long source's many small weights would drown the large one, so rows are sharpened."""
    raised = pooled ** float(np.interp(pooled.shape[1], (_SENTENCE, _ARTICLE), (1, 2)))
    before, after = pooled.sum(axis=1, keepdims=True), raised.sum(axis=1, keepdims=True)
    return np.asarray(raised * before / np.maximum(after, np.finfo(np.float32).tiny), np.float32)
