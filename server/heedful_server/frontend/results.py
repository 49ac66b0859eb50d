"""What a caller is told, on any transport. The proto describes each field, by the same name.

A result has all that was computed for it. A transport sends the parts that were asked for.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import NDArray

from heedful_model.alignment.links import Link
from heedful_model.backends.batch import States
from heedful_model.decoding.strategies import Alternative
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.request import TaskKind
from heedful_server.frontend.status import Status
from heedful_server.monitoring.metrics import WarningKind

_TOKEN_BYTES = 24  # in a message, about: for its id, its spelling, its span and its log-probability


class Map(NamedTuple):
    weights: NDArray[Any]  # [layer, head, query, key], little-endian
    layers: Sequence[int]
    heads: Sequence[int]
    queries: Sequence[int]  # token ids
    keys: Sequence[int]


class Steering(NamedTuple):
    """What a constraint did to an output."""

    overridden_at: int | None  # the first token in whose place the model wanted a forbidden one
    is_match: bool = True
    is_guess: bool = False  # whether the server chose characters that the model could not
    may_match_freely: bool = False  # whether the text might have matched with the forbidden token


class Hypothesis(NamedTuple):
    text: str
    token_ids: Sequence[int] = ()
    finish_reason: Literal["eos", "length"] = "eos"
    logprobs: Sequence[float] = ()
    score: float = 0
    spans: Sequence[Span | None] = ()  # These two may be empty unless it was aligned.
    links: Sequence[Link] = ()
    decoder_attention: Map | None = None
    cross_attention: Map | None = None
    alternatives: Sequence[Sequence[Alternative]] = ()  # for each token
    extracted: Span | None = None
    steering: Steering | None = None


class Gravity(IntEnum):
    NOTE = 0  # It says what the model could not read, and the output is none the worse for that.
    DOUBT = 1  # Something may be wrong.
    FAULT = 2


class Finding(NamedTuple):
    """A warning."""

    kind: WarningKind
    message: str
    source: Span | None = None
    target: Span | None = None
    gravity: Gravity = Gravity.FAULT


class Citation(NamedTuple):
    target: Span | None
    sources: Sequence[Span | None]


class Repair(NamedTuple):
    method: str
    first_text: str


class Timings(NamedTuple):
    queue_seconds: float = 0
    first_token_seconds: float = 0
    total_seconds: float = 0


class Result(NamedTuple):
    hypotheses: Sequence[Hypothesis]  # the best first. Encode has none.
    source_token_ids: Sequence[int] = ()
    source_spans: Sequence[Span | None] = ()
    unknown_spans: Sequence[Span] = ()
    truncated: bool = False
    encoder_attention: Map | None = None
    timings: Timings = Timings()
    is_ranked: bool = False  # whether the caller's own search was by beams, which have scores
    engine_id: int | None = None  # of the request whose share of the budget its arrays take
    warnings: Sequence[Finding] = ()
    doubt: float | None = None  # if checked. With the warnings, it gives the risk.
    repair: Repair | None = None
    citations: Sequence[Citation] = ()
    task: TaskKind | None = None
    caveat: str = ""
    states: States | None = None

    @property
    def best(self) -> Hypothesis:
        return self.hypotheses[0]

    @property
    def tokens(self) -> int:
        """With the alternatives, each of which takes about as much room and time as a token."""
        own = (len(x.token_ids) + sum(map(len, x.alternatives)) for x in self.hypotheses)
        return len(self.source_token_ids) + sum(own)

    @property
    def map_bytes(self) -> int:
        if self.engine_id is None:
            return 0
        if self.states is not None:
            return self.states.nbytes
        own = (one for x in self.hypotheses for one in (x.decoder_attention, x.cross_attention))
        return sum(one.weights.nbytes for one in (self.encoder_attention, *own) if one)

    @property
    def size(self) -> int:
        """About how many bytes it takes in a message."""
        return (
            _TOKEN_BYTES * self.tokens + sum(len(x.text) for x in self.hypotheses) + self.map_bytes
        )


class Piece(NamedTuple):
    text: str
    token_ids: Sequence[int]


class Items(NamedTuple):
    """Some or all of the answers to a batch, or to Rank."""

    by_index: dict[int, Result | Status]


class Sentence(NamedTuple):
    source: Span
    target: Span
    result: Result


class Translation(NamedTuple):
    """The answer for one document."""

    text: str
    sentences: Sequence[Sentence]
    warnings: Sequence[Finding]
    task: TaskKind
    format: str


class Translations(NamedTuple):
    documents: Sequence[Translation]


class ModelList(NamedTuple):
    models: Sequence[ServedModel]


Reply: TypeAlias = Result | Piece | Items | Translations | ModelList


def results_in(reply: Reply) -> Sequence[Result]:
    match reply:
        case Result():
            return [reply]
        case Items(by_index):
            return [item for item in by_index.values() if isinstance(item, Result)]
        case Translations(documents):
            return [sentence.result for document in documents for sentence in document.sentences]
    return ()
