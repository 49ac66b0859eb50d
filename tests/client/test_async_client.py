import asyncio
from contextlib import aclosing

import pytest

import heedful
from benchmarks.harness.server import eventually
from heedful import AsyncClient, Client
from tests.client.support import (
    DE,
    ENDLESS,
    GERMAN,
    GERMAN_IDS,
    SENTENCES,
    STUDENT,
    STUDENT_IDS,
    is_busy,
    tokens_generated_once_idle,
)


def run(target, scenario):
    client = AsyncClient(target)  # made before there is a loop

    async def main():
        async with client:
            return await scenario(client)

    return asyncio.run(main())


def test_both_clients_have_the_same_calls():
    def calls(kind):
        return {name for name in vars(kind) if not name.startswith("_")}

    assert calls(AsyncClient) == calls(Client)


def test_single_calls(server, client):
    async def scenario(aio):
        assert (await aio.generate(STUDENT, prefix=DE)).text == GERMAN
        assert len((await aio.score(STUDENT_IDS, GERMAN)).logprobs) == len(GERMAN_IDS)
        assert (await aio.generate_document(STUDENT, prefix=DE)).text == GERMAN
        assert await aio.tokenize(DE + STUDENT) == STUDENT_IDS
        assert await aio.detokenize(GERMAN_IDS) == GERMAN
        assert await aio.models() == client.models()

    run(server.target, scenario)


def test_errors_are_the_sdks_own(server, nowhere):
    with pytest.raises(heedful.InvalidArgumentError, match="40000") as caught:
        run(server.target, lambda aio: aio.generate([40000, 1]))
    assert caught.value.reason
    assert caught.value.request_id
    with pytest.raises(heedful.UnavailableError, match="`heedful-server`"):
        run(nowhere, lambda aio: anext(aio.stream(STUDENT)))


def test_many_takes_plain_and_asynchronous_iterables(server, client):
    async def pairs():
        yield STUDENT, GERMAN
        yield [], GERMAN

    async def scenario(aio):
        texts = [result.text async for result in aio.generate_many(SENTENCES, prefix=DE)]
        assert texts == [client.generate(DE + sentence).text for sentence in SENTENCES]
        good, bad = [outcome async for outcome in aio.score_many(pairs(), return_errors=True)]
        assert good.token_ids == GERMAN_IDS
        assert isinstance(bad, heedful.InvalidArgumentError)

    run(server.target, scenario)


def test_closing_many_cancels_its_calls(server):
    async def sources():
        yield DE + STUDENT
        await asyncio.to_thread(eventually, lambda: is_busy(server))
        running.set()

    async def scenario(aio):
        async with aclosing(aio.generate_many(sources(), **ENDLESS)) as results:
            reader = asyncio.ensure_future(anext(results))
            await running.wait()
            reader.cancel()
            await asyncio.wait([reader])
        return await asyncio.to_thread(tokens_generated_once_idle, server)

    running = asyncio.Event()
    before = tokens_generated_once_idle(server)
    assert run(server.target, scenario) - before < ENDLESS["min_new_tokens"]


def test_a_stream_ends_with_its_result_and_maps(server):
    async def scenario(aio):
        stream = aio.stream(DE + STUDENT, attention="cross")
        assert "".join([piece.text async for piece in stream]) == GERMAN
        assert stream.result.attention.cross.shape == (6, 8, 5, 12)

    run(server.target, scenario)


@pytest.mark.parametrize("cancelled", ["stream", "reader"])
def test_cancelling_a_stream_ends_its_reader_and_the_reverse(server, cancelled):
    async def scenario(aio):
        stream = aio.stream(DE + STUDENT, **ENDLESS)
        reading = asyncio.Event()

        async def read():
            async for _ in stream:
                reading.set()

        reader = asyncio.create_task(read())
        await reading.wait()
        (stream if cancelled == "stream" else reader).cancel()
        await asyncio.wait([reader])
        assert reader.cancelled() if cancelled == "reader" else reader.exception() is None
        with pytest.raises(heedful.CancelledError):
            _ = stream.result

    run(server.target, scenario)
