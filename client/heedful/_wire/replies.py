"""From the server's messages to plain results."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import Message

from heedful.attention import Attention, Axes, Link, Span, Weights
from heedful.results import (
    Document,
    Hypothesis,
    Limits,
    Model,
    Result,
    Sentence,
    Timings,
)
from heedful.v1 import inference_pb2 as pb

# The bytes of streamed maps, by kind and hypothesis.
Chunks: TypeAlias = Mapping[tuple[int, int], bytearray]

_DTYPES = {pb.DATA_TYPE_FLOAT32: "<f4", pb.DATA_TYPE_FLOAT16: "<f2"}


def unary_result(source: object, reply: pb.GenerateResponse | pb.ScoreResponse) -> Result:
    return result(source, reply.result, {})


def document(source: str, reply: pb.GenerateDocumentResponse) -> Document:
    sentences = [
        Sentence(
            **vars(result(source, sentence.result, {})),
            source_span=_span(sentence.source),
            target_span=_span(sentence.target),
        )
        for sentence in reply.sentences
    ]
    return Document(reply.text, sentences, reply.request_id)


def result(source: object, message: pb.Result, chunks: Chunks) -> Result:
    encoder = _map(message.encoder_attention, chunks.get((pb.ATTENTION_KIND_ENCODER, 0)))
    origin = {name: getattr(message, name) for name in ("model", "revision", "precision")}
    hypotheses = []
    for i, output in enumerate(message.hypotheses):
        decoder = _map(output.decoder_attention, chunks.get((pb.ATTENTION_KIND_DECODER, i)))
        cross = _map(output.cross_attention, chunks.get((pb.ATTENTION_KIND_CROSS, i)))
        asked = any(axes for _, axes in (encoder, decoder, cross))
        attention = Attention(*encoder, *decoder, *cross, **origin) if asked else None
        hypotheses.append(_hypothesis(output, attention))
    timings = message.timings
    return Result(
        **vars(hypotheses[0]),
        hypotheses=hypotheses,
        source_text=source if isinstance(source, str) else None,
        source_token_ids=list(message.source_token_ids),
        source_tokens=list(message.source_tokens),
        source_spans=_token_spans(message.source_spans),
        truncated=message.truncated,
        unknown_spans=[_span(span) for span in message.unknown_spans],
        **origin,
        request_id=message.request_id,
        timings=Timings(timings.queue_seconds, timings.first_token_seconds, timings.total_seconds),
    )


def _hypothesis(message: pb.Hypothesis, attention: Attention | None) -> Hypothesis:
    return Hypothesis(
        text=message.text,
        token_ids=list(message.token_ids),
        tokens=list(message.tokens),
        finish_reason="length" if message.finish_reason == pb.FINISH_REASON_LENGTH else "eos",
        logprobs=list(message.logprobs) or None,
        score=message.score if message.HasField("score") else None,
        attention=attention,
        alignment=_links(message.alignment) if message.HasField("alignment") else None,
        spans=_token_spans(message.spans) or None,
    )


def _links(message: pb.Alignment) -> list[Link]:
    return [Link(_span(link.source), _span(link.target), link.weight) for link in message.links]


def _span(message: pb.Span) -> Span:
    return message.start, message.end


def _token_spans(messages: Iterable[pb.Span]) -> list[Span | None]:
    return [(span.start, span.end) if span.HasField("end") else None for span in messages]


def _map(message: pb.AttentionMap, data: bytearray | None) -> tuple[Weights | None, Axes | None]:
    if not message.HasField("weights"):
        return None, None
    tensor = message.weights
    if data is None:
        data = bytearray(tensor.data)  # An array over `bytes` would be read-only.
    weights = np.frombuffer(data, _DTYPES[tensor.dtype]).reshape(tuple(tensor.shape))
    return weights, Axes(
        list(message.layers), list(message.heads), list(message.queries), list(message.keys)
    )


def model(message: pb.Model) -> Model:
    limits = Limits(**_same_fields(Limits, message.limits))
    nested: dict[str, Any] = {"languages": list(message.languages), "limits": limits}
    return Model(**_same_fields(Model, message) | nested)


def _same_fields(kind: type, message: Message) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in fields(kind)}
