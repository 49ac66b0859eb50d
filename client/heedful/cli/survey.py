"""Finds the heads that align a model's words, with no labelled data.

A word that occurs exactly once in both a source and its output, as names and numbers do, is
almost surely aligned with itself. The heads that look at such anchors look at the right place for
other words too.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heedful._shared.calibration import DecoderShape, format_heads
from heedful.attention import Span
from heedful.results import Model, Result

_MOST_HEADS = 20
_LEAST_SHARE = 0.3  # of the best head's attention on the anchors

# A change of script ends a word, so that Korean's "2014년" and "NASA는" hold anchors.
_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_WORD = re.compile(rf"\d+|[{_LATIN}]+|[^\W\d_{_LATIN}]+")


class Survey:
    """Sums each head's attention on anchors, at the step that outputs one and at the next."""

    def __init__(self) -> None:
        self.model = ""
        self.sentences = self.anchors = 0
        self._totals: NDArray[np.float64] = np.zeros((2, 1, 1))  # [step, layer, head]

    def add(self, source: str, result: Result) -> None:
        """The result must have spans, and the cross-attention of every head."""
        assert result.attention
        cross = result.attention.cross
        assert cross is not None
        self.model = result.model
        self.sentences += 1
        in_source = _single_words(source, result.source_spans)
        for word, rows in _single_words(result.text, result.spans or ()).items():
            if word in in_source and rows[-1] + 1 < len(result.token_ids):
                on_word = cross[..., in_source[word]].sum(axis=-1, dtype=np.float64)
                steps = [on_word[..., rows + shift].mean(axis=-1) for shift in (0, 1)]
                self._totals = self._totals + steps
                self.anchors += 1

    def calibration(self, model: Model) -> str:
        """The text of a calibration file."""
        totals = self._totals
        best = np.argsort(-totals, axis=None, kind="stable")[:_MOST_HEADS]
        best = best[totals.flat[best] >= _LEAST_SHARE * totals.max()]
        chosen = np.transpose(np.unravel_index(best, totals.shape)).tolist()
        return format_heads(
            DecoderShape(model.family, model.decoder_layers, model.decoder_heads),
            [[(layer, head) for at, layer, head in chosen if at == step] for step in (0, 1)],
            model=model.name,
            revision=model.revision,
            sentences=self.sentences,
            anchors=self.anchors,
        )


def _single_words(text: str, spans: Sequence[Span | None]) -> dict[str, NDArray[np.intp]]:
    """The tokens of each word that occurs once."""
    places = defaultdict(list)
    for match in _WORD.finditer(text):
        places[match[0]].append(match.span())
    starts, ends = np.array([span or (0, 0) for span in spans]).reshape(-1, 2).T
    single = {word: found[0] for word, found in places.items() if len(found) == 1}
    tokens = {word: np.flatnonzero((starts < b) & (ends > a)) for word, (a, b) in single.items()}
    return {word: positions for word, positions in tokens.items() if len(positions)}
