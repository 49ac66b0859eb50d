import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import heedful
from benchmarks.harness.server import eventually
from heedful import AsyncClient, Client
from heedful._transport import retries
from tests.client.fake import BROKEN, DRAINING, LOADING, OVERLOADED, Fake, hang, refusal

Code = grpc.StatusCode


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0.01)


def blocking(way, client, text):
    match way:
        case "unary":
            return client.generate(text).text
        case "many":
            return next(client.generate_many([text])).text
        case "stream":
            return "".join(piece.text for piece in client.stream(text))


async def awaited(way, client, text):
    match way:
        case "unary":
            return (await client.generate(text)).text
        case "many":
            return [result.text async for result in client.generate_many([text])][-1]
        case "stream":
            return "".join([piece.text async for piece in client.stream(text)])


@pytest.fixture(params=["unary", "many", "stream"])
def way(request):
    return request.param


@pytest.fixture(params=["blocking", "asyncio"])
def echo(request, way):
    """Sends "hello" through a new client, in each of the ways that a call can be made."""

    def send(target, **options):
        async def main():
            async with AsyncClient(target, **options) as client:
                return await awaited(way, client, "hello")

        if request.param == "asyncio":
            return asyncio.run(main())
        with Client(target, **options) as client:
            return blocking(way, client, "hello")

    return send


def test_faults_that_pass_are_waited_out(echo):
    faults = [LOADING, OVERLOADED, BROKEN, DRAINING, refusal(Code.CANCELLED), OVERLOADED]
    with Fake(*faults) as server:
        assert echo(server.target) == "hello"
    assert len(server.calls) == len(faults) + 1


def test_other_faults_are_not_retried(echo):
    for code, reason, pushback in [
        (Code.RESOURCE_EXHAUSTED, None, None),
        (Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", -1),
        (Code.INVALID_ARGUMENT, "BAD", 1),
        (Code.UNAUTHENTICATED, "BAD_KEY", None),
        (Code.INTERNAL, "INTERNAL", None),
    ]:
        with Fake(refusal(code, reason, pushback)) as server:
            with pytest.raises(heedful.HeedfulError) as caught:
                echo(server.target)
            assert (caught.value.code, len(server.calls)) == (code, 1)


@pytest.mark.parametrize(("reason", "message"), [(None, "within the timeout"), ("SLOW", "^SLOW$")])
def test_a_deadline_keeps_the_servers_own_explanation(reason, message):
    with Fake(refusal(Code.DEADLINE_EXCEEDED, reason)) as server, Client(server.target) as client:
        with pytest.raises(heedful.DeadlineExceededError, match=message):
            list(client.stream("a"))
        assert len(server.calls) == 1


def test_retries_can_be_turned_off(echo):
    with Fake(OVERLOADED) as server, pytest.raises(heedful.ResourceExhaustedError) as caught:
        echo(server.target, retry=False)
    assert (caught.value.reason, caught.value.retry_after) == ("QUEUE_FULL", 0.001)


def test_a_wait_past_the_deadline_is_not_begun(echo):
    fault = refusal(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=3_600_000)
    with Fake(fault) as server, pytest.raises(heedful.ResourceExhaustedError):
        echo(server.target, timeout=3000)


def test_all_attempts_share_one_deadline_and_heed_the_pushback():
    left = []

    def overloaded(context):
        left.append(context.time_remaining())
        refusal(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=200)(context)

    with Fake(overloaded, lambda context: left.append(context.time_remaining())) as server:
        Client(server.target, timeout=3).generate("a")
    assert left[1] < (3 - 0.2) * 1.04  # gRPC may round a timeout up by 3%.


def test_a_server_that_never_loads_is_given_up_at_the_deadline(caplog):
    caplog.set_level(logging.INFO, "heedful")
    started = time.monotonic()
    expected = (heedful.UnavailableError, heedful.DeadlineExceededError)
    with Fake(always=LOADING) as server, pytest.raises(expected):
        Client(server.target, timeout=0.8).generate("a")
    assert time.monotonic() - started >= 0.8 - retries.LAST_ATTEMPT > retries.PATIENCE
    assert "LOADING" in caplog.text


def test_no_server_ends_a_call_that_has_no_deadline(echo, nowhere):
    for target in (nowhere, f"dns:///{nowhere}"):
        with pytest.raises(heedful.UnavailableError, match="`heedful-server`"):
            echo(target, timeout=None)


def test_a_restart_is_waited_for_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0.001)
    with Fake() as first, Client(first.target) as client, ThreadPoolExecutor() as pool:
        client.generate("a")
        first.stop()
        call = pool.submit(client.generate, "b")
        time.sleep(0.1)
        with Fake(address=first.target):
            assert call.result().text == "b"
        monkeypatch.setattr(retries, "RESTART_PATIENCE", 0.05)
        with pytest.raises(heedful.UnavailableError):
            client.generate("c")


@pytest.mark.parametrize("fault", [LOADING, hang])
def test_closing_a_client_ends_its_calls(way, fault):
    async def main(server):
        async with AsyncClient(server.target) as client:
            call = asyncio.create_task(awaited(way, client, "a"))
            assert await asyncio.to_thread(eventually, lambda: server.calls)
        await call

    with Fake(always=fault) as server, ThreadPoolExecutor() as pool:
        with Client(server.target) as client:
            call = pool.submit(blocking, way, client, "a")
            assert eventually(lambda: server.calls)
        with pytest.raises(heedful.CancelledError, match="closed"):
            call.result()
        with pytest.raises(heedful.CancelledError, match="closed"):
            blocking(way, client, "a")
    with Fake(always=fault) as server, pytest.raises(heedful.CancelledError, match="closed"):
        asyncio.run(main(server))


def test_closing_many_stops_its_retries():
    def sources():
        yield "a"
        assert eventually(lambda: len(server.calls) > 2)
        raise KeyboardInterrupt

    with Fake(LOADING, LOADING, hang) as server, Client(server.target) as client:
        with pytest.raises(KeyboardInterrupt):
            next(client.generate_many(sources()))
        assert eventually(lambda: not server.calls[2].is_active())


def test_a_stream_can_be_cancelled_during_a_pause(caplog):
    caplog.set_level(logging.INFO, "heedful")
    fault = refusal(Code.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=3_600_000)
    with Fake(fault) as server, Client(server.target, timeout=None) as client:
        stream = client.stream("a")
        threading.Thread(target=lambda: eventually(lambda: caplog.text) and stream.cancel()).start()
        assert list(stream) == []
    assert len(server.calls) == 1


@pytest.fixture(scope="module")
def streaming():
    with Fake() as server, Client(server.target) as client:
        yield server, client


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sets(st.integers(1, 9)), max_size=4))
def test_a_stream_gives_each_piece_once_wherever_it_is_cut_and_broken(streaming, attempts):
    server, client = streaming
    text = "abababcaba"
    for cuts in map(sorted, attempts):
        pieces = [text[start:end] for start, end in zip([0, *cuts], cuts, strict=False)]
        server.script.append([*pieces, DRAINING])
    stream = client.stream(text)
    pieces = list(stream)
    assert "".join(piece.text for piece in pieces) == stream.result.text == text
    assert [i for piece in pieces for i in piece.token_ids] == stream.result.token_ids
    assert not server.script


@pytest.mark.parametrize("way", ["stream"])
def test_a_broken_stream_goes_on_only_if_its_replay_agrees(echo):
    with Fake(["he", "l", BROKEN]) as server:
        assert echo(server.target) == "hello"
    for replay in (["h", "allo"], ["he"]):
        with Fake(["hel", BROKEN], replay) as server:
            with pytest.raises(heedful.UnavailableError) as caught:
                echo(server.target)
            assert caught.value.reason == "STREAM_BROKEN"


@pytest.mark.parametrize("retry", [True, False])
def test_no_streaming_call_is_left_to_grpcs_own_retries_which_can_hang(way, retry, monkeypatch):
    def channel(address, options):
        enabled.append(dict(options)["grpc.enable_retries"])
        return real(address, options)

    enabled, real = [], grpc.insecure_channel
    monkeypatch.setattr(grpc, "insecure_channel", channel)
    with Fake() as server, Client(server.target, retry=retry) as client:
        assert blocking(way, client, "a") == "a"
    assert enabled == [way == "unary" and not retry]
