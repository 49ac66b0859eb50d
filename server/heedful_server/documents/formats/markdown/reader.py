"""Finds the prose among the events of a Markdown file."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats import front_matter, html, html_tokens, tags
from heedful_server.documents.formats.elements import Elements, Role
from heedful_server.documents.formats.markdown import mdx, mkdocs, syntax
from heedful_server.documents.formats.markdown.anchors import keep_anchors
from heedful_server.documents.formats.markdown.events import (
    Event,
    as_commonmark,
    events,
    with_line_feeds,
)
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import BREAK, GAP, KEPT, POINT, decoded, mark_at
from heedful_server.documents.segments import (
    MAX_DEPTH,
    Reading,
    Rewrite,
    Segment,
    line_of,
    too_deep,
)
from heedful_server.documents.traced import Traced

_MARKS = {"Code": KEPT, "InlineMath": KEPT, "DisplayMath": KEPT, "FootnoteReference": POINT}
_EMPHASES = "Emphasis", "Strong", "Strikethrough"
_ALERT = re.compile(r"\[![A-Za-z]+\][+-]?")  # one that GitHub lacks, or that has a title
_TITLE = re.compile(r"""\s(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')\s*+\)$""")
_MARGIN = re.compile(r"[ \t>]++")  # of a line that continues a paragraph
_ONLY_TAGS = re.compile(r"\s*+(?:<[^<>]++>\s*+)++")


def read(file: Traced, languages: Languages) -> Reading:
    body = yield from front_matter.body_of(file, languages)
    yield from _Reader(file, (yield from as_commonmark(body)), languages).read()


class _Reader:
    """The parser reads `view`, and the places of its events are in that."""

    def __init__(self, file: Traced, view: Traced, languages: Languages) -> None:
        self._file, self._view, self._lines = file, view, with_line_feeds(file.text)
        self._labels: set[str] = set()  # that the block being read refers to
        self._elements = Elements(file, syntax.for_block("", 0, self._labels))
        self._html = html.Reader(file, self._elements, languages)
        self._at = 0  # the end of the last thing that was read
        self._quotes = 0  # how many are open
        self._links: list[dict[str, Any]] = []  # that are open
        self._headings: list[Span] = []  # their words

    def read(self) -> Reading:
        elements, lines, words = self._elements, list[Traced](), list[int]()
        for event in self._events():
            kind, name, _, start, end = event
            if kind == "Html":
                lines.append(self._view[start:end])
            elif name == "HtmlBlock" and lines:
                yield from self._html_block(lines)
                lines = []
            elif kind == "InlineHtml":
                yield from self._html.read(self._view[start:end])
            elif kind == "Rule":
                yield from self._directive(event)
            elif name in _EMPHASES:
                self._emphasis(event)
            elif name in ("Link", "Image"):
                yield from self._link(event)
            elif name:
                self._block(event, words)
                words = []
            else:
                self._leaf(event)
            self._at = max(self._at, start if kind == "Start" else end)
            if name in ("", "Link", "Image", *_EMPHASES):
                words = [words[0] if words else self._escaped_start(start), self._at]
            yield from elements.take()
        yield from elements.end_all()
        yield partial(keep_anchors, self._file, self._headings)

    def _events(self) -> Iterator[Event]:
        """Without those of MDX's imports and exports."""
        depth, code_end, is_code = 0, 0, False
        for event in events(self._view.text):
            if not depth:
                start = self._file.find(*self._place(event.start, event.end))[0]
                if event.name == "Paragraph" and start >= code_end:
                    code_end = mdx.module_end(self._lines, start) or 0
                is_code = start < code_end
            depth += (event.kind == "Start") - (event.kind == "End")
            if depth > MAX_DEPTH:
                raise too_deep(line_of(self._file, self._place(event.start, event.end)))
            if not is_code:
                yield event

    def _place(self, start: int, end: int) -> Span:
        return self._view.locate(start, end)

    def _escaped_start(self, start: int) -> int:
        """The parser leaves a backslash out of the text that it escapes."""
        return start - (self._view.text[start - 1 : start] == "\\")

    def _with_attributes(self, end: int) -> int:
        """A list of attributes must stay on what it follows."""
        self._at = end + self._view.text.startswith(POINT, end)
        return self._at

    def _block(self, event: Event, words: list[int]) -> None:
        """`words` is the extent of the text that ends here, if any does."""
        (kind, name, _, start, end), elements = event, self._elements
        elements.end_inline(self._place(self._at, self._at)[0])
        self._quotes += (name == "BlockQuote") * (1 if kind == "Start" else -1)
        self._labels = set()
        elements.syntax = syntax.for_block(name * (kind == "Start"), self._quotes, self._labels)
        if name == "CodeBlock" and kind == "Start":
            elements.start(name, self._place(start, end), Role.BLOCK, is_prose=False)
        elif name == "CodeBlock":
            elements.end(name, self._place(start, end))
        elif name == "Heading" and kind == "End" and words:
            self._headings.append(self._place(*words))

    def _html_block(self, lines: list[Traced]) -> Reading:
        """Its lines come without the margins of the quotes and lists around it."""
        elements = self._elements
        elements.syntax = syntax.for_html(self._quotes)
        if len(lines) > 1 and _ONLY_TAGS.fullmatch(lines[0].text):
            # Words on the first line could turn the block into a paragraph.
            lines[0] = Traced.join([lines[0], mark_at(GAP, (lines[0].span[1],) * 2)])
        block = Traced.join(lines)
        rest = yield from self._html.read(block)
        if "<" not in rest.text:
            elements.text(tags.unescaped(rest))
        elements.end_inline(block.span[1])

    def _directive(self, event: Event) -> Iterator[Segment]:
        """A rule may stand for a line of another dialect, which may have a title."""
        line = self._file.at(self._place(event.start, event.start + 1))
        self._elements.end_inline(line.span[0])
        if not self._elements.is_prose:
            return
        if title := mkdocs.title(line):
            yield Segment(title, syntax.for_block("Heading", 0, ()))
        elif line.text.startswith("<"):
            tag = line.edited(mdx.inlines(line.text))
            for token in html_tokens.Parser(tag.text).tokens():
                if token.kind in ("start", "empty"):
                    yield from tags.labels(tag[token.start : token.end], mdx.LABELS)

    def _leaf(self, event: Event) -> None:
        (kind, _, value, start, end), elements, view = event, self._elements, self._view
        if end <= self._at or not elements.is_prose:
            return
        if kind == "SoftBreak":
            margin = _MARGIN.match(view.text, end)
            elements.mark(BREAK, self._place(start, margin.end() if margin else end))
        elif kind != "Text":
            self._labels.update([f"^{value}"] * (kind == "FootnoteReference"))
            elements.mark(_MARKS.get(kind, GAP), self._place(start, self._with_attributes(end)))
        elif (alert := _ALERT.match(view.text, start)) and self._quotes:
            elements.mark(GAP, self._place(*alert.span()))
            self._at = alert.end()
        elif value != view.text[start:end]:
            elements.text(view.replacing(start, end, GAP if value == "\n" else decoded(value)))
        elif start > self._at and self._escaped_start(start) < start:
            elements.text(view[start - 1 : end].edited([(0, 2, value[0])]))
        else:
            elements.text(view[max(start, self._at) : end])

    def _emphasis(self, event: Event) -> None:
        kind, name, _, start, end = event
        size = 1 + (name == "Strong" or self._view.text.startswith("~~", start))
        if kind == "Start":
            self._elements.start(name, self._place(start, start + size), Role.INLINE)
        else:
            self._elements.end(name, self._place(end - size, self._with_attributes(end)))

    def _link(self, event: Event) -> Iterator[Segment]:
        (kind, name, link, start, end), elements, text = event, self._elements, self._view.text
        element = "a" if name == "Link" else name
        if kind == "Start":
            self._links.append(link)
            is_address = link["link_type"] in ("Autolink", "Email")
            role = Role.INLINE if name == "Link" else Role.OBJECT
            elements.start(
                element, self._place(start, start + 1), role, False if is_address else None
            )
            return
        link = self._links.pop()
        end += len("[]") * (link["link_type"] == "Collapsed" and text.startswith("[]", end))
        close = max(text.find("]", max(self._at, start), end), start + 1)
        self._labels.update(filter(None, [link["id"]]))
        if link["link_type"] in ("Shortcut", "Collapsed"):  # Its words were also its label.
            label = self._file.at(self._place(start + 1 + (name == "Image"), close)).text
            elements.need(Rewrite(self._place(close, end), [f"][{label}]"]))
        title = link["title"] and elements.is_prose and _TITLE.search(text, close, end)
        if title and link["link_type"] == "Inline":
            words = syntax.title(self._view[slice(*title.span(title.lastindex or 0))])
            yield Segment(tags.unescaped(words), syntax.LINK_TITLE)
        elements.end(element, self._place(close, self._with_attributes(end)))
