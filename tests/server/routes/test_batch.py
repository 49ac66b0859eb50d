"""GenerateBatch and ScoreBatch, through a stock gRPC client."""

import grpc
import pytest

from benchmarks.harness.server import eventually
from heedful.v1 import inference_pb2 as pb
from tests.local import DE
from tests.server.wire import connected, refusal

TEXTS = ["I am a student.", " ", "The old bridge is closed for repairs.", "word " * 5000, "Hi."]
OPTIONS = {"input": {"prefix": DE}, "output": {"logprobs": True, "align": True}}


@pytest.fixture(scope="module")
def stub(server):
    with connected(server, options=[("grpc.max_receive_message_length", -1)]) as opened:
        yield opened


def items_of(stream):
    items = sorted((item for message in stream for item in message.items), key=lambda x: x.index)
    assert [item.index for item in items] == list(range(len(items)))
    return items


def alone(method, request):
    call = method.future(request)
    return (
        (call.code().value[0], call.details())
        if call.exception()
        else call.result().result.hypotheses
    )


def answer(item):
    return (
        (item.error.code, item.error.message) if item.HasField("error") else item.result.hypotheses
    )


@pytest.mark.parametrize(
    "decoding", [{}, {"num_beams": 2}, {"do_sample": True, "seed": 3}], ids=str
)
def test_each_source_is_answered_as_it_would_be_alone(decoding, stub):
    options = OPTIONS | {"decoding": decoding}
    batch = pb.GenerateBatchRequest(sources=[{"text": text} for text in TEXTS], **options)
    expected = [alone(stub.Generate, pb.GenerateRequest(text=text, **options)) for text in TEXTS]
    assert list(map(answer, items_of(stub.GenerateBatch(batch)))) == expected


def test_each_pair_is_scored_as_it_would_be_alone_and_is_counted(stub, server):
    def counted(code):
        return server.metric("heedful_priority_requests_total", priority="high", code=code)

    before = counted("OK"), counted("INVALID_ARGUMENT")
    pairs = [{"text": text, "target_text": "Ich bin Student."} for text in TEXTS]
    items = items_of(
        stub.ScoreBatch(pb.ScoreBatchRequest(pairs=pairs, priority="PRIORITY_HIGH", **OPTIONS))
    )
    assert list(map(answer, items)) == [
        alone(stub.Score, pb.ScoreRequest(**x, **OPTIONS)) for x in pairs
    ]
    assert (counted("OK") - before[0], counted("INVALID_ARGUMENT") - before[1]) == (3, 2)
    line = {"request_id": items[1].error.request_id, "index": 1, "reason": "EMPTY_INPUT"}
    assert eventually(lambda: server.logged(**line))


def test_without_a_seed_each_source_gets_its_own_draws(stub):
    decoding = {"do_sample": True, "temperature": 9, "max_new_tokens": 5}
    batch = pb.GenerateBatchRequest(sources=[{"text": "Hi."}] * 8, decoding=decoding)
    assert len({item.result.hypotheses[0].text for item in items_of(stub.GenerateBatch(batch))}) > 4


def test_large_maps_arrive_whole_and_a_message_holds_few_of_them(stub, server):
    options = {"output": {"attention": {"encoder": True}}, "decoding": {"max_new_tokens": 1}}
    sources = [{"token_ids": {"ids": [9] * length}} for length in (3, 120, 50, 50, 50, 50, 4)]
    messages = list(stub.GenerateBatch(pb.GenerateBatchRequest(sources=sources, **options)))
    for item, source in zip(items_of(messages), sources, strict=True):
        expected = stub.Generate(pb.GenerateRequest(**source, **options)).result
        assert item.result.encoder_attention == expected.encoder_attention
    assert all(len(message.items) == 1 or message.ByteSize() < 2**20 for message in messages)
    assert eventually(lambda: server.metric("heedful_attention_budget_usage_ratio") == 0)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"sources": [{}] * 1025}, "BATCH_TOO_LARGE"),
        ({"sources": [{"text": "x"}], "decoding": {"num_beams": 0}}, "INVALID_OPTION"),
        ({"sources": [{"text": "x"}], "priority": 9}, "INVALID_OPTION"),
    ],
)
def test_what_is_wrong_for_all_fails_the_call(fields, reason, stub):
    stream = stub.GenerateBatch(pb.GenerateBatchRequest(**fields))
    assert refusal(list, stream)[:2] == (grpc.StatusCode.INVALID_ARGUMENT, reason)


def test_leaving_a_batch_cancels_all_of_it(stub, server):
    decoding = {"min_new_tokens": 1000, "max_new_tokens": 1000}
    stream = stub.GenerateBatch(
        pb.GenerateBatchRequest(sources=[{"text": "x"}] * 500, decoding=decoding)
    )
    assert eventually(lambda: server.metric("heedful_requests_running") > 0)
    stream.cancel()
    for gauge in ("requests_running", "requests_waiting", "cache_usage_ratio"):
        assert eventually(lambda: server.metric(f"heedful_{gauge}") == 0)  # noqa: B023
