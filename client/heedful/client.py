"""The blocking client."""

from collections.abc import Generator, Iterable
from typing import Any, Literal, Self, TypeVar, Unpack, overload

import grpc

from heedful import calls, window
from heedful.calls import Call
from heedful.endpoint import CHANNEL_OPTIONS, DEFAULT_TARGET, DEFAULT_TIMEOUT, Endpoint
from heedful.errors import HeedfulError, translated
from heedful.options import (
    CallOptions,
    GenerateManyOptions,
    GenerateOptions,
    Ids,
    ModelOptions,
    Pair,
    ScoreManyOptions,
    ScoreOptions,
    TextOrIds,
    TokenizeOptions,
)
from heedful.results import Document, Model, Result
from heedful.streams import Stream
from heedful.v1.inference_pb2_grpc import InferenceServiceStub

T = TypeVar("T")


class Client:
    """A connection to a Heedful server, made at the first call. Threads may share it.

    `timeout` is the seconds that each call may take, or None for no limit.
    """

    def __init__(
        self, target: str = DEFAULT_TARGET, *, timeout: float | None = DEFAULT_TIMEOUT
    ) -> None:
        self._endpoint = Endpoint(target, timeout)
        self._channel = grpc.insecure_channel(target, CHANNEL_OPTIONS)
        self._stub = InferenceServiceStub(self._channel)

    def generate(self, source: TextOrIds, **options: Unpack[GenerateOptions]) -> Result:
        """The output for a text, or for token ids, which are used exactly as given."""
        return self._send(calls.generate(options)(source))

    def score(
        self, source: TextOrIds, target: TextOrIds, **options: Unpack[ScoreOptions]
    ) -> Result:
        """The log-probabilities of a given output, and its maps if asked for."""
        return self._send(calls.score(options)((source, target)))

    def stream(self, source: TextOrIds, **options: Unpack[GenerateOptions]) -> Stream:
        """As `generate`, yielding pieces of the output as they become certain."""
        call = calls.stream(source, options)
        rpc = self._stub.StreamGenerate(call.request, **self._endpoint.settings(call))
        return Stream(call, rpc, self._endpoint.target)

    def generate_document(self, text: str, **options: Unpack[GenerateOptions]) -> Document:
        """Generates from each sentence of a text, and joins the outputs in the text's layout."""
        return self._send(calls.document(text, options))

    @overload
    def generate_many(
        self,
        sources: Iterable[TextOrIds],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[GenerateManyOptions],
    ) -> Generator[Result, None, None]: ...
    @overload
    def generate_many(
        self,
        sources: Iterable[TextOrIds],
        *,
        return_errors: bool,
        **options: Unpack[GenerateManyOptions],
    ) -> Generator[Result | HeedfulError, None, None]: ...
    def generate_many(self, sources: Any, *, return_errors: bool = False, **options: Any) -> Any:
        """Yields a result for each source, in order, reading sources only as they are needed.

        With `return_errors`, a failed source's error takes its place instead of being raised.
        Closing the iterator cancels the calls that are outstanding.
        """
        return self._many(window.Job(calls.generate, sources, return_errors, **options))

    @overload
    def score_many(
        self,
        pairs: Iterable[Pair],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[ScoreManyOptions],
    ) -> Generator[Result, None, None]: ...
    @overload
    def score_many(
        self, pairs: Iterable[Pair], *, return_errors: bool, **options: Unpack[ScoreManyOptions]
    ) -> Generator[Result | HeedfulError, None, None]: ...
    def score_many(self, pairs: Any, *, return_errors: bool = False, **options: Any) -> Any:
        """As `generate_many`, scoring each (source, target) pair."""
        return self._many(window.Job(calls.score, pairs, return_errors, **options))

    def tokenize(self, text: str, **options: Unpack[TokenizeOptions]) -> list[int]:
        """The ids that `generate` would give the encoder."""
        return self._send(calls.tokenize(text, options))

    def detokenize(self, ids: Ids, **options: Unpack[ModelOptions]) -> str:
        """The text of output ids, without special tokens."""
        return self._send(calls.detokenize(ids, options))

    def models(self, **options: Unpack[CallOptions]) -> list[Model]:
        """The served models, the default one first."""
        return self._send(calls.models(options))

    def close(self) -> None:
        """Closes the connection and cancels the calls that are outstanding."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[T]) -> T:
        method = getattr(self._stub, call.method)
        with translated(self._endpoint.target):
            return call.read(method(call.request, **self._endpoint.settings(call)))

    def _many(self, job: window.Job) -> Generator[Result | HeedfulError, None, None]:
        def start(call: Call[Result]) -> Any:
            method = getattr(self._stub, call.method)
            return method.future(call.request, **self._endpoint.settings(call))

        return window.run(job, start, self._endpoint.target)
