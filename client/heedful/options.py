"""The keyword options, declared once. For a call, None is the same as leaving one out."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypedDict


class IntegerArray(Protocol):
    """A numpy array or torch tensor."""

    def tolist(self) -> Any: ...


Ids: TypeAlias = Sequence[int] | IntegerArray
TextOrIds: TypeAlias = str | Ids
Pair: TypeAlias = tuple[TextOrIds, TextOrIds]  # (source, target)
Task: TypeAlias = Literal["translate", "summarize", "answer", "other"]
Format: TypeAlias = Literal[
    "text", "html", "xml", "markdown", "srt", "vtt", "po", "json", "xliff", "android"
]
FilePath: TypeAlias = str | os.PathLike[str]
Priority: TypeAlias = Literal["low", "normal", "high"]
Pooling: TypeAlias = Literal["mean"]
Heads: TypeAlias = Sequence[Ids] | IntegerArray  # pairs of (layer, head)


@dataclass(frozen=True, kw_only=True)
class AttentionSpec:
    """Which maps to return. The server selects and averages, so only these are sent."""

    encoder: bool = False
    decoder: bool = False
    cross: bool = True
    layers: Sequence[int] | None = None  # None is all; negative numbers count from the end
    heads: Sequence[int] | None = None
    mean_layers: bool = False
    mean_heads: bool = False
    dtype: Literal["float32", "float16"] = "float32"


class ClientOptions(TypedDict, total=False):
    """What both clients take. Any of the `tls_` settings turns TLS on."""

    timeout: float | None  # seconds for a call and its retries: 600 unless given; None is no limit
    retry: bool  # False makes one attempt at each call
    api_key: str | None
    tls: bool
    tls_ca: FilePath | None  # whom to trust, in place of the public authorities
    tls_cert: FilePath | None  # the client's own, for mutual TLS
    tls_key: FilePath | None
    tls_server_name: str | None  # the name in the server's certificate, if not the target's


class CallOptions(TypedDict, total=False):
    """What every call takes."""

    timeout: float | None  # seconds, in place of the client's
    request_id: str | None  # your own name for the call, in the server's log and the result


class ModelOptions(CallOptions, total=False):
    """Which model answers."""

    model: str | None


class DetokenizeOptions(ModelOptions, total=False):
    """What `detokenize` takes."""

    skip_special_tokens: bool | None  # true unless given


class TokenizeOptions(ModelOptions, total=False):
    """How to read the source."""

    prefix: str | None
    source_language: str | None
    target_language: str | None
    truncate: bool | None


class EncodeOptions(TokenizeOptions, total=False):
    """What `encode` takes besides `pooling`."""

    priority: Priority | None


class ScoreOptions(TokenizeOptions, total=False):
    """How to read the source, what to return besides the tokens, and how urgent it is."""

    logprobs: bool | None
    attention: Literal["cross", "all"] | AttentionSpec | None
    align: bool | None
    skip_special_tokens: bool | None  # true unless given
    check: bool | None  # fill in `risk`, and add the warnings that need attention
    cite: bool | None
    task: Task | None  # what `check` holds the output to
    priority: Priority | None
    top_logprobs: int | None  # how many of the likeliest tokens to return for each token
    mask_heads: Mapping[str, Heads] | None  # to do without, under "cross", "encoder" or "decoder"


class DecodingOptions(ScoreOptions, total=False):
    """Adds how to choose tokens, under Transformers' names. The checkpoint gives the defaults."""

    max_new_tokens: int | None
    min_new_tokens: int | None
    num_beams: int | None
    num_return_sequences: int | None
    length_penalty: float | None
    early_stopping: bool | Literal["never"] | None
    no_repeat_ngram_size: int | None
    repetition_penalty: float | None
    bad_words_ids: Sequence[Ids] | None
    bad_words: Sequence[str] | None
    forced_bos_token_id: int | None
    forced_eos_token_id: int | None
    do_sample: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    target_prefix: TextOrIds | None
    repair: bool | None  # check, try again where the output looks wrong, and keep the best
    glossary: Mapping[str, str] | None  # from terms of the source to what they must become


class GenerateOptions(DecodingOptions, total=False):
    """Adds the constraints. Give one of them, or `extractive` together with `regex`."""

    choices: Sequence[str] | None  # the output is the likeliest of these
    regex: str | re.Pattern[str] | None  # the whole output matches this
    json_schema: Mapping[str, Any] | str | None  # the output is JSON that this schema accepts
    extractive: bool | None  # the output is a run of the source's whole words


class DocumentOptions(DecodingOptions, total=False):
    """What `generate_document` takes."""

    split: Literal["sentences", "parts"] | None  # "parts" are for summaries
    format: Format | None  # what kind of file the text is; only its prose changes


class ManyOptions(TypedDict, total=False):
    """How to work through many inputs."""

    concurrency: int  # inputs in flight, 32 unless given
    progress: bool  # show a bar on standard error


class GenerateManyOptions(GenerateOptions, ManyOptions):
    """What `generate_many` takes."""


class ScoreManyOptions(ScoreOptions, ManyOptions):
    """What `score_many` takes."""


class EncodeManyOptions(EncodeOptions, ManyOptions, total=False):
    """What `encode_many` takes."""

    pooling: Pooling | None
