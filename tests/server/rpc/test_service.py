"""The wire contract, on a real server process, through a stock gRPC client."""

import urllib.request

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from benchmarks.harness.server import eventually
from heedful.v1 import inference_pb2 as pb
from heedful.v1.inference_pb2_grpc import InferenceServiceStub
from tests.local import DE, T5
from tests.server.wire import refusal

STUDENT = DE + "I am a student."
ENDLESS = {"text": STUDENT, "decoding": {"min_new_tokens": 1024, "num_beams": 16}}
ALL_MAPS = {"attention": {"encoder": True, "decoder": True, "cross": True}}


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.target) as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return InferenceServiceStub(channel)


def test_a_text_alone_is_a_request(stub):
    result = stub.Generate(pb.GenerateRequest(text=STUDENT)).result
    [best] = result.hypotheses
    assert (best.text, best.token_ids) == ("Ich bin Student.", [1674, 2701, 6341, 5, 1])
    assert (result.model, result.precision, len(result.revision)) == (T5, "int8", 40)
    assert not best.logprobs
    assert not best.HasField("score")
    timings = result.timings
    assert 0 < timings.queue_seconds < timings.first_token_seconds < timings.total_seconds


def test_tokenize_and_detokenize_undo_each_other(stub):
    tokens = stub.Tokenize(pb.TokenizeRequest(text="I am a student.", input={"prefix": DE}))
    assert tokens.token_ids == [13959, 1566, 12, 2968, 10, 27, 183, 3, 9, 1236, 5, 1]
    assert stub.Detokenize(pb.DetokenizeRequest(token_ids=tokens.token_ids)).text == STUDENT
    assert refusal(stub.Detokenize, pb.DetokenizeRequest(token_ids=[-4]))[1] == "UNKNOWN_TOKEN"


def test_tokenize_and_detokenize_have_limits_far_above_the_models(stub):
    assert len(stub.Tokenize(pb.TokenizeRequest(text="word " * 9000)).token_ids) == 9001
    *_, message = refusal(stub.Tokenize, pb.TokenizeRequest(text="word " * 700_000))
    assert "65536" in message
    *_, message = refusal(stub.Detokenize, pb.DetokenizeRequest(token_ids=[5] * 65537))
    assert "65537 tokens" in message


@pytest.mark.parametrize("data", [b"\xff\xff\xff", b"\x12\x02\xc3\x28"], ids=["junk", "not UTF-8"])
def test_bytes_that_are_no_request_are_refused_as_such(data, channel):
    code, reason, _ = refusal(channel.unary_unary("/heedful.v1.InferenceService/Generate"), data)
    assert (code, reason) == (grpc.StatusCode.INVALID_ARGUMENT, "MALFORMED_REQUEST")


def test_list_models_publishes_sizes_limits_and_the_back_end(stub):
    [model] = stub.ListModels(pb.ListModelsRequest()).models
    assert (model.name, model.backend, model.d_model, model.decoder_heads) == (T5, "native", 512, 8)
    assert model.isa in ("avx2", "avx512-bw", "avx512-vnni", "neon-dot")
    limits = model.limits
    assert (limits.max_source_tokens, limits.max_new_tokens, limits.max_beams) == (4096, 1024, 16)


def test_health_reflection_and_probes_answer(channel, server):
    for service in ("", "heedful.v1.InferenceService"):
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == reply.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "heedful.v1.InferenceService" in database.get_services()
    assert database.FindFileContainingSymbol("heedful.v1.InferenceService").package == "heedful.v1"
    for path in ("healthz", "readyz"):
        with urllib.request.urlopen(f"{server.http}/{path}") as page:
            assert page.status == 200


@pytest.mark.parametrize(
    ("fields", "reason", "message"),
    [
        ({}, "EMPTY_INPUT", "give text or token_ids"),
        ({"token_ids": {"ids": []}}, "EMPTY_INPUT", "token_ids is empty"),
        ({"token_ids": {"ids": [-1]}}, "UNKNOWN_TOKEN", "the id -1 at position 0"),
        ({"token_ids": {"ids": [5, 40000, 1]}}, "UNKNOWN_TOKEN", "the id 40000 at position 1"),
        (
            {"token_ids": {"ids": [5] * 4097}},
            "SOURCE_TOO_LONG",
            "4097 tokens, and the limit is 4096",
        ),
        ({"token_ids": {"ids": [5]}, "input": {"prefix": DE}}, "INVALID_OPTION", "prefix needs"),
        ({"text": "", "input": {"prefix": DE}}, "EMPTY_INPUT", "empty or blank"),
        ({"text": " \n\t\u00a0", "input": {"prefix": DE}}, "EMPTY_INPUT", "empty or blank"),
        ({"text": "\u200b", "input": {"prefix": DE}}, "EMPTY_INPUT", "empty or blank"),
        ({"text": "word " * 700_000}, "SOURCE_TOO_LONG", "more than 4096"),
        ({"text": "x", "decoding": {"early_stopping": 9}}, "INVALID_OPTION", "early_stopping is 9"),
        ({"text": "x", "output": {"attention": {}}}, "INVALID_ATTENTION", "none of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_before_any_compute(fields, reason, message, stub, server):
    before = server.metric("heedful_source_tokens_total")
    code, given_reason, details = refusal(stub.Generate, pb.GenerateRequest(**fields))
    assert (code, given_reason) == (grpc.StatusCode.INVALID_ARGUMENT, reason)
    assert message in details
    assert server.metric("heedful_source_tokens_total") == before


def test_an_unknown_model_lists_the_known_ones_and_makes_no_label(stub, server):
    code, _, details = refusal(stub.Generate, pb.GenerateRequest(model="nope" * 9000, text="x"))
    assert code == grpc.StatusCode.NOT_FOUND
    assert T5 in details
    assert server.metric("heedful_requests_total", model="(unknown)", code="NOT_FOUND") >= 1


def test_counters_equal_what_was_sent_and_received(stub, server):
    def read():
        names = ("source_tokens", "generated_tokens", "attention_bytes")
        counts = [server.metric(f"heedful_{name}_total", model=T5) for name in names]
        return np.array(
            [*counts, server.metric("heedful_requests_total", method="Generate", code="OK")]
        )

    before = read()
    stub.Generate(pb.GenerateRequest(text=STUDENT, output={"attention": {"cross": True}}))
    assert list(read() - before) == [12, 5, 6 * 8 * 5 * 12 * 4, 1]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    "text", ["The old bridge is closed for repairs.", "Well , he said : it is n't 5 °C , is it ?"]
)
def test_pieces_join_to_exactly_the_unary_text(text, beams, stub):
    fields = {"text": DE + text, "decoding": {"num_beams": beams}}
    [expected] = stub.Generate(pb.GenerateRequest(**fields)).result.hypotheses
    *pieces, last = stub.StreamGenerate(pb.StreamGenerateRequest(**fields))
    assert "".join(event.piece.text for event in pieces) == expected.text
    assert [token for event in pieces for token in event.piece.token_ids] == expected.token_ids
    assert last.result.hypotheses[0] == expected


@pytest.mark.parametrize("scoring", [False, True])
def test_a_stock_client_gets_large_maps_in_chunks(scoring, stub, client):
    source = [*range(100, 299), 1]
    fields = {"token_ids": {"ids": source}, "output": ALL_MAPS}
    if scoring:
        expected = client.score(source, [5, 6, 1], attention="all")
        events = stub.StreamScore(
            pb.StreamScoreRequest(**fields, target_token_ids={"ids": [5, 6, 1]})
        )
    else:
        decoding = {"num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 5}
        expected = client.generate(source, attention="all", **decoding)
        events = stub.StreamGenerate(pb.StreamGenerateRequest(**fields, decoding=decoding))
    data = {}
    for chunk in (event.chunk for event in events if event.HasField("chunk")):
        data.setdefault((chunk.kind, chunk.hypothesis), bytearray()).extend(chunk.data)

    assert expected.attention.encoder.nbytes > 4 * 2**20
    assert data.pop((pb.ATTENTION_KIND_ENCODER, 0)) == expected.attention.encoder.tobytes()
    for index, hypothesis in enumerate(expected.hypotheses):
        assert (
            data.pop((pb.ATTENTION_KIND_DECODER, index)) == hypothesis.attention.decoder.tobytes()
        )
        assert data.pop((pb.ATTENTION_KIND_CROSS, index)) == hypothesis.attention.cross.tobytes()
    assert not data


def test_a_stalled_reader_holds_up_nobody(stub, server):
    source = {"ids": [*range(100, 499), 1]}  # 30 MB of maps: more than gRPC buffers
    request = pb.StreamGenerateRequest(
        token_ids=source, output=ALL_MAPS, decoding={"max_new_tokens": 9}
    )
    stalled = stub.StreamGenerate(request)
    next(stalled)
    assert eventually(lambda: server.metric("heedful_cache_usage_ratio") == 0)
    assert stub.Generate(pb.GenerateRequest(text=STUDENT)).result.hypotheses
    assert sum(len(event.chunk.data) for event in stalled) > 6 * 8 * 400 * 400 * 4


def test_a_short_request_finishes_during_a_long_one_whose_cancellation_frees_it(stub, server):
    cancelled = server.metric("heedful_requests_total", code="CANCELLED")
    long = stub.Generate.future(pb.GenerateRequest(**ENDLESS))
    assert eventually(lambda: server.metric("heedful_cache_usage_ratio") > 0)
    assert stub.Generate(pb.GenerateRequest(text=STUDENT)).result.hypotheses
    assert long.cancel()
    assert eventually(lambda: server.metric("heedful_requests_total", code="CANCELLED") > cancelled)
    steps = server.metric("heedful_step_duration_seconds_count")
    assert eventually(lambda: server.metric("heedful_cache_usage_ratio") == 0)
    assert server.metric("heedful_step_duration_seconds_count") <= steps + 1


def test_an_expired_request_is_dropped(stub, server):
    def expired():
        return server.metric("heedful_requests_total", code="DEADLINE_EXCEEDED")

    before = expired()
    with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
        list(stub.StreamGenerate(pb.StreamGenerateRequest(**ENDLESS), timeout=0.3))
    assert eventually(lambda: expired() == before + 1)
    steps = server.metric("heedful_step_duration_seconds_count")
    assert eventually(lambda: server.metric("heedful_cache_usage_ratio") == 0)
    assert server.metric("heedful_step_duration_seconds_count") <= steps + 1
    assert not server.logged(level="error")


def test_a_bad_request_whose_caller_has_left_logs_no_error(stub, server):
    request = pb.GenerateRequest(text="word " * 5000)
    for milliseconds in range(1, 40):  # some expire while the text is being tokenized
        with pytest.raises(grpc.RpcError):
            stub.Generate(request, timeout=milliseconds / 2000)
    last = stub.Generate(pb.GenerateRequest(text=STUDENT)).result.request_id
    assert eventually(lambda: server.logged(request_id=last))
    assert not server.logged(level="error")


def test_what_the_model_could_not_see_is_named(client):
    text = "Hello {guest}, the sign says 출구."
    result = client.generate(text, prefix=DE)
    assert [text[start:end] for start, end in result.unknown_spans] == ["{", "}", "출구"]
    assert result.source_spans[:6] == [None] * 5 + [(0, 5)]
