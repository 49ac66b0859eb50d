"""From the engine's outcome to reply messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.message import Message
from numpy.typing import NDArray

from heedful.v1 import inference_pb2 as pb
from heedful_model.alignment.links import find_links
from heedful_model.alignment.words import find_words
from heedful_model.backends.batch import Planes
from heedful_model.decoding.maps import HeadSelection, MapRequest
from heedful_model.decoding.task import Outcome
from heedful_model.tokenizer import Tokenizer
from heedful_model.tokenizer.codec import Span
from heedful_server.config import MIB
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.validation import ParsedRequest

_FINISH_REASONS = {"eos": pb.FINISH_REASON_EOS, "length": pb.FINISH_REASON_LENGTH}
_MAP_FIELDS = {
    pb.ATTENTION_KIND_ENCODER: "encoder_attention",
    pb.ATTENTION_KIND_DECODER: "decoder_attention",
    pb.ATTENTION_KIND_CROSS: "cross_attention",
}
_QUICK_TO_ALIGN = 200  # tokens
_DTYPES = {4: (pb.DATA_TYPE_FLOAT32, "<f4"), 2: (pb.DATA_TYPE_FLOAT16, "<f2")}


class _Map(NamedTuple):
    kind: pb.AttentionKind.ValueType
    hypothesis: int
    message: pb.Tensor  # in the result, so far without data
    data: NDArray[np.uint8]


@dataclass
class Reply:
    """A message, and the data of its maps, which travels either inside it or after it."""

    message: Message
    maps: list[_Map] = field(default_factory=list)
    requests: list[int] = field(default_factory=list)  # whose maps these are

    @property
    def attention_bytes(self) -> int:
        return sum(len(one.data) for one in self.maps)

    def inline_maps(self) -> Message:
        while self.maps:
            one = self.maps.pop()
            one.message.data = one.data.tobytes()
        return self.message

    def move_to(self, result: pb.Result) -> None:
        """For the reply of one result: copies that into another message, where the maps now go."""
        result.ParseFromString(self.message.SerializeToString())
        self.message = result
        for index, one in enumerate(self.maps):
            is_shared = one.kind == pb.ATTENTION_KIND_ENCODER
            owner = result if is_shared else result.hypotheses[one.hypothesis]
            self.maps[index] = one._replace(message=getattr(owner, _MAP_FIELDS[one.kind]).weights)

    def chunks(self) -> Iterator[pb.AttentionChunk]:
        for kind, hypothesis, _, data in self.maps:
            for start in range(0, len(data), MIB):
                part = data[start : start + MIB].tobytes()
                yield pb.AttentionChunk(kind=kind, hypothesis=hypothesis, data=part)


def is_slow_to_write(parsed: ParsedRequest, outcome: Outcome) -> bool:
    """Whether the result is worth writing on a thread."""
    if not (parsed.task.maps or parsed.task.align):
        return False
    task, lengths = parsed.task, [len(output.token_ids) for output in outcome.outputs]
    if task.align and len(task.source) + sum(lengths) > _QUICK_TO_ALIGN:
        return True
    return task.map_bytes(lengths) > MIB


def write_result(
    result: pb.Result, served: ServedModel, parsed: ParsedRequest, outcome: Outcome
) -> Reply:
    """Fills `result` in place, since putting one message in another copies it."""
    tokenizer, source = served.tokenizer, parsed.source
    result.model, result.revision = served.info.name, served.info.revision
    result.precision, result.truncated = served.info.precision, source.truncated
    result.source_token_ids.extend(source.ids)
    result.source_tokens.extend(tokenizer.tokens(source.ids))
    result.MergeFromString(b"".join(map(_source_span, source.spans)))
    _write_spans(result.unknown_spans, source.unknown_spans)

    is_scored = parsed.logprobs or parsed.task.decoding.beams > 1
    for output in outcome.outputs:
        result.hypotheses.add(
            text=tokenizer.decode(output.token_ids, parsed.skip_special_tokens),
            token_ids=output.token_ids,
            tokens=tokenizer.tokens(output.token_ids),
            finish_reason=_FINISH_REASONS[output.finish_reason],
            logprobs=output.logprobs if parsed.logprobs else None,
            score=output.score if is_scored else None,
        )
    if parsed.task.align:
        _write_alignments(result, tokenizer, parsed, outcome)
    if not parsed.task.maps:
        return Reply(result)
    [start_token] = tokenizer.tokens(parsed.task.decoding.prompt[:1])
    return Reply(result, list(_write_maps(result, parsed.task.maps, outcome, start_token)))


@lru_cache(maxsize=16384)
def _source_span(span: Span | None) -> bytes:
    """A result with this one span. Merging such bytes is five times faster than adding a span."""
    result = pb.Result()
    _write_spans(result.source_spans, [span])
    return result.SerializeToString()


def _write_spans(
    places: "RepeatedCompositeFieldContainer[pb.Span]", spans: Sequence[Span | None]
) -> None:
    for span in spans:
        place = places.add()
        if span:
            place.start, place.end = span


def _write_alignments(
    result: pb.Result, tokenizer: Tokenizer, parsed: ParsedRequest, outcome: Outcome
) -> None:
    source, heads = parsed.source, parsed.task.align
    spans = [span if span and span[1] > source.start else None for span in source.spans]
    source_words = find_words(source.text, spans)
    for message, output in zip(result.hypotheses, outcome.outputs, strict=True):
        assert heads
        if parsed.target:
            message.text, spans = parsed.target
        else:
            spans = tokenizer.output_spans(
                output.token_ids, message.text, parsed.skip_special_tokens
            )
        _write_spans(message.spans, spans)
        message.alignment.SetInParent()
        words = find_words(message.text, spans)
        for link in find_links(np.concatenate(output.aligning, axis=1), heads, source_words, words):
            written = message.alignment.links.add(weight=link.weight)
            written.source.start, written.source.end = link.source
            written.target.start, written.target.end = link.target


def _write_maps(
    result: pb.Result, wanted: MapRequest, outcome: Outcome, start_token: str
) -> Iterator[_Map]:
    def write(
        message: pb.AttentionMap,
        selection: HeadSelection,
        steps: Sequence[Planes],
        queries: Sequence[str],
        keys: Sequence[str],
    ) -> tuple[pb.Tensor, NDArray[np.uint8]]:
        weights = selection.join(steps)
        message.layers.extend(selection.layers)
        message.heads.extend(selection.heads)
        message.queries.extend(queries)
        message.keys.extend(keys)
        message.weights.shape.extend(weights.shape)
        message.weights.dtype, dtype = _DTYPES[wanted.item_bytes]
        return message.weights, np.ascontiguousarray(weights, dtype).ravel().view(np.uint8)

    source = result.source_tokens
    if wanted.encoder:
        written = write(result.encoder_attention, wanted.encoder, outcome.encoder, source, source)
        yield _Map(pb.ATTENTION_KIND_ENCODER, 0, *written)
    for index, (message, output) in enumerate(zip(result.hypotheses, outcome.outputs, strict=True)):
        tokens, read = message.tokens, [start_token, *message.tokens[:-1]]
        if wanted.decoder:
            written = write(message.decoder_attention, wanted.decoder, output.decoder, tokens, read)
            yield _Map(pb.ATTENTION_KIND_DECODER, index, *written)
        if wanted.cross:
            written = write(message.cross_attention, wanted.cross, output.cross, tokens, source)
            yield _Map(pb.ATTENTION_KIND_CROSS, index, *written)
