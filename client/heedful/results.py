"""What calls return: plain data, with no protobuf in it.

The modules that draw and export it depend on this one, so its methods import them when called.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from heedful.options import FilePath

# (start, end) in code points of the text as the caller gave it, without the prefix.
Span: TypeAlias = tuple[int, int]
Weights: TypeAlias = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Axes:
    """The labels of a map's four axes. An averaged axis lists all that went into it."""

    layers: list[int]
    heads: list[int]
    queries: list[str]
    keys: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Attention:
    """Maps shaped [layer, head, query, key], or None for a kind that was not asked for.

    Row `i` of `cross` and `decoder` is the step that produced `token_ids[i]`. Each row sums to 1.
    """

    encoder: Weights | None
    encoder_axes: Axes | None
    decoder: Weights | None
    decoder_axes: Axes | None
    cross: Weights | None
    cross_axes: Axes | None
    model: str
    revision: str
    precision: str

    def maps(self) -> dict[str, tuple[Weights, Axes]]:
        """The kinds that were asked for, by name."""
        kinds = {
            "encoder": (self.encoder, self.encoder_axes),
            "decoder": (self.decoder, self.decoder_axes),
            "cross": (self.cross, self.cross_axes),
        }
        return {kind: (m, axes) for kind, (m, axes) in kinds.items() if m is not None and axes}

    def save_npz(self, path: FilePath) -> None:
        """Writes the maps with their labels, model and precision, as `numpy.load` reads them."""
        from heedful import exports

        exports.save_npz(self, path)

    @staticmethod
    def load_npz(path: FilePath) -> "Attention":
        """Reads what `save_npz` wrote. Any other file is a ValueError."""
        from heedful import exports

        return exports.load_npz(path)

    def to_bertviz(self) -> dict[str, Any]:
        """The keywords for BertViz's `head_view` and `model_view`. Import BertViz first."""
        from heedful import exports

        return exports.to_bertviz(self)

    def __repr__(self) -> str:
        shapes = (f"{kind}={m.dtype}{list(m.shape)}" for kind, (m, _) in self.maps().items())
        return f"Attention({', '.join(shapes)})"


@dataclass(frozen=True)
class Link:
    """A source word, and an output word that was made of it."""

    source: Span
    target: Span
    weight: float  # how strongly the two prefer each other, from 0 to 1


@dataclass(frozen=True)
class Hypothesis:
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


@dataclass(frozen=True)
class Timings:
    """Seconds on the server, each counted from the request's arrival."""

    queue_seconds: float
    first_token_seconds: float
    total_seconds: float


@dataclass(frozen=True)
class Result(Hypothesis):
    """All that the model made of one source. Its own output is that of `hypotheses[0]`."""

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

    def save_html(self, path: FilePath) -> None:
        """Writes one web page, which needs no network, with all that this result has to show."""
        from heedful import viewer

        Path(path).write_text(viewer.page(self), encoding="utf-8")

    def _repr_html_(self) -> str | None:
        """What a notebook shows. With nothing to draw, it falls back on the repr."""
        from heedful import viewer

        return viewer.frame(self) if self.attention or self.alignment else None


@dataclass(frozen=True)
class Sentence(Result):
    """One sentence of a document. All of its spans count from the start of the whole texts."""

    source_span: Span  # in `source_text`, which is the whole document
    target_span: Span  # where `text` is in the document's `text`


@dataclass(frozen=True)
class Document:
    """A text with each sentence's output in its place."""

    text: str
    sentences: list[Sentence] = field(repr=False)  # without those that were only copied
    request_id: str

    @property
    def alignment(self) -> list[Link]:
        """The links of all the sentences. Empty unless `align` was asked for."""
        return [link for sentence in self.sentences for link in sentence.alignment or ()]

    @property
    def unknown_spans(self) -> list[Span]:
        return [span for sentence in self.sentences for span in sentence.unknown_spans]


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
    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_heads: int
    decoder_heads: int
    languages: list[str]
    limits: Limits
    calibrated: bool  # whether `align` uses heads chosen for this model, or a rough default
