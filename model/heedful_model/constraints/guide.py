"""The masks of one request's search."""

from collections.abc import Sequence

from heedful_model.constraints.matcher import Matcher, State
from heedful_model.constraints.vocabulary import Compiled


class Guide:
    """Remembers the last step's hypotheses, since each of the next step's extends one of them."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self._matcher: Matcher | None = None
        self._states: dict[tuple[int, ...], State] = {}

    def masks(self, hypotheses: Sequence[Sequence[int]]) -> list[bytes]:
        """For hypotheses that begin with the start token. Raises InputError."""
        matcher = self._matcher = self._matcher or Matcher(self.compiled)
        outputs, parents, masks = [tuple(x[1:]) for x in hypotheses], self._states, {}
        self._states = {}
        for output in sorted(set(outputs)):  # In this order, the parser has the least to undo.
            parent = parents.get(output[:-1])
            state = matcher.advance(parent, output[-1]) if parent else matcher.after(output)
            self._states[output], masks[output] = state, matcher.mask(state)
        return [masks[output] for output in outputs]
