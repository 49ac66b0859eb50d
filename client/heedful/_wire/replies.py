"""From the server's messages to results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from heedful._lazy import Readers, lazily
from heedful._wire.values import short_names
from heedful.attention import Attention, Axes, Link, Span, Weights
from heedful.results import (
    Alternative,
    Citation,
    Document,
    Encoding,
    Hypothesis,
    Limits,
    Model,
    Repair,
    Result,
    ResultWarning,
    Sentence,
    Timings,
)
from heedful.v1 import inference_pb2 as pb

# The bytes of streamed maps, by kind and hypothesis.
Chunks: TypeAlias = Mapping[tuple[int, int], bytearray]
R = TypeVar("R", bound=Result)

_ORIGIN = ("model", "revision", "precision")
_TASKS: dict[int, Any] = {number: name for name, number in short_names(pb.Task).items()}
_WARNING_KINDS = {number: name for name, number in short_names(pb.WarningKind).items()}
_DTYPES = {pb.DATA_TYPE_FLOAT32: "<f4", pb.DATA_TYPE_FLOAT16: "<f2"}


# How each field of a `Hypothesis` is read from its message, and each of a `Result` from its own.
_HYPOTHESIS: Readers = {
    "text": lambda m: m.text,
    "token_ids": lambda m: m.token_ids[:],  # A slice is a list, and is faster than list().
    "tokens": lambda m: m.tokens[:],
    "finish_reason": lambda m: "length" if m.finish_reason == pb.FINISH_REASON_LENGTH else "eos",
    "logprobs": lambda m: m.logprobs[:] or None,
    "score": lambda m: m.score if m.HasField("score") else None,
    "attention": lambda m: None,  # A result with maps is given them at once.
    "alignment": lambda m: _links(m.alignment) if m.HasField("alignment") else None,
    "spans": lambda m: _token_spans(m.spans) or None,
    "top_logprobs": lambda m: list(map(_alternatives, m.top_logprobs)) or None,
    "extracted": lambda m: _span(m.extracted) if m.HasField("extracted") else None,
}
# The fields that a `Result` and an `Encoding` share.
_SOURCE: Readers = {
    **{name: attrgetter(name) for name in (*_ORIGIN, "truncated", "request_id")},
    "source_token_ids": lambda m: m.source_token_ids[:],
    "source_tokens": lambda m: m.source_tokens[:],
    "source_spans": lambda m: _token_spans(m.source_spans),
    "unknown_spans": lambda m: [_span(span) for span in m.unknown_spans],
    "timings": lambda m: Timings(**_same_fields(Timings, m.timings)),
}


def _of_best(read: Callable[[pb.Hypothesis], object]) -> Callable[[pb.Result], object]:
    return lambda m: read(m.hypotheses[0])


_RESULT: Readers = {
    **{name: _of_best(read) for name, read in _HYPOTHESIS.items()},
    **_SOURCE,
    "hypotheses": lambda m: [lazily(Hypothesis, _HYPOTHESIS, x, {}) for x in m.hypotheses],
    "warnings": lambda m: list(map(_warning, m.warnings)),
    "risk": lambda m: m.risk if m.HasField("risk") else None,
    "repair": lambda m: Repair(**_same_fields(Repair, m.repair)) if m.HasField("repair") else None,
    "citations": lambda m: list(map(_citation, m.citations)) or ([] if m.cited else None),
    "task": lambda m: _TASKS.get(m.task),
    "caveat": lambda m: m.caveat or None,
}


def unary_result(source: str | None, reply: pb.GenerateResponse | pb.ScoreResponse) -> Result:
    return result(Result, reply.result, {}, source_text=source)


def batch_result(source: str | None, item: pb.BatchItem) -> Result:
    return result(Result, item.result, {}, detach=True, source_text=source)


def encoding(source: str | None, reply: pb.EncodeResponse | pb.BatchItem) -> Encoding:
    message = reply.encoding
    rest: dict[str, Any] = {name: read(message) for name, read in _SOURCE.items()}
    return Encoding(_array(message.states), source, **rest)


def ranking(source: str | None, reply: pb.RankResponse) -> list[Result]:
    return [result(Result, one, {}, source_text=source) for one in reply.results]


def document(source: str, reply: pb.GenerateDocumentResponse) -> Document:
    sentences = []
    for sentence in reply.sentences:
        spans: dict[str, Any] = {
            "source_span": _span(sentence.source),
            "target_span": _span(sentence.target),
        }
        sentences.append(result(Sentence, sentence.result, {}, source_text=source, **spans))
    warnings, task = list(map(_warning, reply.warnings)), _TASKS.get(reply.task)
    return Document(reply.text, sentences, reply.request_id, warnings, task)


def result(
    kind: type[R], message: pb.Result, chunks: Chunks, detach: bool = False, **known: Any
) -> R:
    """`known` has the fields that are not in the message.

    A part of a reply keeps all of that reply in memory, so `detach` gives the result its own copy.
    """
    best = message.hypotheses[0]
    has_maps = best.HasField("cross_attention") or best.HasField("decoder_attention")
    if not (has_maps or message.HasField("encoder_attention")):
        if detach:
            part, message = message, pb.Result()
            message.CopyFrom(part)
        known["text"] = best.text
        return lazily(kind, _RESULT, message, known)
    # Maps are copied out of the message, so all of it is read now and it can be freed.
    encoder = _map(message.encoder_attention, chunks.get((pb.ATTENTION_KIND_ENCODER, 0)))
    origin = {name: getattr(message, name) for name in _ORIGIN}
    hypotheses = []
    for i, output in enumerate(message.hypotheses):
        decoder = _map(output.decoder_attention, chunks.get((pb.ATTENTION_KIND_DECODER, i)))
        cross = _map(output.cross_attention, chunks.get((pb.ATTENTION_KIND_CROSS, i)))
        maps = Attention(
            *encoder,
            *decoder,
            *cross,
            **origin,
            token_ids=output.token_ids[:],
            source_token_ids=message.source_token_ids[:],
            logprobs=output.logprobs[:] or None,
        )
        hypotheses.append(replace(lazily(Hypothesis, _HYPOTHESIS, output, {}), attention=maps))
    known |= vars(hypotheses[0]) | {"hypotheses": hypotheses}
    return replace(lazily(kind, _RESULT, message, known))


def _alternatives(message: pb.Alternatives) -> list[Alternative]:
    return [Alternative(x.token_id, x.token, x.logprob) for x in message.values]


def _links(message: pb.Alignment) -> list[Link]:
    return [Link(_span(link.source), _span(link.target), link.weight) for link in message.links]


def _warning(message: pb.Warning) -> ResultWarning:
    kind = _WARNING_KINDS.get(message.kind, "other")  # A newer server may have more.
    return ResultWarning(kind, message.message, *_token_spans([message.source, message.target]))


def _citation(message: pb.Citation) -> Citation:
    return Citation(_span(message.target), list(map(_span, message.sources)))


def _span(message: pb.Span) -> Span:
    return message.start, message.end


def _token_spans(messages: Iterable[pb.Span]) -> list[Span | None]:
    return [(span.start, span.end) if span.HasField("end") else None for span in messages]


def _map(message: pb.AttentionMap, data: bytearray | None) -> tuple[Weights | None, Axes | None]:
    if not message.HasField("weights"):
        return None, None
    return _array(message.weights, data), Axes(
        list(message.layers), list(message.heads), list(message.queries), list(message.keys)
    )


def _array(tensor: pb.Tensor, data: bytearray | None = None) -> NDArray[Any]:
    """`data` has the tensor's bytes if they came apart from it, in a stream."""
    if data is None:
        data = bytearray(tensor.data)  # An array over `bytes` would be read-only.
    return np.frombuffer(data, _DTYPES[tensor.dtype]).reshape(tuple(tensor.shape))


def model(message: pb.Model) -> Model:
    limits = Limits(**_same_fields(Limits, message.limits))
    nested: dict[str, Any] = {"languages": list(message.languages), "limits": limits}
    nested["language_pairs"] = [(pair.source, pair.target) for pair in message.language_pairs]
    return Model(**_same_fields(Model, message) | nested)


def _same_fields(kind: type, message: Message) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in fields(kind)}
