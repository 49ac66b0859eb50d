"""`encode` and `encode_many`, on both clients."""

import asyncio
import dataclasses
import pickle

import grpc
import numpy as np
import pytest

from heedful import AsyncClient, Client, InvalidArgumentError
from heedful.v1 import inference_pb2 as pb
from tests.client.fake import LOADING, Fake, item_error
from tests.client.support import DE, SENTENCES, STUDENT, STUDENT_IDS


def test_an_encoding_is_frozen_and_pickles_and_its_states_are_writable():
    with Fake(LOADING) as fake, Client(fake.target) as client:
        encoding = client.encode("abc")
    assert repr(encoding) == "Encoding(states=float32[3, 2], model='fake')"
    with pytest.raises(dataclasses.FrozenInstanceError):
        encoding.model = "other"
    encoding.states[0] = 0
    copy = pickle.loads(pickle.dumps(encoding))
    assert copy.states.tolist() == [[0, 0], [98, 1], [99, 2]]
    assert (copy.source_text, copy.source_token_ids) == ("abc", [97, 98, 99])


def test_pooling_may_be_positional_and_the_options_of_outputs_are_refused():
    with Fake() as fake, Client(fake.target) as client:
        assert client.encode("ac", "mean", prefix="p", priority="low").states.tolist() == [98, 0.5]
        with pytest.raises(InvalidArgumentError, match="pooling must be 'mean', not 'max'"):
            client.encode("a", "max")
        with pytest.raises(TypeError, match="unknown option 'num_beams'"):
            client.encode_many(["a"], num_beams=2)
    assert fake.requests == [
        pb.EncodeRequest(
            text="ac", input={"prefix": "p"}, priority=pb.PRIORITY_LOW, pooling=pb.POOLING_MEAN
        )
    ]


def many(target, sources, **options):
    with Client(target) as client:
        return list(client.encode_many(sources, **options))


def many_async(target, sources, **options):
    async def main():
        async with AsyncClient(target) as client:
            return [x async for x in client.encode_many(sources, **options)]

    return asyncio.run(main())


@pytest.mark.parametrize("run", [many, many_async])
def test_many_come_in_order_and_only_a_refused_one_is_sent_again(run):
    busy = item_error(grpc.StatusCode.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=1)
    wrong = item_error(grpc.StatusCode.INVALID_ARGUMENT, "BAD")
    with Fake([{0: busy}], [{0: wrong}]) as fake:
        bad, *good = run(fake.target, [*"abc"], pooling="mean", return_errors=True, concurrency=1)
    assert bad.reason == "BAD"
    assert [(x.source_text, x.states.tolist()) for x in good] == [("b", [98, 0]), ("c", [99, 0])]
    assert [source.text for x in fake.requests for source in x.sources] == [*"aabc"]


def test_a_real_model_gives_a_state_for_each_token_and_their_mean(client):
    encoding = client.encode(STUDENT, prefix=DE, request_id="mine")
    assert (encoding.states.shape, encoding.states.dtype) == ((12, 512), np.float32)
    assert (encoding.source_token_ids, encoding.request_id) == (STUDENT_IDS, "mine")
    result = client.generate(STUDENT, prefix=DE)
    for name in ("source_text", "source_tokens", "source_spans", "truncated", "model", "revision"):
        assert getattr(encoding, name) == getattr(result, name)
    pooled = client.encode(STUDENT_IDS, "mean")
    np.testing.assert_allclose(pooled.states, encoding.states.mean(axis=0), atol=1e-5)
    assert pooled.source_text is None


def test_a_real_batch_equals_single_calls(server):
    async def alone():
        async with AsyncClient(server.target) as client:
            return [await client.encode(text) for text in SENTENCES]

    *together, blank = many(server.target, [*SENTENCES, " "], return_errors=True)
    assert blank.reason == "EMPTY_INPUT"
    for one, other in zip(together, asyncio.run(alone()), strict=True):
        np.testing.assert_allclose(one.states, other.states, atol=1e-5)
