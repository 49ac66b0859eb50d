"""What splitting text needs to know about writing systems."""

import re

# Thai, Lao, Myanmar, Khmer, then Chinese and Japanese with their punctuation. Not Hangul.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff00-\uff9f\U00020000-\U0003ffff]"
)


def is_unspaced(character: str) -> bool:
    """Whether it belongs to a script that puts no spaces between words."""
    return bool(_UNSPACED.match(character))


def space_between(before: str, after: str) -> str:
    """What goes between two stretches of running text."""
    needed = before and after and not (is_unspaced(before[-1]) and is_unspaced(after[0]))
    return " " if needed else ""
