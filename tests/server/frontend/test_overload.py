"""More work than the server has room for, on a real process whose engine we can hold up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from benchmarks.harness.server import eventually
from heedful import Client
from heedful.v1 import inference_pb2 as pb
from tests.server.faulty import RAISE, SECRET, WAIT, faulty
from tests.server.wire import NO_END, NO_END_FLAG, connected, explained, is_serving, refusal

SHORT = {"decoding": {"max_new_tokens": 2}}
SMALL = pb.GenerateRequest(token_ids={"ids": [5, 1]}, **SHORT)
MAPS = {"output": {"attention": {"encoder": True}}, **SHORT}
LARGE_MAPS = {"token_ids": {"ids": [9] * 1000}, **MAPS}  # far more than gRPC buffers


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "closed"


@pytest.fixture(scope="module")
def cramped(tiny, gate):
    flags = [
        "--max-queue=4",
        "--max-queue-mib=1",
        "--attention-budget-mib=8",
        "--max-send-seconds=2",
        NO_END_FLAG,
    ]
    with faulty(gate, f"--model=a={tiny('t5')}", f"--model=b={tiny('mt5')}", *flags) as server:
        yield server


@pytest.fixture
def stub(cramped):
    with connected(cramped) as opened:
        yield opened
    for gauge in ("requests_waiting", "requests_running", "attention_budget_usage_ratio"):
        assert eventually(lambda: cramped.metric(f"heedful_{gauge}") == 0), gauge  # noqa: B023


@pytest.fixture
def queued(cramped, stub, gate):
    """Holds up the engine, with these requests waiting. Gives their futures."""

    @contextmanager
    def holding(*requests):
        gate.touch()
        held = stub.Generate.future(pb.GenerateRequest(token_ids={"ids": WAIT}, **SHORT))
        try:
            assert eventually(lambda: cramped.metric("heedful_requests_running") == 1)
            futures = [stub.Generate.future(request) for request in requests]
            assert eventually(lambda: cramped.metric("heedful_requests_waiting") == len(requests))
            yield futures
        finally:
            gate.unlink()
            held.result()

    return holding


def test_a_full_queue_refuses_with_a_hint_while_probes_and_other_models_answer(
    cramped, stub, queued
):
    before = cramped.metric("heedful_rejections_total", model="a", reason="QUEUE_FULL")
    with queued(*[SMALL] * 4) as waiting:
        error = stub.Generate.future(SMALL).exception()
        assert explained(error)[:2] == (grpc.StatusCode.RESOURCE_EXHAUSTED, "QUEUE_FULL")
        assert int(dict(error.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
        assert refusal(stub.Tokenize, pb.TokenizeRequest(text="x"))[1] == "QUEUE_FULL"
        assert stub.Tokenize(pb.TokenizeRequest(model="b", text="x")).token_ids
        assert is_serving(stub)
        assert (cramped.probe("/healthz"), cramped.probe("/readyz")) == (200, 200)
    assert all(future.result().result.timings.queue_seconds > 0 for future in waiting)
    assert cramped.metric("heedful_rejections_total", model="a", reason="QUEUE_FULL") == before + 2


def test_the_queue_is_bounded_in_bytes_but_admits_a_request_of_any_size(stub, queued):
    large = pb.GenerateRequest(text="a b " * 400_000, input={"truncate": True}, **SHORT)
    with queued(SMALL, large) as waiting:
        assert refusal(stub.Generate, SMALL)[1] == "QUEUE_BYTES_FULL"
    assert waiting[1].result().result.truncated


def test_a_cancelled_request_gives_up_its_place(cramped, stub, queued):
    with queued(*[SMALL] * 4) as waiting:
        waiting.pop().cancel()
        assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 3)
        waiting.append(stub.Generate.future(SMALL))
        assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 4)
    assert all(future.result() for future in waiting)


def test_a_busy_model_does_not_keep_another_waiting(cramped, stub, queued):
    with queued(*[pb.GenerateRequest(text="x", decoding=NO_END)] * 4) as long:
        short = stub.Generate.future(pb.GenerateRequest(model="b", text="x", **SHORT))
        assert eventually(lambda: cramped.metric("heedful_requests_waiting", model="b") == 1)
    assert short.result().result.model == "b"
    assert all(future.cancel() for future in long)


def test_the_sdk_waits_out_an_overload(cramped, queued):
    before = cramped.metric("heedful_rejections_total")
    with Client(cramped.target) as client, ThreadPoolExecutor(6) as pool:
        with queued():
            calls = [pool.submit(client.generate, [5, 1], max_new_tokens=2) for _ in range(6)]
            assert eventually(lambda: cramped.metric("heedful_rejections_total") >= before + 2)
        assert all(call.result().token_ids for call in calls)


def test_a_document_leaves_room_for_others(cramped, stub, queued):
    with queued():
        text = "The room is free. " * 50
        document = stub.GenerateDocument.future(pb.GenerateDocumentRequest(text=text, **SHORT))
        assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 1)
        others = [stub.Generate.future(SMALL) for _ in range(3)]
        assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 4)
    assert len(document.result().sentences) == 50
    assert all(future.result() for future in others)


def test_a_fault_in_a_shared_pass_fails_one_request_and_is_logged_by_its_id(cramped, stub, queued):
    with queued(SMALL, pb.GenerateRequest(token_ids={"ids": RAISE}), SMALL) as waiting:
        pass
    first, guilty, last = waiting
    expected = stub.Generate(SMALL).result.hypotheses
    assert first.result().result.hypotheses == last.result().result.hypotheses == expected
    code, _, message = explained(guilty.exception())
    assert code == grpc.StatusCode.INTERNAL
    assert eventually(lambda: cramped.logged(code="INTERNAL"))
    [line] = cramped.logged(code="INTERNAL", level="error", exception="KeyError")
    assert line["request_id"] in message
    assert "faulty.py" in line["stack"][-1]
    assert SECRET not in message + "".join(cramped.log)


def test_a_stalled_reader_holds_up_large_maps_until_it_is_cut_off_and_small_ones_never(
    cramped, stub
):
    def used():
        return cramped.metric("heedful_attention_budget_usage_ratio")

    def cut_off():
        return cramped.metric("heedful_requests_total", code="DEADLINE_EXCEEDED")

    stalled = stub.StreamGenerate(pb.StreamGenerateRequest(**LARGE_MAPS))
    while not next(stalled).HasField("chunk"):
        pass
    assert used() == 1
    behind = stub.StreamGenerate(pb.StreamGenerateRequest(**LARGE_MAPS))
    assert stub.Generate(pb.GenerateRequest(token_ids={"ids": [5, 1]}, **MAPS))
    assert cut_off() == 0
    next(behind)
    assert cut_off() == 1
    behind.cancel()
    assert eventually(lambda: used() == 0)
    assert refusal(list, stalled)[:2] == (grpc.StatusCode.DEADLINE_EXCEEDED, "READER_TOO_SLOW")


def test_an_unread_unary_reply_holds_up_large_maps_for_a_while(cramped, stub):
    unread = stub.channel.unary_stream("/heedful.v1.InferenceService/Generate")(
        pb.GenerateRequest(**LARGE_MAPS).SerializeToString()
    )
    assert eventually(lambda: cramped.metric("heedful_attention_budget_usage_ratio") == 1)
    behind = stub.StreamGenerate(pb.StreamGenerateRequest(**LARGE_MAPS))
    assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 1)
    assert stub.Generate(SMALL)
    assert list(behind)
    unread.cancel()


def test_a_caller_who_fills_the_queue_gives_way_to_another(cramped, queued):
    with connected(cramped) as other:
        with queued(*[SMALL] * 4) as waiting:
            newcomer = other.Generate.future(
                pb.GenerateRequest(priority="PRIORITY_HIGH", text="x", **SHORT)
            )
            assert eventually(
                lambda: cramped.metric("heedful_priority_requests_waiting", priority="high") == 1
            )
        assert newcomer.result()
    reasons = [explained(call.exception())[1] for call in waiting if call.exception()]
    assert reasons == ["QUEUE_FULL"]


def test_a_huge_list_of_bad_words_is_refused_by_its_length(stub):
    decoding = {"bad_words_ids": {"sequences": [{}] * 100_000}}
    assert (
        "100000 lists" in refusal(stub.Generate, pb.GenerateRequest(text="x", decoding=decoding))[2]
    )


def test_a_stream_that_is_dropped_between_chunks_counts_as_cancelled(cramped, stub):
    def cancelled():
        return cramped.metric("heedful_requests_total", method="StreamGenerate", code="CANCELLED")

    before = cancelled()
    for _ in range(20):
        stream = stub.StreamGenerate(pb.StreamGenerateRequest(**LARGE_MAPS))
        while not next(stream).HasField("chunk"):
            pass
        stream.cancel()
    assert eventually(lambda: cancelled() == before + 20)
