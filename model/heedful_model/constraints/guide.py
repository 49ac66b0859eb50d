"""The masks of one request's search.

A mask that allows much of the vocabulary is slow to make, and seldom matters. After one of those, a
greedy search gets a loose mask instead, and only the token that it takes is put to the grammar. If
that is forbidden, it is taken back, and the search has exact masks from then on.
"""

import time
from collections.abc import Sequence

from heedful_model.constraints.matcher import Matcher, State
from heedful_model.constraints.vocabulary import Compiled
from heedful_model.decoding.resolve import Decoding

_BROAD = 0.25  # of the vocabulary
_HEAVY_SECONDS = 0.003  # for one hypothesis


class Guide:
    """Remembers the last step's hypotheses, since each of the next step's extends one of them."""

    def __init__(self, compiled: Compiled, decoding: Decoding) -> None:
        self.compiled = compiled
        self.is_loose = False  # whether its last mask was, so that the next token needs `confirm`
        self._is_broad = False  # its last exact mask
        # The token that reaches the length limit ends the search, and could not be taken back.
        is_greedy = decoding.width == 1 and not decoding.sampling
        self._loose_below = decoding.rules.max_length - 1 if is_greedy else 0
        self._matcher: Matcher | None = None
        self._states: dict[tuple[int, ...], State] = {}

    def masks(self, hypotheses: Sequence[Sequence[int]]) -> list[bytes]:
        """For hypotheses that begin with the start token. Raises InputError."""
        matcher = self._matcher = self._matcher or Matcher(self.compiled)
        outputs, known, masks = [tuple(x[1:]) for x in hypotheses], self._states, {}
        self.is_loose = (
            self._is_broad and len(hypotheses[0]) < self._loose_below and self.compiled.is_quick
        )
        self._states = {}
        for output in sorted(set(outputs)):  # In this order, the parser has the least to undo.
            began, state = time.thread_time(), self._follow(output, known)
            masks[output] = matcher.loose_mask(state) if self.is_loose else matcher.mask(state)
            if output:  # The first mask is made once for all requests.
                self._note_time(began)
        if self._loose_below and not self.is_loose:
            mask = masks[outputs[0]]
            self._is_broad = int.from_bytes(mask).bit_count() > _BROAD * 8 * len(mask)
        return [masks[output] for output in outputs]

    def confirm(self, hypothesis: Sequence[int]) -> bool:
        """Whether the grammar allows the token that was taken under a loose mask."""
        began, state = time.thread_time(), self._follow(tuple(hypothesis[1:]), self._states)
        self._note_time(began)
        self.is_loose = False
        if not state.readings:
            self._loose_below = 0
        return bool(state.readings)

    def _follow(self, output: tuple[int, ...], known: dict[tuple[int, ...], State]) -> State:
        matcher = self._matcher
        assert matcher
        if not (state := known.get(output)):
            parent = known.get(output[:-1])
            state = matcher.advance(parent, output[-1]) if parent else matcher.after(output)
        self._states[output] = state
        return state

    def _note_time(self, began: float) -> None:
        if time.thread_time() - began > _HEAVY_SECONDS:
            self.compiled.is_heavy = True
