"""CommonMark with GitHub's extensions, as pulldown-cmark reads it, and other dialects made so."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyromark
from pyromark import Options

from heedful_server.documents.dialects import templates
from heedful_server.documents.formats.markdown import mdx, mkdocs
from heedful_server.documents.steps import Steps, edited
from heedful_server.documents.traced import Traced

_OLD_LINE_END = re.compile(r"\r(?!\n)")
_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)


class Event(NamedTuple):
    kind: str  # such as Start, End or Text
    name: str  # of what starts or ends
    value: Any
    start: int
    end: int


def with_line_feeds(text: str) -> str:
    """In place of carriage returns that end lines by themselves."""
    return _OLD_LINE_END.sub("\n", text)


def as_commonmark(text: Traced) -> Steps[Traced]:
    """With the syntax of other dialects replaced by marks, or by CommonMark of the same shape."""
    text = replace(text, text=with_line_feeds(text.text))
    text = yield from edited(text, [*mkdocs.blocks(text.text)])
    text = yield from edited(text, [*mdx.blocks(text.text)])
    text = yield from edited(text, [*mkdocs.formulas(text.text)])
    text = yield from templates.masked(text, templates.TEMPLATES)
    return (yield from edited(text, [*mdx.inlines(text.text)]))


def events(text: str) -> Iterator[Event]:
    is_first = np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80  # of a character's bytes
    places = np.concatenate([[0], np.cumsum(is_first, dtype=np.int32)], dtype=np.int32)
    for event, place in pyromark.events_with_range(text, options=_OPTIONS):
        kind, value = _named(event)
        name, value = _named(value) if kind in ("Start", "End") else ("", value)
        yield Event(kind, name, value, places.item(place["start"]), places.item(place["end"]))


def _named(value: Any) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))
