"""Finds the cues of a SubRip or WebVTT file, as leniently as players do."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from heedful_server.documents.segments import line_at, malformed
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced

_TIME = r"((?:\d++:)?\d++:\d++)(?:[.,:](\d++))?"
TIMING = re.compile(rf"[ \t\xa0]*+{_TIME}[ \t\xa0]*+-->[ \t\xa0]*+{_TIME}(?:[ \t\xa0][^\r\n]*+)?")

_LINE = re.compile(r"([^\r\n]*+)(?:\r*+\n|\r|\Z)")
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_MEANT_AS_TIMING = re.compile(r".*-->|\s*+\d++:[\d:.,]{4,}+\D{1,6}\d++:\d++[:.,]\d")


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    lines: list[Traced]


def find_cues(file: Traced, kind: str) -> Steps[list[Cue]]:
    cues, is_header = list[Cue](), kind == "WebVTT"
    for block in _blocks(file.text):
        yield
        if block and is_header:  # It may run into the first cue.
            is_header, block = False, [x for i, x in enumerate(block) if _has_timing(block, i)]
        is_note = kind == "WebVTT" and block and _NO_CUE.match(block[0][1])
        if block and (not is_note or _has_timing(block, 1)):
            _add_cues(file, block, kind, cues)
    return cues


def _has_timing(block: list[re.Match[str]], last: int) -> bool:
    return any("-->" in line[1] for line in block[: min(last, 50) + 1])


def _blocks(text: str) -> Iterator[list[re.Match[str]]]:
    """The lines between blank ones. An empty block is a place to pause at."""
    block: list[re.Match[str]] = []
    for line in _LINE.finditer(text):  # The last is always empty.
        # YouTube begins a cue with a line of one space.
        if line[1].strip("\x1a \t\xa0") or (line[1] and block and "-->" in block[-1][1]):
            block.append(line)
            yield []
        else:
            yield block
            block = []


def _add_cues(file: Traced, block: list[re.Match[str]], kind: str, cues: list[Cue]) -> None:
    """A block has several cues if the blank line between them is missing.

    One with no timing is the rest of the cue before, which has a blank line in it.
    """
    timings = {i: found for i, line in enumerate(block) if (found := TIMING.fullmatch(line[1]))}
    lines = [file[slice(*line.span(1))] for line in block]

    def text_end(timing: int | None) -> int | None:
        """Where the text ends that comes before this timing."""
        return timing and timing - lines[timing - 1].text.strip().isdigit()

    first = next(iter(timings), None)
    if first is None or first > 1:
        rest = lines[: text_end(first)]
        broken = next((i for i, x in enumerate(rest[:2]) if _MEANT_AS_TIMING.match(x.text)), None)
        if broken is not None or not cues:
            is_named = len(block) > 1 and block[0][1].strip().isdigit()
            example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if kind == "WebVTT" else ",")
            line = line_at(file.text, block[is_named if broken is None else broken].start())
            raise malformed(kind, line, f"a cue must begin with a timing, such as {example}")
        if not (len(rest) == 1 and rest[0].text.strip().isdigit()):  # the next cue's number
            cues[-1].lines.extend(rest)
    for (index, timing), following in zip(
        timings.items(), chain([*timings][1:], [None]), strict=False
    ):
        times = _seconds(timing[1], timing[2]), _seconds(timing[3], timing[4])
        cues.append(Cue(*times, lines[index + 1 : text_end(following)]))


def _seconds(clock: str, fraction: str | None) -> float:
    fields = reversed(clock.split(":"))
    return sum(float(x) * 60.0**power for power, x in enumerate(fields)) + float(
        f"0.{fraction or 0}"
    )
