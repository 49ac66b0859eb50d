"""The SDK for a Heedful server: outputs and attention maps of encoder-decoder Transformers."""

from heedful.async_client import AsyncClient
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
from heedful.options import AttentionSpec, GenerateOptions, ScoreOptions
from heedful.results import Attention, Axes, Hypothesis, Limits, Model, Piece, Result, Timings
from heedful.streams import AsyncStream, Stream

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Attention",
    "AttentionSpec",
    "Axes",
    "CancelledError",
    "Client",
    "DeadlineExceededError",
    "GenerateOptions",
    "HeedfulError",
    "Hypothesis",
    "InternalError",
    "InvalidArgumentError",
    "Limits",
    "Model",
    "NotFoundError",
    "PermissionDeniedError",
    "Piece",
    "ResourceExhaustedError",
    "Result",
    "ScoreOptions",
    "Stream",
    "Timings",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
]
