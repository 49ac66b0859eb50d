"""A sentence as the model reads it, with no marks, and the way back from its stand-ins."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple, Self

from heedful_model.segmentation.scripts import is_unspaced, space_between
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.marks import BREAK, CLOSE, CUE, MARK, OPEN, POINT, SEEN, UNSEEN
from heedful_server.documents.traced import Edit, Traced

INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # They only say where a line may break.

_HIDDEN = re.compile(rf"(?<!\s)\s*+[{UNSEEN}{INVISIBLE}][\s{UNSEEN}{INVISIBLE}]*+")
_SEEN = re.compile(f"[{SEEN}]")
_STAND_IN = re.compile(r"X\d+|(?<![^\W\d])[Xx][- ]?\d+|(?<!\d)\d{3}(?!\d)")
_NUMBERS = [str(number) for number in range(213, 1000, 37) if number % 10]  # None is round.
_BESIDE_A_FIGURE = re.compile(rf"(?<=\d)\W?[{SEEN}]|[{SEEN}](?=\W?\d)")
# A model copies X1 and 731 equally well, but only the number makes a noun after it plural.
_COUNT = re.compile(
    r"#|\$\d|\d[\d,.]*|%[^a-zA-Z]*(?:\(\w+\))?[^a-zA-Z]*[hlzj]*[diuf]|%<PRI.*"
    r"|[$%{<].*(?:count|num|total|amount|plural|\bn\b|:[,.\d]*[df]\}|%[\d$]*d\b).*",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?![<`\[{$%])(?:[-#:.]|.*(?:[/\\@=]|\w\.\w))")
_FIRST_WORD, _LAST_WORD = re.compile(r"[^\W\d_]+"), re.compile(r"[^\W\d_]+$")
_RUNS_ON = re.compile(r"(-?)(?=[^\s.,;:!?)\]\"“”»’']|\S+?\w)")


class Unsafe(Exception):
    """An output cannot be written. The message completes "since its translation"."""


class Restored(NamedTuple):
    """An output with a mark in place of each stand-in."""

    text: Traced  # to the output
    marks: list[int]  # for each mark in it, its place in the marked sentence
    repeated: list[int]  # those that the output had more than once


@dataclass(frozen=True)
class Bare:
    """All three texts are traced to the file."""

    marked: Traced
    visible: Traced  # without the marks that the model does not see
    prose: Traced  # with a stand-in for each of the others
    stand_ins: dict[str, int]  # each one's place in `marked`

    @classmethod
    def of(cls, marked: Traced, file: str, *, swaps: bool = False) -> Self:
        """With `swaps`, each placeholder gets the kind of stand-in that it usually would not."""
        visible = marked.sub(_HIDDEN, _joint)
        if not (places := [x.start() for x in _SEEN.finditer(marked.text)]):
            return cls(marked, visible, visible, {})
        # No stand-in may be a word of the sentence, or a run of its digits in any grouping.
        taken = set(map(_name, _STAND_IN.finditer(visible.text)))
        digits = re.sub(r"\D", "", visible.text)
        names = (name for n in count(1) if (name := f"X{n}") not in taken)
        numbers = chain((number for number in _NUMBERS if number not in digits), names)
        beside = {visible.starts[x.end() - 1] for x in _BESIDE_A_FIGURE.finditer(visible.text)}
        stand_ins = {}
        for at in places:
            original = file[marked.starts[at] : marked.ends[at]][:100]
            is_count = bool(_COUNT.fullmatch(original)) != (swaps and not original[0].isdigit())
            stand_ins[next(numbers if is_count and marked.starts[at] not in beside else names)] = at
        chosen = iter(stand_ins)
        prose = visible.sub(_SEEN, lambda x: _apart(x, next(chosen)))
        return cls(marked, visible, prose, stand_ins)

    @property
    def has_marks(self) -> bool:
        return bool(MARK.search(self.marked.text))

    def restored(self, output: Traced, file: str) -> Restored:
        """Puts each mark where its stand-in first occurs. Only an exact copy of one counts."""
        edits, order, repeated, text = list[Edit](), list[int](), list[int](), output.text
        own = set(map(_name, _STAND_IN.finditer(self.visible.text)))
        for found in _STAND_IN.finditer(text) if self.stand_ins else ():
            (start, end), name = found.span(), _name(found)
            if (index := self.stand_ins.get(name)) is None:
                if found[0][0] == "X" and name not in own:
                    raise Unsafe("has a placeholder that the source lacks")
            elif index in order:
                repeated.append(index)
                is_spaced = text[start - 1] == " " and edits[-1][1] < start
                edits.append((start - is_spaced, end, ""))
            else:
                order.append(index)
                original = file[slice(*self.marked.locate(index, index + 1))]
                edits += self._set_apart(text, (start, end), index, original)
        return Restored(output.edited(_disjoint(edits)), order, repeated)

    def spelled_out(self, text: str, file: str, show: Callable[[str], str] = str) -> str:
        """For a text that quotes the model."""

        def original(found: re.Match[str]) -> str:
            at = self.stand_ins.get(_name(found))
            return found[0] if at is None else show(file[slice(*self.marked.locate(at, at + 1))])

        return _STAND_IN.sub(original, text)

    def _set_apart(self, text: str, span: Span, index: int, original: str) -> list[Edit]:
        """Replaces a stand-in, with a space wherever its original would run into the output.

        A word that touched it in the source, and was copied, touches it again.
        """
        (start, end), edits = span, list[Edit]()
        at = self.visible.find(*self.marked.locate(index, index + 1))[0]
        before, after = self.visible.text[:at].lower(), self.visible.text[at + 1 :].lower()
        is_address = _ADDRESS.match(original[:200])
        word = _LAST_WORD.search(before[-40:])
        if word and text[:start].lower().endswith(f"{word[0]} "):
            edits.append((start - 1, start, ""))
        elif start and _is_spaced_letter(text[start - 1]):
            edits.append((start, start, " "))
        elif is_address and start and text[start - 1] == "-" != before[-1:]:
            edits.append((start - 1, start, " "))
        edits.append((start, end, self.marked.text[index]))
        word = _STAND_IN.match(text, end + 1) if _SEEN.match(after) else _FIRST_WORD.match(after)
        if word and text[end:].lower().startswith(f" {word[0].lower()}"):
            edits.append((end, end + 1, ""))
        elif _is_spaced_letter(text[end : end + 1]):
            edits.append((end, end, " "))
        elif text[end : end + 1].strip() and (text[end] != after[:1] or text[end] == "-"):
            # Together they could be the format's own syntax.
            if original.endswith(tuple("<&\\$%")) and text[end] != after[:1]:
                edits.append((end, end, " "))
            elif is_address and (more := _RUNS_ON.match(text, end)):
                edits.append((*more.span(), " "))
        return edits


def _disjoint(edits: list[Edit]) -> list[Edit]:
    """Two stand-ins may each edit what is between them."""
    kept: list[Edit] = []
    for edit in edits:
        if not kept or (edit[0] >= kept[-1][1] and edit != kept[-1]):
            kept.append(edit)
    return kept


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
    is_apart = BREAK in hidden[0] or CUE in hidden[0]
    is_apart |= CLOSE + OPEN in hidden[0] and after.isupper()
    return space_between(before, after) if is_apart else ""


def _apart(mark: re.Match[str], stand_in: str) -> str:
    """A stand-in is a word of its own."""
    before, after = mark.string[mark.start() - 1 : mark.start()], mark.string[mark.end() :][:1]
    is_touching = _is_spaced_letter(after) or bool(_SEEN.match(after))
    return " " * _is_spaced_letter(before) + stand_in + " " * is_touching


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)
