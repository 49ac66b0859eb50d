"""The marks that no alignment places: the ends of wrapped lines, and a menu's mnemonic."""

import re
from itertools import pairwise

from heedful_server.documents.marks import BREAK, CUE, MARK, MNEMONIC
from heedful_server.documents.traced import Edit, Traced

_SPACE = re.compile(r"(?<=\S) (?=\S)")
_LETTER = re.compile(r"[^\W_]")
_ENDING = re.compile(r"[.…:：]*$")


def with_line_marks(marked: str, text: Traced, marks: list[int]) -> tuple[Traced, list[int]]:
    """`marks` has, for each mark in `text`, its place in `marked`. So has the list returned."""
    edits = [*_breaks(marked, text.text), *_mnemonic(marked, text.text)]
    places = dict(zip((x.start() for x in MARK.finditer(text.text)), marks, strict=True))
    order = [(at, 1, mark) for at, mark in places.items()]
    order += [(edit[0], 0, mark) for edit, mark in edits]
    return text.edited(sorted(edit for edit, _ in edits)), [mark for *_, mark in sorted(order)]


def _breaks(marked: str, text: str) -> list[tuple[Edit, int]]:
    """Each takes the space that leaves the lines of its cue most like the source's in length."""
    edits = []
    for (start, end), (first, last) in zip(_cues(marked), _cues(text), strict=True):
        spaces = [x.start() for x in _SPACE.finditer(text, first, last)]
        breaks = [start + x.start() for x in re.finditer(BREAK, marked[start:end])][: len(spaces)]
        for number, mark in enumerate(breaks):
            room = spaces[: len(spaces) - (len(breaks) - number - 1)]
            wanted = first + (last - first) * (mark - start) / (end - start)
            at = min(room, key=lambda space: abs(space - wanted))
            spaces = [x for x in spaces if x > at]
            edits.append(((at, at + 1, BREAK), mark))
    return edits


def _cues(text: str) -> list[tuple[int, int]]:
    return [*pairwise([0, *(x.start() for x in re.finditer(CUE, text)), len(text)])]


def _mnemonic(marked: str, text: str) -> list[tuple[Edit, int]]:
    """Before the same letter if the output has it, since the menu's other items do not use that."""
    if (mark := marked.find(MNEMONIC)) < 0:
        return []
    key = marked[mark + 1 : mark + 2]
    letters = [x.start() for x in _LETTER.finditer(text) if x[0].swapcase() != x[0] or x[0] == key]
    if not letters:  # As in Chinese and Japanese, where the key follows the label.
        ending = _ENDING.search(text)
        assert ending
        return [((ending.start(), ending.start(), f"({MNEMONIC}{key.upper()})"), mark)]

    def unfitness(at: int) -> tuple[bool, bool, bool]:
        begins_word = not text[at - 1 : at].isalpha()
        return text[at].lower() != key.lower(), not text[at].isascii(), not begins_word

    at = min(letters, key=unfitness)
    return [((at, at, MNEMONIC), mark)]
