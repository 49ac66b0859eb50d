"""What a page shows of a result."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from heedful.attention import Attention, Link, Span


class Side(NamedTuple):
    """The source or the output."""

    text: str | None  # None if it was given as ids
    tokens: list[str]
    spans: list[Span | None] | None
    offset: int = 0  # where `text` starts in its document, from whose start all spans count


# `heedful.results` imports this module, so its classes are described here and not imported.
class WarningLike(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def message(self) -> str: ...
    @property
    def source(self) -> Span | None: ...
    @property
    def target(self) -> Span | None: ...


class CitationLike(Protocol):
    @property
    def target(self) -> Span: ...
    @property
    def sources(self) -> Sequence[Span]: ...


class RepairLike(Protocol):
    @property
    def method(self) -> str: ...
    @property
    def first_text(self) -> str: ...


class AlternativeLike(Protocol):
    @property
    def token_id(self) -> int: ...
    @property
    def token(self) -> str: ...
    @property
    def logprob(self) -> float: ...


class Content(NamedTuple):
    source: Side
    output: Side
    # The rest are the result's fields of the same names.
    alignment: list[Link] | None
    attention: Attention | None
    token_ids: list[int] | None
    logprobs: list[float] | None
    top_logprobs: Sequence[Sequence[AlternativeLike]] | None
    extracted: Span | None
    warnings: Sequence[WarningLike]
    citations: Sequence[CitationLike] | None
    risk: float | None
    repair: RepairLike | None
    caveat: str | None
    model: str
    precision: str
