import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import heedful
from benchmarks.harness.server import eventually
from heedful import AsyncClient, Client
from heedful._transport import retries
from tests.client.fake import DRAINING, LOADING, OVERLOADED, Fake, hang


@pytest.fixture(params=["list", "commas", "one name"])
def replicas(request):
    """Two servers, and a target that names both."""
    with Fake() as a, Fake() as b:
        both = f"{a.target}, {b.target}"
        # After resolving a name, gRPC treats its addresses just as it does these.
        name = f"ipv4:{a.target},{b.target}"
        yield a, b, {"list": [a.target, b.target], "commas": both, "one name": name}[request.param]


def shares(client, *servers):
    """How many of ten calls reach each server."""
    before = [len(server.calls) for server in servers]
    assert [client.generate(str(i)).text for i in range(10)] == list("0123456789")
    return [len(server.calls) - count for server, count in zip(servers, before, strict=True)]


def test_calls_are_spread_over_the_replicas_that_are_serving(replicas):
    a, b, target = replicas
    with Client(target) as client:
        assert eventually(lambda: shares(client, a, b) == [5, 5])
        a.always = DRAINING
        a.announce(serving=False)
        assert eventually(lambda: shares(client, a, b) == [0, 10])
        a.always = None
        a.announce(serving=True)
        assert eventually(lambda: shares(client, a, b) == [5, 5])


def test_an_overloaded_replica_passes_its_calls_on(replicas):
    a, b, target = replicas
    a.always = OVERLOADED
    with Client(target) as client:
        assert shares(client, b) == [10]


def test_a_replica_that_dies_loses_no_call_of_any_thread(replicas):
    a, _, target = replicas
    a.always = hang
    texts = [str(i) for i in range(40)]

    def many():
        return [result.text for result in client.generate_many(texts, concurrency=4)]

    with Client(target) as client, ThreadPoolExecutor(4) as pool:
        results = [pool.submit(many), pool.submit(many)]
        singles = pool.map(client.generate, texts)
        assert eventually(lambda: a.calls)
        a.stop()
        assert [result.text for result in singles] == texts
        assert [result.result() for result in results] == [texts, texts]


def test_the_asyncio_client_spreads_calls_too(replicas):
    a, b, target = replicas

    async def main():
        async with AsyncClient(target) as client, asyncio.timeout(30):
            while not (a.calls and b.calls):
                await client.generate("a")
            await asyncio.to_thread(a.stop)
            return [result.text async for result in client.generate_many(list("abcd"))]

    assert asyncio.run(main()) == list("abcd")


@pytest.mark.parametrize("form", ["dns:///localhost:{port}", "{nowhere},127.0.0.1:{port}"])
def test_a_loading_replica_is_not_taken_for_an_absent_one(form, nowhere, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0)
    monkeypatch.setattr(retries, "RESTART_PATIENCE", 0)
    with Fake(LOADING, LOADING) as server:
        server.announce(serving=False)
        with Client(form.format(port=server.port, nowhere=nowhere)) as client:
            assert client.generate("a").text == "a"


@pytest.mark.parametrize("target", [[], "", "a:1,", ["a:1", 2], None, ["https://a"]])
def test_a_bad_target_is_refused(target):
    with pytest.raises(heedful.InvalidArgumentError, match="target must be"):
        Client(target)
