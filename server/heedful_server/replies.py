"""From the engine's outcome to reply messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from numpy.typing import NDArray

from heedful.v1 import inference_pb2 as pb
from heedful_model.alignment.links import find_links
from heedful_model.alignment.words import find_words
from heedful_model.decoding.generation import Outcome
from heedful_model.decoding.maps import Map, MapRequest
from heedful_model.tokenizer import Tokenizer
from heedful_model.tokenizer.codec import Span
from heedful_server.config import MAX_REQUEST_BYTES, MIB
from heedful_server.requests import Order
from heedful_server.served import ServedModel

_FINISH_REASONS = {"eos": pb.FINISH_REASON_EOS, "length": pb.FINISH_REASON_LENGTH}
_DTYPES = {4: (pb.DATA_TYPE_FLOAT32, "<f4"), 2: (pb.DATA_TYPE_FLOAT16, "<f2")}


class _Map(NamedTuple):
    kind: pb.AttentionKind.ValueType
    hypothesis: int
    message: pb.Tensor  # in the result, so far without data
    data: NDArray[np.uint8]


@dataclass(frozen=True)
class Reply:
    """A result, and the data of its maps, which travels either inside it or after it."""

    result: pb.Result
    maps: list[_Map]

    @property
    def attention_bytes(self) -> int:
        return sum(len(one.data) for one in self.maps)

    def inline_maps(self) -> None:
        while self.maps:
            one = self.maps.pop()
            one.message.data = one.data.tobytes()

    def chunks(self) -> Iterator[pb.AttentionChunk]:
        for kind, hypothesis, _, data in self.maps:
            for start in range(0, len(data), MIB):
                part = data[start : start + MIB].tobytes()
                yield pb.AttentionChunk(kind=kind, hypothesis=hypothesis, data=part)


def write_result(result: pb.Result, served: ServedModel, order: Order, outcome: Outcome) -> Reply:
    """Fills `result` in place, since putting one message in another copies it."""
    tokenizer, source = served.model.tokenizer, order.source
    result.model, result.revision = served.name, served.model.revision
    result.precision, result.truncated = served.model.backend.precision, source.truncated
    result.source_token_ids.extend(source.ids)
    result.source_tokens.extend(tokenizer.tokens(source.ids))
    _write_spans(result.source_spans, source.spans)
    _write_spans(result.unknown_spans, source.unknown_spans)

    is_scored = order.logprobs or order.task.decoding.beams > 1
    for output in outcome.outputs:
        result.hypotheses.add(
            text=tokenizer.decode(output.token_ids),
            token_ids=output.token_ids,
            tokens=tokenizer.tokens(output.token_ids),
            finish_reason=_FINISH_REASONS[output.finish_reason],
            logprobs=output.logprobs if order.logprobs else None,
            score=output.score if is_scored else None,
        )
    if order.task.align:
        _write_alignments(result, tokenizer, order, outcome)
    if not order.task.maps:
        return Reply(result, [])
    [start_token] = tokenizer.tokens(order.task.decoding.prompt[:1])
    return Reply(result, list(_write_maps(result, order.task.maps, outcome, start_token)))


def _write_spans(
    field: "RepeatedCompositeFieldContainer[pb.Span]", spans: Sequence[Span | None]
) -> None:
    for span in spans:
        place = field.add()
        if span:
            place.start, place.end = span


def _write_alignments(
    result: pb.Result, tokenizer: Tokenizer, order: Order, outcome: Outcome
) -> None:
    source, heads = order.source, order.task.align
    tag = len(tokenizer.language_tag(source.text))  # an instruction, like the prefix
    spans = [span if span and span[1] > tag else None for span in source.spans]
    source_words = find_words(source.text, spans)
    for message, output in zip(result.hypotheses, outcome.outputs, strict=True):
        assert heads
        assert output.aligning is not None
        if order.target:
            message.text, spans = order.target
        else:
            spans = tokenizer.output_spans(output.token_ids, message.text)
        _write_spans(message.spans, spans)
        message.alignment.SetInParent()
        words = find_words(message.text, spans)
        for link in find_links(output.aligning, heads, source_words, words):
            written = message.alignment.links.add(weight=link.weight)
            written.source.start, written.source.end = link.source
            written.target.start, written.target.end = link.target


def _write_maps(
    result: pb.Result, wanted: MapRequest, outcome: Outcome, start_token: str
) -> Iterator[_Map]:
    def write(
        message: pb.AttentionMap, found: Map, queries: Sequence[str], keys: Sequence[str]
    ) -> tuple[pb.Tensor, NDArray[np.uint8]]:
        message.layers.extend(found.view.layers)
        message.heads.extend(found.view.heads)
        message.queries.extend(queries)
        message.keys.extend(keys)
        message.weights.shape.extend(found.weights.shape)
        message.weights.dtype, dtype = _DTYPES[wanted.item_bytes]
        return message.weights, np.ascontiguousarray(found.weights, dtype).ravel().view(np.uint8)

    source = result.source_tokens
    if found := outcome.encoder_map:
        written = write(result.encoder_attention, found, source, source)
        yield _Map(pb.ATTENTION_KIND_ENCODER, 0, *written)
    for index, (message, output) in enumerate(zip(result.hypotheses, outcome.outputs, strict=True)):
        tokens = message.tokens
        if found := output.decoder_map:
            written = write(message.decoder_attention, found, tokens, [start_token, *tokens[:-1]])
            yield _Map(pb.ATTENTION_KIND_DECODER, index, *written)
        if found := output.cross_map:
            written = write(message.cross_attention, found, tokens, source)
            yield _Map(pb.ATTENTION_KIND_CROSS, index, *written)


class Pieces:
    """Cuts a growing output into pieces that join to exactly its final text and ids."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._characters = self._tokens = 0

    def more(self, ids: Sequence[int]) -> pb.Piece:
        return self._after(self._tokenizer.stable_text(ids), ids)

    def rest(self, final: pb.Hypothesis) -> pb.Piece:
        return self._after(final.text, final.token_ids)

    def _after(self, text: str, ids: Sequence[int]) -> pb.Piece:
        piece = pb.Piece(text=text[self._characters :], token_ids=ids[self._tokens :])
        self._characters, self._tokens = len(text), len(ids)
        return piece


def describe(served: ServedModel) -> pb.Model:
    model = served.model
    architecture, backend = model.architecture, model.backend
    return pb.Model(
        name=served.name,
        revision=model.revision,
        family=architecture.family,
        device=backend.device,
        precision=backend.precision,
        backend=backend.name,
        isa=backend.isa,
        vocab_size=architecture.vocab_size,
        d_model=architecture.d_model,
        encoder_layers=architecture.encoder.layers,
        decoder_layers=architecture.decoder.layers,
        encoder_heads=architecture.encoder.heads,
        decoder_heads=architecture.decoder.heads,
        languages=model.tokenizer.languages,
        calibrated=served.heads.calibrated,
        limits=pb.Limits(
            max_source_tokens=served.max_source_tokens,
            max_new_tokens=served.limits.max_new_tokens,
            max_beams=served.limits.max_beams,
            max_request_bytes=MAX_REQUEST_BYTES,
            max_queue=served.queue.capacity,
            max_attention_bytes=served.max_attention_bytes,
            cache_tokens=backend.slots,
        ),
    )
