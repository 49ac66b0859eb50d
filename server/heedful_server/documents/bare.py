"""A sentence as the model reads it, with no marks, and the way back from its stand-ins."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Self

from heedful_model.segmentation.scripts import is_unspaced, space_between
from heedful_server.documents.segments import BREAK, CLOSE, MARK, OPEN, POINT, SEEN, UNSEEN
from heedful_server.documents.traced import Edit, Traced

INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # They only say where a line may break.

_HIDDEN = re.compile(rf"(?<!\s)\s*+[{UNSEEN}{INVISIBLE}][\s{UNSEEN}{INVISIBLE}]*+")
_SEEN = re.compile(f"[{SEEN}]")
_STAND_IN = re.compile(r"X\d+|(?<![^\W\d])[Xx][- ]?\d+|(?<!\d)\d{3}(?!\d)")
# A model copies X1 and 731 equally well, but only the number makes a noun after it plural.
_COUNT = re.compile(
    r"#|\$\d|%[^a-zA-Z]*(?:\(\w+\))?[^a-zA-Z]*[hlzj]*[diuf]|%<PRI.*"
    r"|[$%{].*(?:count|num|total|amount|plural|\bn\b|:[,.\d]*[df]\}).*",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?![<`\[{]).*(?:[/\\@]|\w\.\w)")
_RUNS_ON = re.compile(r"(-?)(?=[^\s.,;:!?)\]\"“”»’']|\S+?\w)")


@dataclass(frozen=True)
class Bare:
    """Both texts are traced to the file."""

    marked: Traced
    prose: Traced
    stand_ins: dict[str, int]  # each one's place in `marked`

    @classmethod
    def of(cls, marked: Traced, file: str) -> Self:
        prose = marked.sub(_HIDDEN, _joint)
        if not (places := [x.start() for x in _SEEN.finditer(marked.text)]):
            return cls(marked, prose, {})
        taken, stand_ins = set(map(_name, _STAND_IN.finditer(prose.text))), dict[str, int]()
        names = (name for n in count(1) if (name := f"X{n}") not in taken)
        numbers = chain((x for x in map(str, range(213, 1000, 37)) if x not in taken), names)
        for at in places:
            original = file[marked.starts[at] : marked.ends[at]][:100]
            stand_ins[next(numbers if _COUNT.fullmatch(original) else names)] = at
        chosen = iter(stand_ins)
        return cls(marked, prose.sub(_SEEN, lambda x: _apart(x, next(chosen))), stand_ins)

    @property
    def has_marks(self) -> bool:
        return bool(MARK.search(self.marked.text))

    def restored(self, output: Traced, file: str) -> tuple[Traced, list[int]]:
        """Puts each mark where its stand-in first occurs. The list has their places in `marked`."""
        edits, order, text = list[Edit](), list[int](), output.text
        for found, index in self._find(text):
            start, end = found.span()
            if index in order:
                edits.append((start - (text[start - 1] == " "), end, ""))
                continue
            order.append(index)
            if start and _is_spaced_letter(text[start - 1]):
                edits.append((start, start, " "))
            edits.append((start, end, self.marked.text[index]))
            original = file[slice(*self.marked.locate(index, index + 1))]
            if _is_spaced_letter(text[end : end + 1]):
                edits.append((end, end, " "))
            elif original.endswith(tuple("<&\\$%")) and text[end : end + 1].strip():
                edits.append((end, end, " "))  # Together they could be the format's own syntax.
            elif _ADDRESS.match(original[:200]) and (more := _RUNS_ON.match(text, end)):
                is_own = self.marked.text.startswith(text[end], index + 1) and not more[1]
                edits += [] if is_own else [(*more.span(), " ")]
        return output.edited(edits), order

    def spelled_out(self, text: str, file: str, show: Callable[[str], str] = str) -> str:
        """For a text that quotes the model."""

        def original(found: re.Match[str]) -> str:
            at = self.stand_ins.get(_name(found))
            return found[0] if at is None else show(file[slice(*self.marked.locate(at, at + 1))])

        return _STAND_IN.sub(original, text)

    def _find(self, text: str) -> Iterator[tuple[re.Match[str], int]]:
        """One that is lost may have been miscopied."""
        found = list(_STAND_IN.finditer(text))
        names, read = set(map(_name, found)), set(map(_name, _STAND_IN.finditer(self.prose.text)))
        lost = [name for name in self.stand_ins if name not in names]
        for one in found:
            name = _name(one)
            if name not in read and lost and name.isdigit() == lost[0].isdigit():
                name = lost.pop(0)
            if name in self.stand_ins:
                yield one, self.stand_ins[name]


def _name(found: re.Match[str]) -> str:
    return re.sub("[- ]", "", found[0].upper())


def _joint(hidden: re.Match[str]) -> str:
    """What the model reads for a run of marks and spaces."""
    text, (start, end) = hidden.string, hidden.span()
    before, after = text[start - 1 : start], text[end : end + 1]
    if POINT in hidden[0] and after in ".,;:!?)":
        return ""
    if any(map(str.isspace, hidden[0])):
        return " " if before and after else ""
    is_apart = BREAK in hidden[0] or (CLOSE + OPEN in hidden[0] and after.isupper())
    return space_between(before, after) if is_apart else ""


def _apart(mark: re.Match[str], stand_in: str) -> str:
    """A stand-in is a word of its own."""
    before, after = mark.string[mark.start() - 1 : mark.start()], mark.string[mark.end() :][:1]
    is_touching = _is_spaced_letter(after) or bool(_SEEN.match(after))
    return " " * _is_spaced_letter(before) + stand_in + " " * is_touching


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)
