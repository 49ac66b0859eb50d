"""The names that `heedful` exports."""

from heedful.async_client import AsyncClient
from heedful.attention import Attention, Axes, Link
from heedful.client import Client
from heedful.errors import (
    CancelledError,
    DeadlineExceededError,
    HeedfulError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from heedful.options import AttentionSpec, ClientOptions, GenerateOptions, ScoreOptions
from heedful.results import (
    Document,
    Hypothesis,
    Limits,
    Model,
    Piece,
    Result,
    Sentence,
    Timings,
)
from heedful.streams import AsyncStream, Stream

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Attention",
    "AttentionSpec",
    "Axes",
    "CancelledError",
    "Client",
    "ClientOptions",
    "DeadlineExceededError",
    "Document",
    "GenerateOptions",
    "HeedfulError",
    "Hypothesis",
    "InternalError",
    "InvalidArgumentError",
    "Limits",
    "Link",
    "Model",
    "NotFoundError",
    "PermissionDeniedError",
    "Piece",
    "ResourceExhaustedError",
    "Result",
    "ScoreOptions",
    "Sentence",
    "Stream",
    "Timings",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
]
