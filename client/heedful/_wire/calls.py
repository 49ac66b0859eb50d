"""From a caller's arguments to calls that are ready to send. Both clients send the same ones."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.descriptor import FieldDescriptor

from heedful._wire import replies, values
from heedful.options import (
    AttentionSpec,
    CallOptions,
    DetokenizeOptions,
    DocumentOptions,
    EncodeOptions,
    GenerateOptions,
    Pooling,
    ScoreOptions,
    TokenizeOptions,
)
from heedful.results import Document, Encoding, Model, Result
from heedful.v1 import inference_pb2 as pb

T = TypeVar("T")


class Sending(NamedTuple):
    """The options of a call that are not fields of its request."""

    timeout: float | None = None  # None leaves it to the client
    metadata: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    request: Any  # the message that `method` takes
    sending: Sending
    read: Callable[[Any], T]  # from a reply to what the caller gets


class Input(NamedTuple):
    """A source, or a pair to score, that has been checked."""

    source_text: str | None
    fields: dict[str, Any]  # of a single request, or of an entry in a batch: they are the same

    def size(self) -> int:
        """Its bytes on the wire, without the few that frame it."""
        parts = self.fields.values()
        return sum(len(x.encode()) if isinstance(x, str) else x.ByteSize() for x in parts)


class Operation(Generic[T]):
    """Generate, Score or Encode with its options checked once, for any number of inputs.

    Called with a source or a pair, it gives the call for that alone. `read` takes a source's text,
    and the reply to such a call. `read_item` takes an item of a batch in place of the reply.
    """

    def __init__(
        self,
        method: str,
        check: Callable[[object], Input],
        read: Callable[[str | None, Any], T],
        read_item: Callable[[str | None, pb.BatchItem], T],
        options: Mapping[str, object],
        declared: type,
    ) -> None:
        self.check, self.read_item = check, read_item
        self._method, self._read = method, read
        self._fields, self.sending = _fields(options, declared)

    def __call__(self, value: object) -> Call[T]:
        item = self.check(value)
        request = getattr(pb, f"{self._method}Request")(**self._fields, **item.fields)
        return Call(self._method, request, self.sending, partial(self._read, item.source_text))

    def batch(self, inputs: Sequence[Input]) -> Call[Sequence[pb.BatchItem]]:
        entries = {_BATCH_FIELDS[self._method]: [item.fields for item in inputs]}
        request = getattr(pb, f"{self._method}BatchRequest")(**self._fields, **entries)
        return Call(f"{self._method}Batch", request, self.sending, lambda reply: reply.items)


_BATCH_FIELDS = {"Generate": "sources", "Score": "pairs", "Encode": "sources"}
_READ_RESULT = replies.unary_result, replies.batch_result


class _PooledOptions(EncodeOptions, total=False):
    pooling: Pooling | None


def generate(options: GenerateOptions) -> Operation[Result]:
    return Operation("Generate", _source, *_READ_RESULT, options, GenerateOptions)


def score(options: ScoreOptions) -> Operation[Result]:
    return Operation("Score", _pair, *_READ_RESULT, options, ScoreOptions)


def encode(options: Mapping[str, object]) -> Operation[Encoding]:
    return Operation("Encode", _source, replies.encoding, replies.encoding, options, _PooledOptions)


def stream(source: object, options: GenerateOptions) -> Call[Result]:
    """Its `read` takes the result's message together with the chunks of its maps."""
    fields, sending = _fields(options, GenerateOptions)
    text, source_fields = _source(source)
    request = pb.StreamGenerateRequest(**fields, **source_fields)
    read = partial(replies.result, Result, source_text=text)
    return Call("StreamGenerate", request, sending, lambda parts: read(*parts))


def rank(source: object, candidates: object, options: ScoreOptions) -> Call[list[Result]]:
    fields, sending = _fields(options, ScoreOptions)
    text, source_fields = _source(source)
    listed = enumerate(
        values.sequence("candidates", candidates, "a list of texts or of lists of ids")
    )
    targets = [_target(f"candidates[{index}]", candidate) for index, candidate in listed]
    request = pb.RankRequest(
        **fields, **source_fields, candidates=[pb.Candidate(**x) for x in targets]
    )
    return Call("Rank", request, sending, partial(replies.ranking, text))


def document(text: object, options: DocumentOptions) -> Call[Document]:
    fields, sending = _fields(options, DocumentOptions)
    source = values.text("text", text)
    request = pb.GenerateDocumentRequest(**fields, text=source)
    return Call("GenerateDocument", request, sending, partial(replies.document, source))


def tokenize(text: object, options: TokenizeOptions) -> Call[list[int]]:
    fields, sending = _fields(options, TokenizeOptions)
    request = pb.TokenizeRequest(**fields, text=values.text("text", text))
    return Call("Tokenize", request, sending, lambda reply: list(reply.token_ids))


def detokenize(ids: object, options: DetokenizeOptions) -> Call[str]:
    fields, sending = _fields(options, DetokenizeOptions)
    fields |= fields.pop("output", {})
    request = pb.DetokenizeRequest(**fields, token_ids=values.integers("ids", ids))
    return Call("Detokenize", request, sending, lambda reply: reply.text)


def models(options: CallOptions) -> Call[list[Model]]:
    _, sending = _fields(options, CallOptions)
    request = pb.ListModelsRequest()
    return Call("ListModels", request, sending, lambda reply: [*map(replies.model, reply.models)])


# An option has the name of its field, so the proto's descriptors give its message and its type.
_PLACES = {
    field.name: (group, field.type)
    for group, message in [
        ("input", pb.InputOptions.DESCRIPTOR),
        ("output", pb.OutputOptions.DESCRIPTOR),
        ("decoding", pb.DecodingOptions.DESCRIPTOR),
    ]
    for field in message.fields
}
_SCALARS: dict[int, Callable[[str, Any], object]] = {
    FieldDescriptor.TYPE_STRING: values.text,
    FieldDescriptor.TYPE_BOOL: values.flag,
    FieldDescriptor.TYPE_DOUBLE: values.number,
    FieldDescriptor.TYPE_INT32: values.integer,
    FieldDescriptor.TYPE_UINT64: partial(values.integer, bounds=values.UINT64),
}
_EARLY_STOPPING = {
    True: pb.EARLY_STOPPING_TRUE,
    False: pb.EARLY_STOPPING_FALSE,
    "never": pb.EARLY_STOPPING_NEVER,
}
_ENUMS = {
    name: values.short_names(enum)
    for name, enum in [
        ("format", pb.Format),
        ("pooling", pb.Pooling),
        ("priority", pb.Priority),
        ("split", pb.Split),
        ("task", pb.Task),
    ]
}
_SHORTHANDS = {"cross": AttentionSpec(), "all": AttentionSpec(encoder=True, decoder=True)}
_DTYPES = {"float32": pb.DATA_TYPE_FLOAT32, "float16": pb.DATA_TYPE_FLOAT16}


def _fields(options: Mapping[str, object], declared: type) -> tuple[dict[str, Any], Sending]:
    """The options as nested request fields, and the rest."""
    fields: dict[str, Any] = {}
    sending = Sending()
    for name, value in options.items():
        if name not in declared.__annotations__:
            raise _unknown_option(name, list(declared.__annotations__))
        if value is None:
            continue
        if name == "timeout":
            sending = sending._replace(timeout=values.seconds(name, value))
        elif name == "request_id":
            sending = sending._replace(metadata=(("x-request-id", values.header(name, value)),))
        elif name == "model":
            fields[name] = values.text(name, value)
        elif name not in _PLACES:
            fields[name] = values.choice(name, value, _ENUMS[name])
        else:
            group, wire_type = _PLACES[name]
            fields.setdefault(group, {}).update(_field(name, value, wire_type))
    return fields, sending


def _field(name: str, value: object, wire_type: int) -> dict[str, Any]:
    match name:
        case "attention":
            return {name: _attention(value)}
        case "early_stopping":
            return {name: values.choice(name, value, _EARLY_STOPPING)}
        case "task":
            return {name: values.choice(name, value, _ENUMS[name])}
        case "bad_words":
            return {name: values.texts(name, value, "a list of words")}
        case "choices":
            return {name: pb.Texts(values=values.texts(name, value, "a list of texts"))}
        case "regex":
            return {name: values.pattern(name, value)}
        case "json_schema":
            return {name: values.json_text(name, value)}
        case "mask_heads":
            return {name: _head_mask(value)}
        case "glossary":
            return {name: values.terms(name, value)}
        case "target_prefix":
            return _text_or_ids(name, value, "target_prefix", "target_prefix_ids")
        case "bad_words_ids":
            words = enumerate(values.sequence(name, value, "a list of lists of ids"))
            sequences = [pb.TokenIds(ids=values.integers(f"{name}[{i}]", ids)) for i, ids in words]
            return {name: pb.TokenSequences(sequences=sequences)}
        case _:
            return {name: _SCALARS[wire_type](name, value)}


def _attention(spec: object) -> pb.AttentionSpec:
    if not isinstance(spec, AttentionSpec):
        if not isinstance(spec, str) or spec not in _SHORTHANDS:
            raise values.invalid(
                f"attention must be 'cross', 'all' or an AttentionSpec, not {spec!r}"
            )
        spec = _SHORTHANDS[spec]
    fields: dict[str, Any] = {"dtype": values.choice("attention.dtype", spec.dtype, _DTYPES)}
    for name in ("encoder", "decoder", "cross", "mean_layers", "mean_heads"):
        fields[name] = values.flag(f"attention.{name}", getattr(spec, name))
    for name in ("layers", "heads"):
        if (indices := getattr(spec, name)) is not None:
            fields[name] = pb.Indices(values=values.integers(f"attention.{name}", indices))
    return pb.AttentionSpec(**fields)


def _head_mask(mask: object) -> pb.HeadMask:
    if not isinstance(mask, Mapping):
        raise values.wrong_type("mask_heads", "a dict such as {'cross': [(layer, head)]}", mask)
    fields: dict[str, Any] = {}
    for kind, heads in mask.items():
        if kind not in ("cross", "encoder", "decoder"):
            raise values.invalid(
                f"mask_heads has the key {kind!r}; it takes 'cross', 'encoder' and 'decoder'"
            )
        name = f"mask_heads[{kind!r}]"
        pairs = enumerate(values.sequence(name, heads, "a list of (layer, head)"))
        fields[kind] = [_head(f"{name}[{i}]", pair) for i, pair in pairs]
    return pb.HeadMask(**fields)


def _head(name: str, pair: object) -> pb.Head:
    numbers = values.integers(name, pair, "a pair, (layer, head)")
    if len(numbers) != 2:
        raise values.invalid(f"{name} must be a pair, (layer, head), not {numbers}")
    return pb.Head(layer=numbers[0], head=numbers[1])


def _source(source: object) -> Input:
    if _is_texts(source):
        raise values.invalid(
            "source must be one text or its ids; for several, use generate_many or score_many, "
            "or encode_many"
        )
    fields = _text_or_ids("source", source, "text", "token_ids")
    return Input(fields.get("text"), fields)


def _pair(pair: object) -> Input:
    sides = values.sequence("each pair", pair, "(source, target)")
    if len(sides) != 2:
        raise values.invalid(f"each pair must be (source, target), not {len(sides)} items")
    text, fields = _source(sides[0])
    if _is_texts(sides[1]):
        raise values.invalid("target must be one text or its ids; to score several texts, use rank")
    return Input(text, fields | _target("target", sides[1]))


def _is_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], str)


def _target(name: str, value: object) -> dict[str, Any]:
    return _text_or_ids(name, value, "target_text", "target_token_ids")


def _text_or_ids(name: str, value: object, text_field: str, ids_field: str) -> dict[str, Any]:
    if isinstance(value, str):
        return {text_field: values.text(name, value)}
    return {ids_field: pb.TokenIds(ids=values.integers(name, value, "text or a list of ids"))}


def _unknown_option(name: str, known: list[str]) -> TypeError:
    if name in GenerateOptions.__annotations__.keys() - DocumentOptions.__annotations__.keys():
        return TypeError(f"unknown option {name!r}; it is for generate, stream and generate_many")
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    hint = f"did you mean {close[0]!r}?" if close else f"this call takes {', '.join(known)}"
    return TypeError(f"unknown option {name!r}; {hint}")
