"""What a page shows of a result."""

from typing import NamedTuple

from heedful.attention import Attention, Link, Span


class Side(NamedTuple):
    """The source or the output."""

    text: str | None  # None if it was given as ids
    tokens: list[str]
    spans: list[Span | None] | None
    offset: int = 0  # where `text` starts in its document, from whose start all spans count


class Content(NamedTuple):
    source: Side
    output: Side
    # The rest are the result's fields of the same names.
    alignment: list[Link] | None
    attention: Attention | None
    logprobs: list[float] | None
    unknown_spans: list[Span]
    truncated: bool
    finish_reason: str
    model: str
    precision: str
