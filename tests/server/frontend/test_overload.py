"""More work than the server has room for, on a real process whose engine we can hold up."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from benchmarks.harness.server import eventually
from heedful import Client
from heedful.v1 import inference_pb2 as pb
from heedful_server.errors import Overloaded
from heedful_server.frontend.admission import MapBudget, Queue
from tests.server.faulty import RAISE, SECRET, WAIT, faulty
from tests.server.wire import connected, explained, is_serving, refusal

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
    endless = {"min_new_tokens": 1024, "max_new_tokens": 1024, "num_beams": 16}
    with queued(*[pb.GenerateRequest(text="x", decoding=endless)] * 4) as long:
        short = stub.Generate.future(pb.GenerateRequest(model="b", text="x", **SHORT))
        assert eventually(lambda: cramped.metric("heedful_requests_waiting", model="b") == 1)
    assert short.result().result.model == "b"
    assert all(future.cancel() for future in long)


def test_the_sdk_waits_out_an_overload(cramped, queued):
    before = cramped.metric("heedful_rejections_total")
    with Client(cramped.target) as client, ThreadPoolExecutor(1) as pool:
        with queued(*[SMALL] * 4):
            late = pool.submit(client.generate, [5, 1], max_new_tokens=2)
            assert eventually(lambda: cramped.metric("heedful_rejections_total") >= before + 2)
        assert late.result().token_ids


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


def test_a_stalled_reader_holds_the_map_budget_until_it_is_cut_off(cramped, stub):
    def used():
        return cramped.metric("heedful_attention_budget_usage_ratio")

    stalled = stub.StreamGenerate(pb.StreamGenerateRequest(**LARGE_MAPS))
    while not next(stalled).HasField("chunk"):
        pass
    assert used() == 1
    behind = stub.Generate.future(pb.GenerateRequest(token_ids={"ids": [5, 1]}, **MAPS))
    assert stub.Generate(SMALL)
    assert behind.result().result.encoder_attention.weights.data
    assert cramped.metric("heedful_requests_total", code="DEADLINE_EXCEEDED") == 1
    assert eventually(lambda: used() == 0)
    assert refusal(list, stalled)[:2] == (grpc.StatusCode.DEADLINE_EXCEEDED, "READER_TOO_SLOW")


def test_an_unread_unary_reply_holds_up_maps_for_a_while_and_other_calls_not_at_all(cramped, stub):
    unread = stub.channel.unary_stream("/heedful.v1.InferenceService/Generate")(
        pb.GenerateRequest(**LARGE_MAPS).SerializeToString()
    )
    assert eventually(lambda: cramped.metric("heedful_attention_budget_usage_ratio") == 1)
    request = pb.GenerateRequest(token_ids={"ids": [5, 1]}, **MAPS)
    behind = [stub.Generate.future(request) for _ in range(2)]
    assert eventually(lambda: cramped.metric("heedful_requests_waiting") == 2)
    assert "memory for maps" in refusal(stub.Generate, request)[2]
    assert stub.Generate(SMALL)
    assert all(future.result() for future in behind)
    unread.cancel()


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


def test_a_document_takes_more_places_as_they_come_free():
    queue = Queue(3, 10**6, running=lambda: 0)
    with queue.place(1), queue.share(most=3) as turn:
        with queue.place(1), queue.place(1):
            turn()
        assert queue.waiting() == 1
        for _ in range(5):
            turn()
        assert queue.waiting() == 3
    assert queue.waiting() == 0


def test_small_maps_do_not_overtake_a_large_one_that_waits():
    async def scenario():
        budget, order = MapBudget(10), []

        async def take(size):
            order.append(await budget.take(size))
            budget.give_back(order[-1])

        await budget.take(5)
        takers = [asyncio.create_task(take(size)) for size in (7, 99, 1)]
        await asyncio.sleep(0)
        takers.pop(0).cancel()
        await asyncio.sleep(0.01)
        assert not order
        budget.give_back(5)
        await asyncio.gather(*takers)
        return order, budget.used

    assert asyncio.run(scenario()) == ([10, 1], 0)


def test_a_request_that_would_expire_in_the_queue_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter(range(1, 999)).__next__)  # an answer each second
    queue = Queue(1000, 10**6, running=lambda: 10)
    with ExitStack() as backlog:
        for _ in range(100):
            backlog.enter_context(queue.place(1, seconds_left=5))  # no pace is known yet
        for _ in range(50):
            queue.answered()
        with pytest.raises(Overloaded, match=r"takes 100\.0 s"), queue.place(1, seconds_left=110):
            pass
        with queue.place(1, seconds_left=200), queue.place(1, seconds_left=None):
            assert queue.waiting() == 92
    with queue.place(1, seconds_left=0.1):
        assert queue.waiting() == 0
