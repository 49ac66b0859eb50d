"""The text of a growing output, at a cost that does not grow with it."""

import re
from collections.abc import Callable, Sequence

_WINDOW, _CONTEXT = 24, 8  # tokens: the most that are decoded again, and those kept when it moves
# No rule of `clean_up` reaches across such a character, and it is no part of a broken one.
_BARRIER = re.compile(r"[^\s.?!,'ntmsvre\N{REPLACEMENT CHARACTER}]")


class TextStream:
    """Decodes a window of the last tokens, since a token's text depends on those just before it."""

    def __init__(self, stable_text: Callable[[Sequence[int]], str]) -> None:
        self._stable_text = stable_text
        self._window: list[int] = []
        self._given = 0  # characters of the window's text

    def add(self, ids: Sequence[int]) -> str:
        """The text that these ids make certain."""
        self._window += ids
        text = self._stable_text(self._window)
        news, self._given = text[self._given :], len(text)
        if len(self._window) > _WINDOW:
            tail = self._stable_text(self._window[-_CONTEXT:])
            if (barrier := _BARRIER.search(tail)) and text.endswith(tail[barrier.start() :]):
                self._window, self._given = self._window[-_CONTEXT:], len(tail)
        return news
