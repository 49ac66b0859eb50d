"""Puts a sentence's marks into its output, each beside the words that its own became."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from heedful_model.alignment.links import Link
from heedful_model.segmentation.scripts import is_unspaced
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.bare import INVISIBLE, Bare, Restored, Unsafe
from heedful_server.documents.lines import with_line_marks
from heedful_server.documents.marks import BREAK, CLOSE, CUE, MARK, MNEMONIC, OPEN, POINT, UNSEEN
from heedful_server.documents.traced import Traced

_UNIT = regex.compile(
    r"[[\w]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+(?:[.,:'’]\d+)*|(?!\s)\X", regex.V1
)
_VISIBLE = re.compile(rf"[^\s{UNSEEN}{INVISIBLE}]")
_PART = re.compile(r"\w+")
_DIVIDED = re.compile(rf"(?<!\w)\w++(?:[{OPEN}{CLOSE}{POINT}]++\w++)++")
_AT_A_CUE = re.compile(f" +(?={CUE})|(?<={CUE}) +")
_CERTAIN, _SAME = 4, 0.6  # the weights of a link from a mark to itself, and from a word to its copy
_UNLINKED = 0.01  # the cost of taking in a word that is linked to nothing
_UNEVEN, _PAUSE = 0.2, 1  # for a cue's end: the cost of each unit off its share; a comma's gain
_NEIGHBOUR = 4  # how much more than other words a point holds to one that it touches


class Placed(NamedTuple):
    text: Traced  # to the output
    marks: list[int]  # for each mark in it, its place in the marked sentence
    doubts: list[tuple[str, Span]]  # what could not be placed by the alignment, and its place there


@dataclass
class _Node:
    """A pair of marks, or a single one. A pair may have begun before the sentence, or go on."""

    start: int
    end: int
    is_pair: bool = False
    children: list["_Node"] = field(default_factory=list)


def place(bare: Bare, restored: Restored, links: Sequence[Link]) -> Placed:
    """The links are the model's. Raises Unsafe if the output has no room for a mark."""
    if not _UNIT.search(restored.text.text):
        raise Unsafe("is empty")
    return _Placer(bare, restored.text, restored.marks, links).placed()


def _tree(text: str, present: Sequence[int]) -> _Node:
    """Marks that the output has already are left out."""
    stack = [_Node(-1, len(text) + 1, True)]
    for found in MARK.finditer(text):
        at = found.start()
        if found[0] == OPEN:
            stack[-1].children.append(node := _Node(at, len(text) + 1, True))
            stack.append(node)
        elif found[0] == CLOSE and len(stack) == 1:
            stack[0].children = [_Node(-1, at + 1, True, stack[0].children)]
        elif found[0] == CLOSE:
            (node := stack.pop()).end = at + 1
            node.is_pair = bool(_VISIBLE.search(text, node.start, at))
        elif found[0] not in (BREAK, MNEMONIC) and at not in present:
            stack[-1].children.append(_Node(at, at + 1))
    return stack[0]


class _Placer:
    """It counts the output in units: words, parts of hyphenated words, and punctuation."""

    def __init__(self, bare: Bare, output: Traced, order: list[int], links: Sequence[Link]) -> None:
        self._marked, self._output, self._order = bare.marked.text, output, order
        divided = list(_divided_words(self._marked, output.text))
        units = (x.span() for x in _UNIT.finditer(output.text))
        self._units = list(_cut_at(units, {link.target[0] for link in divided}))
        self._inserts: list[tuple[int, str, Span]] = []  # where, a space to go first, and what
        self._doubts: list[tuple[str, Span]] = []

        found = [*divided, *self._links(bare, links)]
        self._starts, self._ends = (np.array([x[0][i] for x in found]) for i in (0, 1))
        self._weights = np.zeros((len(found), len(self._units)))  # [link, unit]
        starts, ends = np.array(self._units).T
        for row, (_, (start, end), weight) in zip(self._weights, found, strict=True):
            row[(starts < end) & (ends > start)] = weight

    def _links(self, bare: Bare, links: Sequence[Link]) -> Iterator[Link]:
        """From places in the marked sentence to places in the restored output."""
        marked, text = self._marked, self._output.text
        for at, found in zip(self._order, MARK.finditer(text), strict=True):
            yield Link((at, at + 1), found.span(), _CERTAIN)
        for link in links:
            source = bare.marked.find(*bare.prose.locate(*link.source))
            target = self._output.find(*link.target)
            yield Link(source, target, link.weight)
            words = {x[0].lower(): x.span() for x in _UNIT.finditer(marked, *source)}
            for unit in _UNIT.finditer(text, *target):
                if unit[0].isalnum() and (same := words.get(unit[0].lower())):
                    yield Link(same, unit.span(), _SAME)

    def placed(self) -> Placed:
        self._fill(_tree(self._marked, self._order), 0, len(self._units))
        edits: list[tuple[int, int, str, list[int]]] = []
        at = 0
        for place, layout, (start, end) in self._inserts:
            at, part = max(at, place), self._marked[start:end].replace(BREAK, " ")
            marks = [start + x.start() for x in MARK.finditer(part) if x[0] != MNEMONIC]
            part = part.replace(MNEMONIC, "")
            edits.append((at, at, layout.format(part), marks))
        inserted = {mark for *_, marks in edits for mark in marks}
        for mark, found in zip(self._order, MARK.finditer(self._output.text), strict=True):
            edits.append((*found.span(), *(("", []) if mark in inserted else (found[0], [mark]))))
        edits.sort(key=lambda edit: edit[:2])
        text = self._output.edited(edit[:3] for edit in edits).sub(_AT_A_CUE, "")
        marks = [mark for *_, marks in edits for mark in marks]
        if CUE in self._marked:
            cues = [mark for mark in marks if self._marked[mark] == CUE]
            if cues != sorted(cues) or not all(map(_VISIBLE.search, text.text.split(CUE))):
                raise Unsafe("cannot be shared between its cues")
        return Placed(*with_line_marks(self._marked, text, marks), self._doubts)

    def _fill(self, parent: _Node, low: int, high: int) -> None:
        """Places the parent's children among its units."""
        is_free = np.zeros(len(self._units), bool)
        is_free[low:high] = True
        is_cut = np.zeros(len(self._units) + 1, bool)  # where a point may go
        is_cut[low : high + 1] = True
        ranges: dict[int, Span] = {}  # by each child's start
        pairs = [(x, self._gains(x)) for x in parent.children if x.is_pair]
        for node, gains in sorted(pairs, key=lambda x: (not self._is_pinned(x[0]), -x[1].max())):
            if found := self._range(node, parent, gains, is_free, (low, high)):
                ranges[node.start] = first, last = found
                is_free[first:last] = is_cut[first + 1 : last] = False
                is_cut[first] &= node.start >= 0
                is_cut[last] &= node.end <= len(self._marked)
        cuts, least = {}, low
        for node in (x for x in parent.children if x.start not in ranges):
            least = cuts[node.start] = self._cut(node, parent, is_cut, (least, high))

        def position(node: _Node) -> tuple[int, int, int]:
            side = -1 if node.start < 0 else 1 if node.end > len(self._marked) else 0
            return side, *(ranges.get(node.start) or (cuts[node.start],) * 2)

        for node in sorted(parent.children, key=position):
            _, first, last = position(node)
            if node.start in cuts:
                self._insert_whole(node, first, low, high)
                continue
            if node.start >= 0:
                layout = "{} " if self._stands_alone(node.start) else "{}"
                self._inserts.append((self._units[first][0], layout, (node.start, node.start + 1)))
            self._fill(node, first, last)
            if node.end <= len(self._marked):
                layout = " {}" if self._stands_alone(node.end - 1) else "{}"
                self._inserts.append((self._units[last - 1][1], layout, (node.end - 1, node.end)))

    def _stands_alone(self, mark: int) -> bool:
        """Whether it has a space on each side, as a tag on a line of its own has."""
        return mark > 0 and all(
            self._marked[x : x + 1] in (" ", BREAK) for x in (mark - 1, mark + 1)
        )

    def _is_pinned(self, node: _Node) -> bool:
        return node.start < 0 or node.end > len(self._marked)

    def _gains(self, node: _Node) -> NDArray[np.float64]:
        """For each unit, its links to words inside the pair less those to words outside."""
        is_inside = (self._starts < node.end - 1) & (self._ends > node.start + 1)
        return np.asarray(np.where(is_inside, 1, -1) @ self._weights - _UNLINKED)

    def _range(
        self,
        node: _Node,
        parent: _Node,
        gains: NDArray[np.float64],
        is_free: NDArray[np.bool_],
        within: Span,
    ) -> Span | None:
        """The run of free units with the greatest gain."""
        low, high = within
        is_first, is_last = self._edges(node, parent)
        sums = np.concatenate([[0], np.cumsum(gains)])
        taken = np.concatenate([[0], np.cumsum(~is_free)])
        is_run = np.triu(taken[:, None] == taken, 1)  # [first, last]
        if node.start < 0 or (is_first and is_last):
            is_run[low + 1 :] = False
        if node.end > len(self._marked) or (is_first and is_last):
            is_run[:, :high] = False
        if not is_run.any():
            return None
        scores = np.where(is_run, sums - sums[:, None], -np.inf)
        first, last = map(int, np.unravel_index(scores.argmax(), scores.shape))
        if scores[first, last] > 0 or self._is_pinned(node) or (is_first and is_last):
            return first, last
        # Nothing is linked to it, so a word that is linked to nothing may be its own.
        words = [i for i in range(low, high) if self._output.text[self._units[i][0]].isalnum()]
        if not (spare := [i for i in words if is_free[i] and gains[i] >= -_UNLINKED] or None):
            spare = [i for i in words if is_free[i] and self._gains_any(node, i)]
        if not spare:
            return None
        costs = self._crossings(node)
        unit = min(spare, key=lambda i: costs[i] + costs[i + 1])
        self._doubts.append(("was put around the likeliest word", (node.start, node.end)))
        return unit, unit + 1

    def _gains_any(self, node: _Node, unit: int) -> bool:
        is_inside = (self._starts < node.end - 1) & (self._ends > node.start + 1)
        return bool(self._weights[is_inside, unit].any())

    def _edges(self, node: _Node, parent: _Node) -> tuple[bool, bool]:
        """Whether it begins its parent, and whether it ends it."""
        before = _VISIBLE.search(self._marked, max(0, parent.start), max(0, node.start))
        return not before, not _VISIBLE.search(self._marked, node.end, parent.end)

    def _crossings(self, node: _Node) -> NDArray[np.float64]:
        """For each place between units, the weight of the links that would cross the node there."""
        touches = (self._ends == node.start) | (self._starts == node.end)
        weights = self._weights * np.where(touches, _NEIGHBOUR, 1)[:, None]
        before = weights[self._ends <= node.start].sum(axis=0)
        after = weights[self._starts >= node.end].sum(axis=0)
        costs = before.sum() + np.concatenate([[0], np.cumsum(after - before)])
        expected = node.start / len(self._marked) * len(self._units)
        return np.asarray(costs + _UNLINKED * abs(np.arange(len(costs)) - expected))

    def _cut(self, node: _Node, parent: _Node, is_cut: NDArray[np.bool_], within: Span) -> int:
        low, high = within
        is_first, is_last = self._edges(node, parent)
        if not (cuts := [i for i in range(low, high + 1) if is_cut[i]]):
            return low
        if is_first or is_last:
            return cuts[0] if is_first else cuts[-1]
        costs = self._crossings(node)
        if self._marked[node.start] == CUE:
            return self._end_of_cue(node, cuts, costs, low)
        # At a line's start, a tag could change what kind of line it is.
        return min(cuts, key=lambda i: (i == 0, self._is_in_word(i), costs[i]))

    def _end_of_cue(
        self, node: _Node, cuts: list[int], costs: NDArray[np.float64], low: int
    ) -> int:
        """Each cue is on screen for a time that suits its length, so each should keep its share."""
        text, units = self._output.text, self._units
        share = node.start / len(self._marked) * len(units)

        def cost(cut: int) -> tuple[bool, float]:
            if not low < cut < len(units):
                return True, 0
            last, first = text[units[cut - 1][1] - 1], text[units[cut][0]]
            is_apart = units[cut - 1][1] < units[cut][0] or is_unspaced(last)
            is_apart &= not (last + first).isdigit() and first not in "?!:;»。、，"
            return not is_apart, costs[cut] + _UNEVEN * abs(cut - share) - _PAUSE * (last in ",;:")

        return min(cuts, key=cost)

    def _is_in_word(self, cut: int) -> bool:
        if not 0 < cut < len(self._units) or self._units[cut - 1][1] < (at := self._units[cut][0]):
            return False
        return bool(re.search(r"\w[-'’]\w", self._output.text[max(0, at - 2) : at + 2]))

    def _insert_whole(self, node: _Node, cut: int, low: int, high: int) -> None:
        """A point, or else what the output has no words for, which stays as it was."""
        marked, span = self._marked, (max(0, node.start), min(node.end, len(self._marked)))
        before, after = (
            marked[at : at + 1] in (" ", BREAK) for at in (max(0, node.start - 1), node.end)
        )
        if _VISIBLE.search(marked, *span):
            self._doubts.append(("has no place in the translation, and was put in as it is", span))
            before = after = True
        if cut == low or (before and not after and cut < high and marked[node.end].isalnum()):
            self._inserts.append((self._units[cut][0], "{}" + " " * after, span))
            return
        at = self._units[cut - 1][1]
        runs_on = cut < high and after and self._output.text[at].isalnum()
        self._inserts.append((at, " " * before + "{}" + " " * runs_on, span))


def _divided_words(marked: str, output: str) -> Iterator[Link]:
    """For a word with a tag inside it, as H₂O has, that was copied: links between its parts."""
    at = 0
    for word in _DIVIDED.finditer(marked):
        parts = list(_PART.finditer(marked, *word.span()))
        pattern = "".join(f"({re.escape(part[0])})" for part in parts)
        if copy := re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])", re.IGNORECASE).search(output, at):
            at = copy.end()
            yield from (Link(x.span(), copy.span(i), _CERTAIN) for i, x in enumerate(parts, 1))


def _cut_at(spans: Iterable[Span], cuts: set[int]) -> Iterator[Span]:
    for start, end in spans:
        yield from pairwise([start, *(x for x in range(start + 1, end) if x in cuts), end])
