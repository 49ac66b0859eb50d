"""What calls return: frozen dataclasses of plain values."""

from dataclasses import KW_ONLY, dataclass, field
from types import NoneType
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from heedful import viewer
from heedful._lazy import Lazy
from heedful._shared import atomic
from heedful.attention import Attention, Link, Span
from heedful.attention import Axes as Axes  # stored pickles name it as `heedful.results.Axes`
from heedful.options import FilePath, Task


@dataclass(frozen=True)
class Alternative:
    """A token that the model might have written at one step."""

    token_id: int
    token: str
    logprob: float  # the model's own, before any penalty, ban or constraint


@dataclass(frozen=True)
class Hypothesis(Lazy):
    """One output."""

    text: str
    token_ids: list[int]  # without the decoder's start token, with the end token
    tokens: list[str]
    finish_reason: Literal["eos", "length"]
    logprobs: list[float] | None  # the model's own, before any penalty or ban
    score: float | None  # a beam's score, or else the sum of `logprobs`
    attention: Attention | None
    alignment: list[Link] | None
    spans: list[Span | None] | None  # with `align`: each token's place in `text`, if it has one
    _: KW_ONLY  # A plain default would hide a field's lazy reader.
    # If asked for: each token's alternatives, the likeliest first.
    top_logprobs: list[list[Alternative]] | None = field(default_factory=NoneType)
    # With `extractive`: where `text` is in the source, unless the output was cut short.
    extracted: Span | None = field(default_factory=NoneType)


@dataclass(frozen=True)
class Timings:
    """Seconds on the server, each counted from the request's arrival."""

    queue_seconds: float
    first_token_seconds: float
    total_seconds: float


@dataclass(frozen=True)
class ResultWarning:
    """Something that may be wrong with an output. A hole in a text has a span of no length."""

    kind: str  # such as "unknown_output" or "omission"; docs/review.md lists them
    message: str
    source: Span | None
    target: Span | None


@dataclass(frozen=True)
class Repair:
    """How an output that looked wrong was replaced."""

    method: str
    first_text: str


@dataclass(frozen=True)
class Citation:
    """A sentence of the output, and the source's sentences that it drew on, strongest first."""

    target: Span
    sources: list[Span]


@dataclass(frozen=True)
class Result(Hypothesis):
    """The outputs for one source. The fields that it inherits are those of `hypotheses[0]`."""

    hypotheses: list[Hypothesis] = field(repr=False)  # best first
    source_text: str | None = field(repr=False)  # without the prefix; None if it was ids
    source_token_ids: list[int]
    source_tokens: list[str]
    source_spans: list[Span | None]  # None for prefix and special tokens
    truncated: bool
    unknown_spans: list[Span]  # text that the model saw only as its unknown token
    model: str
    revision: str
    precision: str
    request_id: str
    timings: Timings
    _: KW_ONLY
    warnings: list[ResultWarning] = field(default_factory=list)
    risk: float | None = field(default_factory=NoneType)  # if checked: 0 to 1, higher is worse
    repair: Repair | None = field(default_factory=NoneType)
    citations: list[Citation] | None = field(default_factory=NoneType)
    task: Task | None = field(default_factory=NoneType)  # if checked
    caveat: str | None = field(default_factory=NoneType)  # on how far to trust the check

    def to_html(self) -> str:
        """One web page, which needs no network, with all that this result has to show."""
        return viewer.page(self._content())

    def save_html(self, path: FilePath) -> None:
        """Writes the page of `to_html`."""
        atomic.save(path, self.to_html().encode())

    def _repr_html_(self) -> str | None:
        """What a notebook shows. With nothing to draw, it falls back on the repr."""
        drawn = self.attention or self.alignment or self.top_logprobs or self.extracted
        return viewer.frame(self._content()) if drawn else None

    def _content(self) -> viewer.Content:
        source = viewer.Side(self.source_text, self.source_tokens, self.source_spans)
        output = viewer.Side(self.text, self.tokens, self.spans)
        rest = {name: getattr(self, name) for name in viewer.Content._fields[2:]}
        return viewer.Content(source, output, **rest)


@dataclass(frozen=True)
class Sentence(Result):
    """One sentence of a document. All of its spans count from the start of the whole texts."""

    source_span: Span  # in `source_text`, which is the whole document
    target_span: Span  # where `text` is in the document's `text`

    def _content(self) -> viewer.Content:
        content, (start, end) = super()._content(), self.source_span
        text = self.source_text and self.source_text[start:end]
        return content._replace(
            source=content.source._replace(text=text, offset=start),
            output=content.output._replace(offset=self.target_span[0]),
        )


@dataclass(frozen=True)
class Document:
    """A text with each sentence's output in its place."""

    text: str
    sentences: list[Sentence] = field(repr=False)  # without those that were only copied
    request_id: str
    warnings: list[ResultWarning] = field(default_factory=list)  # with all of the sentences'
    task: Task | None = None  # as given, or else as inferred

    @property
    def risk(self) -> float | None:
        """That of its riskiest sentence. None unless checked."""
        return max((x.risk for x in self.sentences if x.risk is not None), default=None)

    @property
    def citations(self) -> list[Citation]:
        """Those of all the sentences. Empty unless `cite` was asked for."""
        return [citation for sentence in self.sentences for citation in sentence.citations or ()]

    @property
    def alignment(self) -> list[Link]:
        """The links of all the sentences. Empty unless `align` was asked for."""
        return [link for sentence in self.sentences for link in sentence.alignment or ()]

    @property
    def unknown_spans(self) -> list[Span]:
        return [span for sentence in self.sentences for span in sentence.unknown_spans]


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """What the encoder made of one source. The fields after `states` are those of a `Result`."""

    states: NDArray[np.float32]  # the last hidden state: [token, d_model], or [d_model] if pooled
    source_text: str | None
    source_token_ids: list[int]
    source_tokens: list[str]
    source_spans: list[Span | None]
    truncated: bool
    unknown_spans: list[Span]
    model: str
    revision: str
    precision: str
    request_id: str
    timings: Timings

    def __repr__(self) -> str:
        states = f"{self.states.dtype}{list(self.states.shape)}"
        return f"Encoding(states={states}, model={self.model!r})"


@dataclass(frozen=True)
class Piece:
    """Streamed output that will not change. Text can lag behind ids."""

    text: str
    token_ids: list[int]


@dataclass(frozen=True)
class Limits:
    """What one request may ask for."""

    max_source_tokens: int
    max_new_tokens: int
    max_beams: int
    max_request_bytes: int
    max_queue: int
    max_attention_bytes: int
    cache_tokens: int


@dataclass(frozen=True)
class Model:
    """A served model."""

    name: str
    revision: str
    family: str
    device: str
    precision: str
    backend: str
    isa: str  # the native back end's instruction set, or empty
    vocab_size: int
    d_model: int  # the encoder's
    encoder_layers: int
    decoder_layers: int
    encoder_heads: int
    decoder_heads: int
    languages: list[str]
    limits: Limits
    calibrated: bool  # whether `align` uses heads chosen for this model, or a rough default
    # (source, target), for a model of a few directions. A source of "" is not known.
    language_pairs: list[tuple[str, str]] = field(default_factory=list)
    base: str = ""  # of an adapter: the name that it is served as, or else its hub id or folder
    decoder_d_model: int = 0  # An older server does not say.
