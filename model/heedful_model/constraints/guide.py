"""The masks of one request's search.

A mask that allows much of the vocabulary is slow to make, and seldom matters. After one of those, a
greedy search gets loose masks instead, and only the tokens that it takes are put to the grammar. If
one is forbidden, it is taken back, and the search has exact masks from then on.
"""

import time
from collections.abc import Sequence

from heedful_model.constraints.matcher import Matcher, State
from heedful_model.constraints.vocabulary import Compiled

_BROAD = 0.25  # of the vocabulary
_HEAVY_SECONDS = 0.003  # for one hypothesis


class Guide:
    """Remembers the last step's hypotheses, since each of the next step's extends one of them."""

    def __init__(self, compiled: Compiled, loose_below: int) -> None:
        """Only a hypothesis that is shorter than `loose_below` gets loose masks."""
        self.compiled = compiled
        self.loose: State | None = None  # that the last mask was for, if that was loose
        self._is_broad = False  # whether the last exact mask was
        self._loose_below = loose_below
        self._matcher: Matcher | None = None
        self._states: dict[tuple[int, ...], State] = {}

    def masks(self, hypotheses: Sequence[Sequence[int]]) -> list[bytes]:
        """For hypotheses that begin with the start token. Raises InputError."""
        matcher = self._matcher = self._matcher or Matcher(self.compiled)
        outputs, parents, masks = [tuple(x[1:]) for x in hypotheses], self._states, {}
        self._states = {}
        for output in sorted(set(outputs)):  # In this order, the parser has the least to undo.
            began, parent = time.thread_time(), parents.get(output[:-1])
            state = matcher.advance(parent, output[-1]) if parent else matcher.after(output)
            if self._may_be_loose(hypotheses[0]):
                self.loose = state
                return [matcher.loose_mask(state)]
            self._states[output], masks[output] = state, matcher.mask(state)
            if parent:  # The first mask is made once for all requests.
                self._note_time(began)
        if self._loose_below:
            [mask] = masks.values()
            self._is_broad = int.from_bytes(mask).bit_count() > _BROAD * 8 * len(mask)
        return [masks[output] for output in outputs]

    def confirm(self, hypothesis: Sequence[int]) -> list[bytes] | None:
        """After a loose mask. None if the last token is forbidden, and else any next loose mask."""
        matcher, parent, self.loose, began = self._matcher, self.loose, None, time.thread_time()
        assert matcher
        assert parent
        state = matcher.advance(parent, hypothesis[-1])
        if not state.readings:
            self._loose_below = 0
            return None
        if not self._may_be_loose(hypothesis):
            return []
        self.loose, mask = state, matcher.loose_mask(state)
        self._note_time(began)
        return [mask]

    def _may_be_loose(self, hypothesis: Sequence[int]) -> bool:
        return self._is_broad and len(hypothesis) < self._loose_below and self.compiled.is_quick

    def _note_time(self, began: float) -> None:
        if time.thread_time() - began > _HEAVY_SECONDS:
            self.compiled.is_heavy = True
