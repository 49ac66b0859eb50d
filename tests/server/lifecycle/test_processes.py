"""Several front ends are one server, and a process that dies leaves nothing behind."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import psutil
import pytest

from benchmarks.harness.server import Server, eventually
from heedful import Client
from heedful.v1 import inference_pb2 as pb
from tests.server.lifecycle.test_startup import last_words
from tests.server.wire import NO_END, NO_END_FLAG, connected, explained

SHORT = {"min_new_tokens": 20, "max_new_tokens": 20}
ENDLESS = pb.GenerateRequest(text="x", decoding=NO_END)


def front_ends(server):
    return server.processes()[1:]


def are_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return eventually(lambda: all(map(is_gone, processes)))


@contextmanager
def under_load(server):
    """Gives a function that waits for more answers. Every call must get the right one."""
    done, answers = threading.Event(), []

    def keep_calling():
        with Client(server.target) as client:
            while not done.is_set():
                answers.append(tuple(client.generate([5, 1], **SHORT).token_ids))

    def more_answers():
        before = len(answers)
        return eventually(lambda: len(answers) > before + 20)

    with ThreadPoolExecutor(6) as pool:
        callers = [pool.submit(keep_calling) for _ in range(6)]
        try:
            yield more_answers
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(set(answers)) == 1


@pytest.fixture(scope="module")
def three(tiny):
    flags = "--front-ends=3", "--threads=1", "--max-queue=20", "--stall-seconds=20", NO_END_FLAG
    with Server("--model", tiny("t5"), *flags) as server:
        yield server


def test_front_ends_share_one_port_one_count_and_no_torch(three):
    before = three.metric("heedful_requests_total", method="Tokenize")
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(connected(three)).Tokenize(pb.TokenizeRequest(text="x"))
        assert [len(child.net_connections()) > 1 for child in front_ends(three)] == [True] * 3
    assert three.metric("heedful_requests_total", method="Tokenize") == before + 40
    assert (three.metric("heedful_ready"), three.metric("heedful_queue_capacity")) == (1, 20)
    for child in front_ends(three):
        assert not any("libtorch" in mapped.path for mapped in child.memory_maps())
    port = three.target.rpartition(":")[2]
    assert "Address already in use" in last_words("--port", port, "--front-ends=2")


def test_the_queues_limit_holds_over_all_front_ends(three):
    with ExitStack() as stack:
        calls = [stack.enter_context(connected(three)).Generate.future(ENDLESS) for _ in range(50)]
        assert eventually(lambda: any(call.done() for call in calls))
        assert three.metric("heedful_requests_waiting") < 50 - 1
        assert eventually(lambda: three.metric("heedful_requests_waiting") <= 20)
        refused = [call.exception() for call in calls if call.done() and call.exception()]
        assert {explained(error)[1] for error in refused} == {"QUEUE_FULL"}
    assert eventually(lambda: three.metric("heedful_requests_running") == 0)


def test_a_killed_front_end_is_replaced_and_no_count_falls(three):
    with under_load(three) as more_answers:
        assert more_answers()
        counted, victims = three.metric("heedful_requests_total"), front_ends(three)
        for victim in victims:
            victim.kill()
        assert are_gone(victims)
        assert three.metric("heedful_requests_total") >= counted
        assert more_answers()
    assert eventually(lambda: len(front_ends(three)) == 3)
    assert len(three.logged(message="a front end exited with -9; starting another")) == 3
    for gauge in ("requests_running", "requests_waiting", "cache_usage_ratio"):
        assert eventually(lambda: three.metric(f"heedful_{gauge}") == 0)  # noqa: B023


def test_a_frozen_front_end_is_replaced_and_one_signal_drains_them_all(tiny):
    with Server("--model", tiny("t5"), "--front-ends=2", "--stall-seconds=4") as server:
        frozen, _ = front_ends(server)
        frozen.suspend()
        assert are_gone([frozen])
        assert eventually(lambda: len(front_ends(server)) == 2)
        with Client(server.target) as client:
            stream = client.stream([5, 1], min_new_tokens=1000, max_new_tokens=1000)
            next(stream)
            children = front_ends(server)
            for process in (*children, server.process):  # as systemd does
                process.send_signal(signal.SIGTERM)
            list(stream)
        assert len(stream.result.token_ids) == 1000
        assert server.wait() == 0
        assert are_gone(children)


def test_when_the_engines_process_is_killed_calls_fail_clearly_and_nothing_stays(tiny):
    with (
        Server("--model", tiny("t5"), "--front-ends=2", NO_END_FLAG) as server,
        ExitStack() as stack,
    ):
        calls = [stack.enter_context(connected(server)).Generate.future(ENDLESS) for _ in range(8)]
        assert eventually(lambda: server.metric("heedful_requests_running") == 8)
        children = front_ends(server)
        server.process.kill()
        endings = {explained(call.exception())[:2] for call in calls}
        assert endings == {(grpc.StatusCode.UNAVAILABLE, "STOPPED")}
        assert are_gone(children)
