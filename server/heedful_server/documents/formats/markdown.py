"""CommonMark with GitHub's extensions, as pulldown-cmark reads it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyromark
from pyromark import Options

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats import html, tags
from heedful_server.documents.formats.elements import Elements, Role
from heedful_server.documents.segments import (
    BREAK,
    CLOSE,
    GAP,
    KEPT,
    MARK,
    MAX_DEPTH,
    POINT,
    Reading,
    Rewrite,
    Segment,
    decoded,
    line_at,
    too_deep,
)
from heedful_server.documents.traced import Traced
from heedful_server.review.evidence import Finding, quote

_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)
_FRONT_MATTER = re.compile(
    r"\s*+(?:---[ \t]*\r?\n(?![ \t]*\r?\n).*?^(?:---|\.\.\.)"  # YAML
    r"|\+\+\+[ \t]*\r?\n.*?^\+\+\+)[ \t]*\r?$",  # TOML
    re.DOTALL | re.MULTILINE,
)
_MARKS = {"Code": KEPT, "InlineMath": KEPT, "DisplayMath": KEPT, "FootnoteReference": POINT}
_MARKS |= {"HardBreak": GAP, "TaskListMarker": GAP}
_DIRECTIVE = re.compile(
    r"(?::::|!!!|\?\?\?|\[TOC\]|\[![A-Z]+\]|(?:import|export) .*['\"{])[^\r\n]*"
)
_TITLE = re.compile(r"""\s(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')\s*+\)$""")
_BACKSLASHED = re.compile(r"\\[!-/:-@\[-`{-~]")
_SPECIAL = re.compile(
    rf"""[\\`*\[\]<|~] | (?<![^\W_])_|_(?![^\W_]) | &(?=\#?\w+;) | \$(?=\S.*\$)
    | !(?={MARK.pattern}) | (?<=[{CLOSE}{POINT}])\( | \#(?=\#*$)
    | ^[-+>=\#] | ^:(?=-) | (?<=^\d)[.)](?!\S) | (?<=^\d\d)[.)](?!\S) | (?<=\d{{3}})[.)](?=\s|$)""",
    re.VERBOSE,
)
_MARGIN = re.compile(r"[ \t>]++")  # of a line that continues a paragraph
_IN_TITLE = re.compile(r"""[\\"'&|]""")


def read(file: Traced) -> Reading:
    front_matter = _FRONT_MATTER.match(file.text)
    return _Reader(file, front_matter.end() if front_matter else 0).read()


class _Reader:
    def __init__(self, file: Traced, start: int) -> None:
        self._file, self._start, self._text = file, start, file.text
        self._elements = Elements(file, _escaped)
        self._at = start  # the end of the last thing that was read
        self._links: list[dict[str, Any]] = []  # that are open
        self._headings: set[str] = set()
        self._anchors: dict[str, Span] = {}  # of links to a place in this file

    def read(self) -> Reading:
        elements, depth, lines = self._elements, 0, list[Span]()
        for kind, name, value, span in self._events():
            depth += (kind == "Start") - (kind == "End")
            if depth > MAX_DEPTH:
                raise too_deep(line_at(self._text, span[0]))
            if kind == "Html":
                lines.append(span)
            elif name == "HtmlBlock" and lines:
                yield from self._html(lines)
                lines = []
            elif kind == "InlineHtml":
                yield from html.read_into(elements, self._file, span)
            elif name in ("Emphasis", "Strong", "Strikethrough"):
                self._emphasis(kind, name, span)
            elif name in ("Link", "Image"):
                yield from self._link(kind, name, value, span)
            elif name:
                self._block(kind, name, span)
            else:
                self._leaf(kind, value, span)
            self._at = max(self._at, span[0] if kind == "Start" else span[1])
            yield from elements.take()
        yield from elements.end_all()
        for anchor in sorted(self._anchors.keys() & self._headings):
            message = (
                f"{quote('#' + anchor)} is made from a heading's words, so it may now be broken"
            )
            place = self._file.locate(*self._anchors[anchor])
            yield Finding(pb.WARNING_KIND_MARKUP, message, place)

    def _events(self) -> Iterator[tuple[str, str, Any, Span]]:
        """The kind, the name of what starts or ends, any details, and the place."""
        body = self._text[self._start :]
        is_first = np.frombuffer(body.encode(), np.uint8) & 0xC0 != 0x80  # of a character's bytes
        places = np.concatenate([[0], np.cumsum(is_first, dtype=np.int32)], dtype=np.int32)
        for event, place in pyromark.events_with_range(body, options=_OPTIONS):
            kind, value = _named(event)
            name, value = _named(value) if kind in ("Start", "End") else ("", value)
            start, end = (self._start + places.item(place[x]) for x in ("start", "end"))
            yield kind, name, value, (start, end)

    def _block(self, kind: str, name: str, span: Span) -> None:
        self._elements.end_inline(span[kind == "End"])
        if name == "CodeBlock" and kind == "Start":
            self._elements.start(name, span, Role.BLOCK, is_prose=False)
        elif name == "CodeBlock":
            self._elements.end(name, span)
        elif name == "Heading" and kind == "Start":
            words = re.sub(r"[^\w\s-]", "", self._text[slice(*span)][:200].split("\n")[0])
            self._headings.add(words.strip().lower().replace(" ", "-"))

    def _html(self, lines: list[Span]) -> Reading:
        self._elements.escape = tags.escaped
        yield from html.read_into(self._elements, self._file, (lines[0][0], lines[-1][1]))
        self._elements.end_inline(lines[-1][1])
        self._elements.escape = _escaped

    def _leaf(self, kind: str, value: Any, span: Span) -> None:
        (start, end), elements = span, self._elements
        if end <= self._at or not elements.is_prose:
            return
        begins_line = (
            kind == "Text" and not self._text[max(0, start - 8) : start].split("\n")[-1].strip()
        )
        if begins_line and (directive := _DIRECTIVE.match(self._text, start)):
            elements.mark(GAP, directive.span())  # of a site generator
            self._at = directive.end()
        elif kind == "SoftBreak":
            margin = _MARGIN.match(self._text, end)
            elements.mark(BREAK, (start, margin.end() if margin else end))
        elif kind != "Text":
            elements.mark(_MARKS.get(kind, GAP), span)
        elif value != self._text[start:end]:
            elements.text(self._file.replacing(start, end, decoded(value)))
        else:
            is_escaped = start > self._at and self._text[start - 1] == "\\"
            text = self._file[start - is_escaped : end]
            elements.text(text.edited([(0, 2, value[0])]) if is_escaped else text)

    def _emphasis(self, kind: str, name: str, span: Span) -> None:
        start, end = span
        size = 1 + (name == "Strong" or self._text.startswith("~~", start))
        if kind == "Start":
            self._elements.start(name, (start, start + size), Role.INLINE)
        else:
            self._elements.end(name, (end - size, end))

    def _link(self, kind: str, name: str, link: Any, span: Span) -> Iterator[Segment]:
        (start, end), elements, element = span, self._elements, "a" if name == "Link" else name
        if kind == "Start":
            self._links.append(link)
            is_address = link["link_type"] in ("Autolink", "Email")
            role = Role.INLINE if name == "Link" else Role.OBJECT
            elements.start(element, (start, start + 1), role, False if is_address else None)
            return
        link = self._links.pop()
        end += len("[]") * (link["link_type"] == "Collapsed" and self._text.startswith("[]", end))
        close = max(self._text.find("]", max(self._at, start), end), start + 1)
        if link["link_type"] in ("Shortcut", "Collapsed"):  # Its words were also its label.
            label = self._text[start + 1 + (name == "Image") : close]
            elements.need(Rewrite(self._file.locate(close, end), [f"][{label}]"]))
        title = link["title"] and elements.is_prose and _TITLE.search(self._text, close, end)
        if title and link["link_type"] == "Inline":
            text = self._file[slice(*title.span(title.lastindex or 0))]
            yield Segment(tags.unescaped(text.sub(_BACKSLASHED, lambda x: x[0][1])), _for_title)
        if link["dest_url"].startswith("#"):
            self._anchors.setdefault(link["dest_url"][1:], (start, end))
        elements.end(element, (close, end))
        self._at = end


def _named(value: Any) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _escaped(text: Traced) -> Traced:
    return text.sub(_SPECIAL, lambda x: "\\" + x[0])


def _for_title(text: Traced) -> Traced:
    return text.sub(_IN_TITLE, lambda x: "\\" + x[0])
