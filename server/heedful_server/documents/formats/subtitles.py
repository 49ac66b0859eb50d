"""SubRip and WebVTT. A sentence may span cues, and each cue keeps its number of lines."""

import html
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from heedful_server.documents.formats import tags
from heedful_server.documents.formats.cues import TIMING, Cue, find_cues
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import (
    BREAK,
    CLOSE,
    CUE,
    GAP,
    MARK,
    OPEN,
    POINT,
    Tag,
    mark_at,
    nesting,
    partners,
)
from heedful_server.documents.segments import Reading, Reread, Rewrite, Segment, Syntax, malformed
from heedful_server.documents.traced import Traced

_LONGEST_PAUSE, _SHORT_PAUSE = 3, 1  # seconds in mid-sentence; the second, if it is in doubt
_MOST_CUES = 6  # that one sentence spans, since captions with no full stops would never end
_PUNCTUATED = 1 / 4  # of a file's cues end a sentence, if its author wrote full stops

_LANGUAGE = re.compile(r"\s*+WEBVTT.*\n(?:.*\S.*\n){0,9}?Language:[ \t]*+([\w-]++)")
_TAG = re.compile(r"<(/?)([A-Za-z]++)[^<>\r\n]*+>|<\d[\d:.]*+>|\{\\[^{}\r\n]*+\}")
_BETWEEN_CUES = re.compile(rf"[\r\n]++(?:[^\r\n]*+[\r\n]++)?(?={TIMING.pattern})[^\r\n]*+")
_BLANK_LINE = re.compile(r"\n\s*\n|\r\r(?!\r*\n)")
_DASH = re.compile(rf"[\s{OPEN}{POINT}]*+(?:[-–—]|>>|&gt;&gt;)")  # begins a speaker's turn
_TURN = re.compile(r"\s*+(?:<v[ .]|[A-Z][A-Z .]*+:|[\[(♪])")
_LEAD, _TRAIL = re.compile(rf"[\s{OPEN}{POINT}]*+"), re.compile(rf"(?<![\s{CLOSE}])[\s{CLOSE}]*+\Z")
_ELLIPSIS, _STOP = r"(?:\.\.\.|…)", re.compile(r"[.!?。！？؟।♪\])—–-][\"'”’»」]*$")
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Lt|Sgt|Capt)\.$")
_LINE_BREAK = re.compile(r"\\N")  # left by a conversion from SubStation Alpha
# SubRip has no escapes, so what a player would take for a tag or a timing gets a lookalike.
_SPECIAL = re.compile(rf"<(?=[\w/]|{MARK.pattern}|$)|(?<=--)>|\{{(?=\\)")
_LOOKALIKES = {"<": "‹", ">": "›", "{": "("}


class _Text(NamedTuple):
    """A line or a cue, and the extent of its words without the tags around all of them."""

    marked: Traced
    start: int
    end: int

    @staticmethod
    def of(marked: Traced) -> "_Text":
        lead, trail = _LEAD.match(marked.text), _TRAIL.search(marked.text)
        assert lead
        return _Text(marked, lead.end(), max(lead.end(), trail.start() if trail else 0))

    @property
    def words(self) -> str:
        return self.marked.text[self.start : self.end]


def read_srt(file: Traced, _: Languages) -> Reading:
    return _read(file, "SubRip", Syntax(_for_srt, partial(_reread, str)))


def read_vtt(file: Traced, languages: Languages) -> Reading:
    if file.text.strip() and not re.match(r"\s*+WEBVTT(?!\S)", file.text):
        raise malformed("WebVTT", 1, "it does not begin with WEBVTT")
    if languages.target and (named := _LANGUAGE.match(file.text, 0, 4096)):
        yield Rewrite(file.locate(*named.span(1)), [languages.target])
    yield from _read(file, "WebVTT", Syntax(tags.escaped, partial(_reread, html.unescape)))


def _read(file: Traced, kind: str, syntax: Syntax) -> Reading:
    cues: list[tuple[Cue, _Text]] = []
    for cue in (yield from find_cues(file, kind)):
        if cue.lines:
            cues.append((cue, _Text.of(_marked(file, cue.lines, has_entities=kind == "WebVTT"))))
        yield None
    stops = sum(bool(_STOP.search(text.words[-8:])) for _, text in cues)
    joined, count = None, 0
    for index, (cue, text) in enumerate(cues):
        longer = None
        if joined and count < _MOST_CUES:
            last, before = cues[index - 1]
            is_punctuated = stops >= _PUNCTUATED * len(cues)
            if _goes_on(before, text, cue.start - last.end, is_punctuated):
                longer = _across_cues(file, joined, before, text)
        if joined and not longer:
            yield Segment(joined, syntax)
        count = count + 1 if longer and not re.search(r"[.!?。]\W", text.words) else 1
        joined = longer or text.marked
        yield None
    yield Segment(joined, syntax) if joined else None


def _marked(file: Traced, lines: list[Traced], *, has_entities: bool) -> Traced:
    """One cue's text."""
    parts: list[Traced] = []
    for before, line in zip([None, *lines], lines, strict=False):
        if before is not None:
            is_turn = _DASH.match(_TAG.sub("", line.text)) or _TURN.match(line.text)
            mark = GAP if is_turn or before.text.endswith(("]", ")")) else BREAK
            parts.append(mark_at(mark, (before.span[1], line.span[0])))
        parts.append(line)
    text = Traced.join(parts).sub(_LINE_BREAK, BREAK)
    found = list(_TAG.finditer(text.text))
    marks = [GAP if (tag[2] or "").lower() == "br" else POINT for tag in found]
    for first, last in partners(map(_tag, found)):
        marks[first], marks[last] = OPEN, CLOSE
    text = text.edited((*tag.span(), mark) for tag, mark in zip(found, marks, strict=True))
    dashes = re.finditer(rf"(?:^|(?<={GAP})){_DASH.pattern}", text.text)
    text = text.edited((x.start() + len(x[0].rstrip("-–—>&gt;")), x.end(), GAP) for x in dashes)
    return tags.unescaped(text) if has_entities else text


def _goes_on(before: _Text, after: _Text, pause: float, is_punctuated: bool) -> bool:
    """Whether the second cue continues the first one's last sentence."""
    last, first = before.words, after.words
    if not (last and first) or abs(pause) > _LONGEST_PAUSE or last[-1] == GAP:
        return False
    if (
        first[0] == GAP
    ):  # A dash begins another speaker's turn, unless the sentence plainly goes on.
        return first[1:].lstrip()[:1].islower() and last[-1].isalnum()
    if _TURN.match(first) or first.startswith(last.rpartition(BREAK)[2] + BREAK):
        return False  # Captions that roll have each line in two cues.
    if re.search(f"{_ELLIPSIS}$", last):
        return bool(re.match(_ELLIPSIS, first)) or first[0].islower()
    if _STOP.search(last[-8:]):
        return bool(_TITLE.search(last[-8:]))
    if first[0].islower() or last[-1] in ",，、":
        return True
    # A capital may begin a name as well as a sentence, so the missing full stop must decide.
    words = last.replace(BREAK, " ").split()
    is_title = (len(words) < 3 and last.isascii()) or last.istitle()
    return is_punctuated and pause <= _SHORT_PAUSE and not is_title


def _across_cues(file: Traced, joined: Traced, before: _Text, after: _Text) -> Traced | None:
    """With one mark for all between the two cues' words. None if they are styled differently."""
    leads = [file.at(x.marked.locate(0, x.start)).text.strip() for x in (before, after)]
    opened = after.marked.text.count(OPEN, 0, after.start)
    closed = before.marked.text.count(CLOSE, before.end)
    if opened != closed or (leads[1] and leads[0] != leads[1]):
        return None
    end = len(joined) - (len(before.marked) - before.end)
    end -= len(before.words) - len(re.sub(f" ?{_ELLIPSIS}$", "", before.words))
    start = (
        after.start + len(after.words) - len(re.sub(f"^(?:{_ELLIPSIS}|{GAP}) *", "", after.words))
    )
    if not (end and start < after.end):
        return None
    between = mark_at(CUE, (joined.ends[end - 1], after.marked.starts[start]))
    return Traced.join([joined[:end], between, after.marked[start:]])


def _tag(found: re.Match[str]) -> Tag:
    return Tag((found[2] or "").lower(), bool(found[1]), found[0])


def _for_srt(text: Traced) -> Traced:
    return text.sub(_SPECIAL, lambda x: _LOOKALIKES[x[0]])


def _reread(unescape: Callable[[str], str], text: str) -> Reread:
    cues = _BETWEEN_CUES.sub("\0", _LINE_BREAK.sub(" ", text)).split("\0")
    errors = sum(x.count("-->") + len(_BLANK_LINE.findall(x)) + (not x.strip()) for x in cues)
    # A pair of tags may move to another cue with its words, but only as a whole.
    pairs = sum((nesting([*map(_tag, _TAG.finditer(cue))]) for cue in cues), Counter())
    timings = [found[0] for found in _BETWEEN_CUES.finditer(text)]
    return Reread(unescape(_TAG.sub(GAP, GAP.join(cues))), (timings, pairs), errors)
