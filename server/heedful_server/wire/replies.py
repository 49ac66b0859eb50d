"""From a reply to the fields of the proto's messages, with only the parts that were asked for."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.descriptor import MethodDescriptor
from google.rpc import code_pb2
from numpy.typing import NDArray

from heedful_model.decoding.strategies import Alternative
from heedful_server.config import MAX_REQUEST_BYTES, MIB
from heedful_server.frontend import results
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.results import Finding, Hypothesis, Map, Reply, Result
from heedful_server.frontend.status import Status
from heedful_server.review.risk import Badness
from heedful_server.wire.serialization import Fields, Syntax, serialize
from heedful_server.wire.serialization import span_fields as _span


def encode(method: MethodDescriptor, syntax: Syntax, call: Call, reply: Reply) -> Iterator[bytes]:
    for fields in _messages(method, call, reply):
        yield serialize(method.output_type, fields, syntax)


def _messages(method: MethodDescriptor, call: Call, reply: Reply) -> Iterator[Fields]:
    match reply:
        case Result() if method.server_streaming:
            yield {"result": _result(call, reply, with_data=False)}
            yield from ({"chunk": chunk} for chunk in _chunks(reply))
        case Result():
            yield _answer(call, reply)
        case results.Piece(text, _) if method.name == "Detokenize":
            yield {"text": text}
        case results.Piece(_, ids) if method.name == "Tokenize":
            yield {"token_ids": ids, "tokens": call.served.tokenizer.tokens(ids)}
        case results.Piece():
            yield {"piece": reply._asdict()}
        case results.Items() if method.name == "Rank":
            yield {"results": map(partial(_result, call), results.results_in(reply))}
        case results.Items(by_index):
            yield {"items": (_item(call, *item) for item in by_index.items())}
        case results.Translations([document]):
            yield _document(call, document)
        case results.ModelList(models):
            yield {"models": list(map(_model, models))}


def _item(call: Call, index: int, answer: Result | Status) -> Fields:
    if isinstance(answer, Result):
        return {"index": index, **_answer(call, answer)}
    code, reason, message, request_id, retry_after = answer
    error = {"code": code_pb2.Code.Value(code), "reason": reason, "message": message}
    retry_ms = None if retry_after is None else round(1000 * retry_after)
    return {"index": index, "error": error | {"request_id": request_id, "retry_after_ms": retry_ms}}


def _document(call: Call, document: results.Translation) -> Fields:
    return {
        "text": document.text,
        "sentences": (
            {"source": _span(source), "target": _span(target), "result": _result(call, result)}
            for source, target, result in document.sentences
        ),
        "request_id": call.entry.id,
        "warnings": list(map(_warning, document.warnings)),
        "task": f"TASK_{document.task.upper()}",
        "format": f"FORMAT_{document.format.upper()}",
    }


def _answer(call: Call, result: Result) -> Fields:
    if result.states is None:
        return {"result": _result(call, result)}
    return {"encoding": {"states": _tensor(result.states), **_about_source(call, result)}}


def _about_source(call: Call, result: Result) -> Fields:
    info, ids = call.served.info, result.source_token_ids
    return {
        "source_token_ids": ids,
        "source_tokens": call.served.tokenizer.tokens(ids),
        "source_spans": result.source_spans,
        "truncated": result.truncated,
        "unknown_spans": list(map(_span, result.unknown_spans)),
        "model": info.name,
        "revision": info.revision,
        "precision": info.precision,
        "request_id": call.entry.id,
        "timings": result.timings._asdict(),
    }


def _result(call: Call, result: Result, *, with_data: bool = True) -> Fields:
    return {
        "hypotheses": [_hypothesis(call, result, x, with_data) for x in result.hypotheses],
        **_about_source(call, result),
        "encoder_attention": _map(call, result.encoder_attention, with_data),
        "warnings": list(map(_warning, result.warnings)),
        "risk": None if result.doubt is None else Badness.of(result.doubt, result.warnings).risk,
        "repair": result.repair and result.repair._asdict(),
        "citations": [
            {"target": _span(x), "sources": [*map(_span, y)]} for x, y in result.citations
        ],
        "task": result.task and f"TASK_{result.task.upper()}",
        "caveat": result.caveat,
        "cited": call.request.cite,
    }


def _hypothesis(call: Call, result: Result, output: Hypothesis, with_data: bool) -> Fields:
    request = call.request
    has_logprobs = request.logprobs or request.top_logprobs or request.targets
    fields: Fields = {
        "text": output.text,
        "token_ids": output.token_ids,
        "tokens": call.served.tokenizer.tokens(output.token_ids),
        "finish_reason": f"FINISH_REASON_{output.finish_reason.upper()}",
        "logprobs": output.logprobs if has_logprobs or request.attention else None,
        "score": output.score if has_logprobs or result.is_ranked else None,
        "decoder_attention": _map(call, output.decoder_attention, with_data),
        "cross_attention": _map(call, output.cross_attention, with_data),
        "extracted": output.extracted and _span(output.extracted),
    }
    if request.top_logprobs:
        fields["top_logprobs"] = [_alternatives(call, listed) for listed in output.alternatives]
    if not request.align:
        return fields
    links = [{"source": _span(a), "target": _span(b), "weight": x} for a, b, x in output.links]
    return fields | {"alignment": {"links": links}, "spans": output.spans}


def _alternatives(call: Call, listed: Sequence[Alternative]) -> Fields:
    tokens = call.served.tokenizer.tokens([token for token, _ in listed])
    pairs = zip(listed, tokens, strict=True)
    return {"values": [{"token_id": x[0], "token": token, "logprob": x[1]} for x, token in pairs]}


def _map(call: Call, attention: Map | None, with_data: bool) -> Fields | None:
    if not attention:
        return None
    tokens = call.served.tokenizer.tokens
    return {
        "weights": _tensor(attention.weights, with_data),
        "layers": attention.layers,
        "heads": attention.heads,
        "queries": tokens(attention.queries),
        "keys": tokens(attention.keys),
    }


def _chunks(result: Result) -> Iterator[Fields]:
    maps = [("ENCODER", 0, result.encoder_attention)]
    for index, output in enumerate(result.hypotheses):
        maps.append(("DECODER", index, output.decoder_attention))
        maps.append(("CROSS", index, output.cross_attention))
    for kind, index, attention in maps:
        data = _data(attention.weights) if attention else b""
        for start in range(0, len(data), MIB):
            part = bytes(data[start : start + MIB])
            yield {"kind": f"ATTENTION_KIND_{kind}", "hypothesis": index, "data": part}


def _tensor(array: NDArray[Any], with_data: bool = True) -> Fields:
    dtype = f"DATA_TYPE_{array.dtype.name.upper()}"
    return {"shape": array.shape, "dtype": dtype, "data": _data(array) if with_data else None}


def _data(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data


def _warning(finding: Finding) -> Fields:
    kind, message, source, target, _ = finding
    places = {"source": source and _span(source), "target": target and _span(target)}
    return {"kind": f"WARNING_KIND_{kind.upper()}", "message": message, **places}


def _model(served: ServedModel) -> Fields:
    info, architecture = served.info, served.info.architecture
    return {
        "name": info.name,
        "revision": info.revision,
        "base": info.base,
        "family": architecture.family,
        "device": info.device,
        "precision": info.precision,
        "backend": info.backend,
        "isa": info.isa,
        "vocab_size": architecture.vocab_size,
        "d_model": architecture.encoder.d_model,
        "decoder_d_model": architecture.decoder.d_model,
        "encoder_layers": architecture.encoder.layers,
        "decoder_layers": architecture.decoder.layers,
        "encoder_heads": architecture.encoder.heads,
        "decoder_heads": architecture.decoder.heads,
        "languages": served.tokenizer.languages,
        "language_pairs": [{"source": a, "target": b} for a, b in served.tokenizer.pairs],
        "calibrated": info.calibration.calibrated,
        "limits": {
            "max_source_tokens": served.max_source_tokens,
            "max_new_tokens": served.limits.max_new_tokens,
            "max_beams": served.limits.max_beams,
            "max_request_bytes": MAX_REQUEST_BYTES,
            "max_queue": served.max_queue,
            "max_attention_bytes": served.max_attention_bytes,
            "cache_tokens": info.cache_slots,
        },
    }
