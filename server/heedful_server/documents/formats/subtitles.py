"""SubRip and WebVTT. Each cue is translated by itself, and keeps its number of lines."""

import re
from collections.abc import Iterator
from itertools import chain

from heedful_server.documents.formats import tags
from heedful_server.documents.segments import (
    BREAK,
    CLOSE,
    GAP,
    MARK,
    OPEN,
    POINT,
    Escape,
    Reading,
    Segment,
    line_at,
    malformed,
)
from heedful_server.documents.traced import Traced

_LINE = re.compile(r"([^\r\n]*+)(?:\r*+\n|\r|\Z)")
_TIME = r"(?:\d++:)?\d++:\d++(?:[.,:]\d++)?"
_TIMING = re.compile(rf"\s*+{_TIME}\s*+-->\s*+{_TIME}(?:\s.*)?")
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_TAG = re.compile(r"<(/?)([A-Za-z]++)[^<>]*+>|<\d[\d:.]*+>|\{\\[^{}]*+\}")
_DASH = re.compile(rf"[\s{OPEN}{POINT}]*+(?:[-–—]|>>|&gt;&gt;)")  # begins a speaker's turn
_TURN = re.compile(r"\s*+(?:<v[ .]|[A-Z][A-Z .]*+:|[\[(♪])")
# SubRip has no escapes, so what a player would take for a tag or a timing gets a lookalike.
_SPECIAL = re.compile(rf"<(?=[\w/]|{MARK.pattern}|$)|(?<=--)>|\{{(?=\\)")
_LOOKALIKES = {"<": "‹", ">": "›", "{": "("}


def read_srt(file: Traced) -> Reading:
    for block in _blocks(file.text):
        for cue in _cues(file.text, block, "SubRip") if block else ():
            yield from _segments([file[slice(*line.span(1))] for line in cue], _for_srt)
        yield None


def read_vtt(file: Traced) -> Reading:
    if file.text.strip() and not re.match(r"\s*+WEBVTT(?!\S)", file.text):
        raise malformed("WebVTT", 1, "it does not begin with WEBVTT")
    is_header = True
    for block in _blocks(file.text):
        if block and is_header:  # It may run into the first cue.
            is_header, block = False, [x for i, x in enumerate(block) if _has_timing(block, i)]
        if block and (not _NO_CUE.match(block[0][1]) or _has_timing(block, 1)):
            for cue in _cues(file.text, block, "WebVTT"):
                yield from _segments([file[slice(*line.span(1))] for line in cue], tags.escaped)
        yield None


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


def _cues(text: str, block: list[re.Match[str]], kind: str) -> Iterator[list[re.Match[str]]]:
    """The lines of text of each. There are several if the blank line between them is missing."""
    timings = [index for index, line in enumerate(block) if _TIMING.fullmatch(line[1])]
    if not timings or timings[0] > 1:
        is_named = len(block) > 1 and (block[0][1].strip().isdigit() or "-->" in block[1][1])
        example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if kind == "WebVTT" else ",")
        line = line_at(text, block[is_named].start())
        raise malformed(kind, line, f"a cue must begin with a timing, such as {example}")
    for timing, following in zip(timings, chain(timings[1:], [None]), strict=True):
        is_numbered = following and block[following - 1][1].strip().isdigit()
        yield block[timing + 1 : following and following - bool(is_numbered)]


def _segments(lines: list[Traced], escape: Escape) -> Reading:
    parts: list[Traced] = []
    for number, line in enumerate(lines):
        text = line.sub(_TAG, _mark)
        dash = _DASH.match(text.text)
        if number:
            is_turn = dash or _TURN.match(line.text) or lines[number - 1].text.endswith(("]", ")"))
            parts.append(Traced(GAP if is_turn else BREAK, [parts[-1].span[1]], [line.span[0]]))
        if dash:
            text = text.edited([(len(dash[0].rstrip("-–—>&gt;")), dash.end(), GAP)])
        parts.append(tags.unescaped(text) if escape is tags.escaped else text)
        yield None
    yield Segment(Traced.join(parts), escape)


def _mark(tag: re.Match[str]) -> str:
    if (tag[2] or "").lower() == "br":
        return GAP
    return POINT if not tag[2] else CLOSE if tag[1] else OPEN


def _for_srt(text: Traced) -> Traced:
    return text.sub(_SPECIAL, lambda x: _LOOKALIKES[x[0]])
