"""Calls of many requests keep to every limit, on a real server with two front ends."""

import random
import threading
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.server import Server, eventually
from heedful import Client, ResourceExhaustedError
from heedful.v1 import inference_pb2 as pb
from tests.server.http.web import send
from tests.server.wire import connected, explained

QUEUE, LIMIT = 16, 3
KEYS = f"one limit=1\nfew limit={LIMIT}\nbulk priority=low\nfree\n"
SENTENCES = [f"The room {'is ' * n}free." for n in range(40)]
DOCUMENT = "\n\n".join(SENTENCES)
ENDLESS = {"min_new_tokens": 1000, "max_new_tokens": 1000, "repair": False}


@pytest.fixture(scope="module")
def shared(tiny, tmp_path_factory):
    (keys := tmp_path_factory.mktemp("keys") / "keys").write_text(KEYS)
    flags = f"--max-queue={QUEUE}", "--front-ends=2", "--threads=1", "--http-port=0"
    with Server("--model", tiny("t5"), "--api-key-file", keys, *flags) as server:
        yield server


@pytest.fixture
def server(shared):
    yield shared
    assert eventually(lambda: not any(gauges(shared).values()))
    assert not shared.logged(level="error")


def gauges(server):
    """All from one scrape, so that they are of one moment."""
    with urllib.request.urlopen(server.metrics_url) as page:
        families = text_string_to_metric_families(page.read().decode())
    found = Counter()
    for sample in (x for family in families for x in family.samples if "priority" in x.labels):
        if (state := sample.name.rpartition("_")[2]) in ("waiting", "running"):
            found[sample.labels["priority"], state] = sample.value
    return found


@contextmanager
def peaks(server):
    """Gives the most that waited at once, and the most of each priority that were in progress."""
    most, done = Counter(), threading.Event()

    def watch():
        while not done.wait(0.02):
            now = gauges(server)
            sums = {x: now[x, "waiting"] + now[x, "running"] for x in ("high", "normal", "low")}
            sums["waiting"] = sum(count for (_, state), count in now.items() if state == "waiting")
            most.update({name: max(0, count - most[name]) for name, count in sums.items()})

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield most
        finally:
            done.set()
        watching.result()


def documents(stub, key, count):
    request = pb.GenerateDocumentRequest(text=DOCUMENT, decoding=ENDLESS)
    metadata = [("authorization", f"Bearer {key}")]
    return [stub.GenerateDocument.future(request, metadata=metadata) for _ in range(count)]


def test_of_sixteen_documents_on_a_key_with_a_limit_of_one_only_one_costs_anything(server):
    before = server.metric("heedful_queue_duration_seconds_count")
    with connected(server) as stub, peaks(server) as most:
        calls = documents(stub, "one", 16)
        assert eventually(lambda: sum(call.done() for call in calls) == 15)
        assert eventually(
            lambda: server.metric("heedful_queue_duration_seconds_count") > before + 1
        )
        assert server.metric("heedful_requests_running") <= 1
        assert {explained(x.exception())[1] for x in calls if x.done()} == {"KEY_LIMIT"}
    assert most["normal"] == 1


def test_a_key_at_its_limit_can_still_tokenize(server):
    with connected(server) as stub, Client(server.target, api_key="one", retry=False) as client:
        ids = client.tokenize("The room is free.")
        calls = documents(stub, "one", 2)
        assert eventually(lambda: any(call.done() for call in calls))
        assert client.tokenize("The room is free.") == ids
        assert [explained(x.exception())[1] for x in calls if x.done()] == ["KEY_LIMIT"]


def test_low_documents_keep_to_the_queue_and_give_way(server):
    with (
        connected(server) as stub,
        Client(server.target, api_key="free", retry=False) as client,
        peaks(server) as most,
        ThreadPoolExecutor(8) as pool,
    ):
        calls = documents(stub, "bulk", 64)
        assert eventually(lambda: gauges(server)["low", "waiting"] == QUEUE)
        urgent = {"priority": "high", "max_new_tokens": 3}
        assert all(pool.map(lambda text: client.generate(text, **urgent).token_ids, SENTENCES))
        assert {explained(x.exception())[1] for x in calls if x.done()} == {"QUEUE_FULL"}
    assert most["waiting"] == QUEUE


@pytest.fixture(scope="module")
def fresh():
    """It serves t5-small, and never runs a request."""
    with Server("--threads=1") as server:
        yield server


@pytest.mark.parametrize("kind", ["document", "batch", "rank"])
def test_a_call_that_cannot_meet_its_deadline_is_refused_before_any_of_it_runs(kind, fresh):
    long = {"min_new_tokens": 1000, "max_new_tokens": 1000, "num_beams": 8}
    with Client(fresh.target, timeout=20) as client:
        call = {
            "document": lambda: client.generate_document(DOCUMENT, **long),
            "batch": lambda: list(client.generate_many(SENTENCES, concurrency=200, **long)),
            "rank": lambda: client.rank([5] * 500, [[5] * 500] * 1000),
        }[kind]
        with pytest.raises(ResourceExhaustedError, match="give it a longer timeout") as caught:
            call()
        assert (caught.value.reason, caught.value.retry_after) == ("QUEUE_TOO_SLOW", None)
        assert fresh.metric("heedful_source_tokens_total") == 0


@pytest.mark.parametrize("seed", range(2))
def test_every_kind_of_call_at_once_passes_no_limit_and_gets_its_own_answer(seed, server):
    short = {"max_new_tokens": 12, "min_new_tokens": 12}

    def over_http(key, path, body):
        while (response := send(server, path, body, authorization=f"Bearer {key}")).status == 429:
            pass
        assert response.status == 200
        return response.json.get("translatedText") or [x["text"] for x in response.json["choices"]]

    def call(key, kind):
        texts, how = SENTENCES[:9], {"priority": "normal" if key == "few" else "low"}
        how |= {"priority": "high"} if key == "free" else {}
        with Client(server.target, api_key=key) as client:
            return {
                "single": lambda: client.generate(texts[3], attention="cross", **short, **how).text,
                "stream": lambda: "".join(x.text for x in client.stream(texts[2], **short, **how)),
                "batch": lambda: [x.text for x in client.generate_many(SENTENCES, **short, **how)],
                "score": lambda: [x.score for x in client.score_many(zip(texts, texts), **how)],  # noqa: B905
                "rank": lambda: [x.score for x in client.rank(texts[0], [[9] * 900] * 5, **how)],
                "repair": lambda: (
                    client.generate(
                        " ".join(texts[:4]), repair=True, task="translate", **short, **how
                    ).text
                ),
                "document": lambda: client.generate_document(DOCUMENT, **short, **how).text,
                "prompts": lambda: over_http(
                    key, "/v1/completions", {"prompt": texts, **short, **how}
                ),
            }[kind]()

    kinds = "single", "stream", "batch", "score", "rank", "repair", "document", "prompts"
    expected, rng = {kind: call("free", kind) for kind in kinds}, random.Random(seed)
    plan = [(key, kind) for key in ("few", "bulk", "free") for kind in kinds] * 2
    rng.shuffle(plan)
    with peaks(server) as most, ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda x: call(*x), plan))
    assert answers == [expected[kind] for _, kind in plan]
    assert 0 < most["normal"] <= LIMIT  # Only the key with that limit calls at this priority.
    assert 0 < most["waiting"] <= QUEUE


@pytest.mark.parametrize("where", ["", "input", "decoding", "output.attention", "token_ids"])
def test_an_option_that_the_server_does_not_know_is_refused(where, server):
    part = request = pb.GenerateRequest(
        token_ids={"ids": [5, 1]}, output={"attention": {"cross": 1}}
    )
    for name in filter(None, where.split(".")):
        part = getattr(part, name)
    part.MergeFromString(b"\x98\x06\x01")  # field 99 is true
    with connected(server) as stub:
        error = stub.Generate.future(
            request, metadata=[("authorization", "Bearer free")]
        ).exception()
    code, reason, message = explained(error)
    assert (code, reason) == (grpc.StatusCode.INVALID_ARGUMENT, "INVALID_OPTION")
    assert message.startswith(f"{where or 'the request'} has field number 99, which this server")
