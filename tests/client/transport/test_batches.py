"""`generate_many` and `score_many` on the batch RPCs, in both clients."""

import asyncio
import random
import subprocess
import sys
import threading

import grpc
import pytest

import heedful
from benchmarks.harness.server import eventually
from heedful import AsyncClient, Client
from heedful._transport import retries, window
from heedful.v1 import inference_pb2 as pb
from tests.client.fake import BROKEN, END, Fake, hang, item_error, refusal

Code = grpc.StatusCode
FULL = item_error(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=1)
ABCD = list("abcd")  # one batch, at the default concurrency


@pytest.fixture(autouse=True)
def whole_batches_and_short_pauses(monkeypatch):
    monkeypatch.setattr(window, "LINGER", 60)
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)


@pytest.fixture(params=["blocking", "asyncio"])
def many(request):
    """The outcomes of one call on a new client, with each result as its text."""

    def run(target, inputs, method="generate_many", client=None, **options):
        async def main():
            async with AsyncClient(target, **settings) as aio:
                return [x async for x in getattr(aio, method)(inputs, **options)]

        settings, options = client or {}, options | {"return_errors": True}
        if request.param == "asyncio":
            outcomes = asyncio.run(main())
        else:
            with Client(target, **settings) as blocking:
                outcomes = list(getattr(blocking, method)(inputs, **options))
        return [x.text if isinstance(x, heedful.Result) else x for x in outcomes]

    return run


def sent(server):
    return ["".join(source.text for source in request.sources) for request in server.requests]


def test_inputs_travel_in_batches_with_their_options_and_come_back_in_order(many):
    texts = [str(i) for i in range(1000)]
    with Fake() as server:
        assert many(server.target, texts, concurrency=512, num_beams=2, priority="low") == texts
    assert sorted(len(request.sources) for request in server.requests) == [104] + [128] * 7
    options = {(x.decoding.num_beams, x.priority) for x in server.requests}
    assert options == {(2, pb.PRIORITY_LOW)}


def test_pairs_travel_in_batches_too(many):
    with Fake() as server:
        first, bad, last = many(server.target, [("a", "x"), "ab", ([5], "y")], "score_many")
    assert (first, type(bad), last) == ("x", heedful.InvalidArgumentError, "y")
    assert list(server.requests[0].pairs) == [
        pb.Pair(text="a", target_text="x"),
        pb.Pair(token_ids={"ids": [5]}, target_text="y"),
    ]


@pytest.mark.parametrize(
    "fault",
    [
        (Code.INVALID_ARGUMENT, "SOURCE_TOO_LONG", None, "id"),
        (Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", 0, "id"),
        (Code.UNAVAILABLE, "STOPPED"),
        (Code.DATA_LOSS, "NO_SUBCLASS"),
    ],
)
def test_an_items_error_is_what_a_single_call_would_raise(many, fault):
    with Fake([{1: item_error(*fault)}], refusal(*fault)) as server:
        a, error, c, d = many(server.target, ABCD, client={"retry": False})
        with pytest.raises(heedful.HeedfulError) as single:
            Client(server.target, retry=False).generate("b")
    assert [a, c, d] == list("acd")
    assert (repr(error), vars(error)) == (repr(single.value), vars(single.value))


def test_a_calls_error_goes_to_each_input_that_was_not_answered(many):
    with Fake([{2: None}, refusal(Code.INTERNAL, "INTERNAL")]) as server:
        a, b, c, d = many(server.target, ABCD)
    assert (c, {type(error) for error in (a, b, d)}) == ("c", {heedful.InternalError})
    assert a is not b


def test_a_broken_batch_sends_again_only_what_is_unanswered(many):
    with Fake([{3: None, 1: None}, BROKEN], [{0: None}, BROKEN], [{0: None}, BROKEN]) as server:
        assert many(server.target, ABCD) == ABCD
    assert sent(server) == ["abcd", "ac", "c"]


def test_refused_inputs_are_sent_again_while_the_rest_still_run(many):
    def until_retried(_):
        assert eventually(lambda: len(server.calls) == 3)

    with Fake([{0: FULL, 2: FULL}, until_retried], [{1: FULL}]) as server:
        assert many(server.target, ABCD) == ABCD
    assert sent(server) == ["abcd", "ac", "c"]


def test_refused_inputs_go_to_another_replica_at_once(many):
    for_an_hour = item_error(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=3_600_000)
    with Fake([{1: for_an_hour}]) as a, Fake() as b:
        assert many([a.target, b.target], ABCD) == ABCD
    assert (sent(a), sent(b)) == (["abcd"], ["b"])


def test_inputs_that_cannot_wait_so_long_keep_their_own_refusals(many):
    errors = {i: item_error(Code.RESOURCE_EXHAUSTED, "FULL", 3_600_000, f"id{i}") for i in (0, 1)}
    with Fake([errors]) as server:
        a, b, *rest = many(server.target, ABCD)
    assert (a.request_id, b.request_id, b.retry_after, rest) == ("id0", "id1", 3600, ["c", "d"])


def test_a_retry_keeps_the_deadline_and_a_timeout_loses_no_answer(many):
    def out_of_time(context):
        left.append(context.time_remaining())
        refusal(Code.DEADLINE_EXCEEDED)(context)

    left, full = [], item_error(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=200)
    with Fake([{0: full, 1: full}], [{1: None}, out_of_time]) as server:
        late, *rest = many(server.target, ABCD, timeout=3)
    assert (type(late), rest) == (heedful.DeadlineExceededError, list("bcd"))
    assert left[0] < (3 - 0.2) * 1.04  # gRPC may round a timeout up by 3%.


@pytest.mark.parametrize("wrong", [lambda _: END, {0: None}], ids=["too few", "twice"])
def test_a_server_that_miscounts_gives_errors_and_no_hang(many, wrong):
    with Fake([{0: None}, wrong]) as server:
        a, *rest = many(server.target, ABCD)
    assert (a, {type(error) for error in rest}) == ("a", {heedful.InternalError})


def test_requests_stay_small_enough_and_a_huge_input_fails_alone(many):
    large = "가" * 500_000
    with Fake() as server:
        outcomes = many(server.target, ["a", "b" * 2**22, *[large] * 3, "c"])
    assert isinstance(outcomes.pop(1), heedful.ResourceExhaustedError)
    assert outcomes == ["a", *[large] * 3, "c"]


def test_a_server_with_no_batches_fails_each_input_once(many):
    with Fake(always=refusal(Code.UNIMPLEMENTED)) as server:
        outcomes = many(server.target, ABCD)
    assert ({type(x) for x in outcomes}, len(server.calls)) == ({heedful.UnimplementedError}, 1)


def test_an_input_that_blocks_holds_back_none_that_were_read(monkeypatch):
    def sources():
        yield from "ab"
        assert eventually(lambda: "".join(sorted("".join(sent(server)))) == "ab")
        assert threading.current_thread() is threading.main_thread()
        yield "c"

    async def awaited_sources():
        yield "d"
        assert await asyncio.to_thread(eventually, lambda: "d" in sent(server))

    async def main():
        async with AsyncClient(server.target) as client:
            return [result.text async for result in client.generate_many(awaited_sources())]

    monkeypatch.setattr(window, "LINGER", 0.05)
    with Fake() as server, Client(server.target) as client:
        assert [result.text for result in client.generate_many(sources())] == list("abc")
        assert asyncio.run(main()) == ["d"]


def test_closing_cancels_every_call_and_leaves_no_task():
    def all_began():
        return eventually(lambda: len(server.calls) == 2)

    def sources():
        yield from ABCD * 2
        assert all_began()
        raise KeyboardInterrupt

    async def main():
        async with AsyncClient(server.target) as client:
            reader = asyncio.ensure_future(anext(client.generate_many(ABCD * 2, concurrency=16)))
            assert await asyncio.to_thread(all_began)
            reader.cancel()
            assert await asyncio.to_thread(eventually, all_ended)
            assert len(asyncio.all_tasks()) == 1

    def all_ended():
        return not any(call.is_active() for call in server.calls)

    with Fake(always=hang) as server, Client(server.target) as client:
        with pytest.raises(KeyboardInterrupt):
            next(client.generate_many(sources(), concurrency=16))
        assert eventually(all_ended)
        server.calls.clear()
        asyncio.run(main())


def test_a_process_that_can_start_no_thread_raises_and_does_not_hang(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with Fake() as server, Client(server.target) as client, monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError, match="new thread"):
            next(client.generate_many(["a"], concurrency=1, return_errors=True))


@pytest.mark.parametrize("seed", range(3))
def test_each_input_is_answered_once_whatever_is_refused_or_breaks(many, seed):
    def trouble(context):
        fate = draw.choice([None, None, BROKEN, refusal(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", 1)])
        return fate and fate(context)

    draw, texts = random.Random(seed), [str(i) for i in range(200)]
    steps = [[trouble, {0: draw.choice([None, FULL])}, trouble] for _ in range(40)]
    with Fake(*steps) as a, Fake(*steps) as b:
        assert many([a.target, b.target], texts) == texts


def test_a_program_that_leaves_its_iterator_open_cancels_it_before_threads_are_frozen():
    program = """
import atexit, sys
atexit.register(sys.stdin.read)  # It runs last, and holds the exit until the test has looked.
import heedful
from heedful._transport import window
window.LINGER = 60
results = heedful.Client(sys.argv[1]).generate_many(["a", "b"])
print(next(results).text, flush=True)
"""

    with Fake([{0: None}, hang]) as server:
        command = [sys.executable, "-c", program, server.target]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"a\n"
            assert eventually(lambda: not any(call.is_active() for call in server.calls))
    assert process.returncode == 0
