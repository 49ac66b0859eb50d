"""Arbitrary messages, built from the contract's own descriptors, sent to a real server."""

import math
import random
from collections import Counter
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from benchmarks.harness.server import Server
from heedful.v1 import inference_pb2 as pb
from tests.server.wire import connected, explained

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]
MANUAL = (Path(__file__).parents[3] / "docs/api.md").read_text()
FAMILIES = ("t5", "bart", "marian", "mbart")
MOST_TOKENS = 12

TEXTS = ["The room is free.", "Bus 12 was late.\n\nWe waited.", "출구 {x}", "a", "e\u0301 😀"]
ODD_TEXTS = ["", " \n", "\0", "</s>", "<extra_id_0>", ">>fr<<", "\u200b", "word " * 300, "en_XX"]
VALUES = {  # ordinary ones, and odd ones
    FieldDescriptor.TYPE_STRING: (TEXTS, ODD_TEXTS),
    FieldDescriptor.TYPE_INT32: ([1, 1, 2, 3], [0, -1, -3, 16, 17, 40_000, 2**31 - 1, -(2**31)]),
    FieldDescriptor.TYPE_UINT64: ([0, 7], [2**63, 2**64 - 1]),
    FieldDescriptor.TYPE_DOUBLE: (
        [0.5, 1],
        [0, -1, 50, -50, 1e-6, 1e6, 1e-300, 1e300, math.inf, -math.inf, math.nan],
    ),
    FieldDescriptor.TYPE_BOOL: ([True], [False]),
    FieldDescriptor.TYPE_ENUM: ([1, 2], [0, 3, 99, -1]),
}
# Most requests need these to get anywhere, and go nowhere with those.
USUAL = {"sources", "pairs", "text", "target_text", "decoding", "output", "cross", "ids", "values"}
USUAL |= {"candidates"}
RARE = {"source_language", "target_language", "temperature", "top_k", "top_p"}


def arbitrary(descriptor, rng):
    def value(field):
        if field.message_type:
            return arbitrary(field.message_type, rng)
        if field.name == "model" and rng.random() < 0.97:
            return rng.choice(FAMILIES)
        return rng.choice(VALUES[field.type][rng.random() < 0.15])

    def values(field):
        items = range(rng.randrange(4))
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, entry = field.message_type.fields
            return {value(key): value(entry) for _ in items}
        return [value(field) for _ in items]

    chances = dict.fromkeys(USUAL | {"model"}, 0.9) | dict.fromkeys(RARE, 0.05)
    return {
        field.name: values(field) if field.is_repeated else value(field)
        for field in descriptor.fields
        if rng.random() < chances.get(field.name, 0.2)
    }


def check(result):
    assert result.hypotheses
    assert len(result.source_token_ids) == len(result.source_tokens) == len(result.source_spans)
    for hypothesis in result.hypotheses:
        tokens = len(hypothesis.token_ids)
        assert 0 < tokens == len(hypothesis.tokens) <= MOST_TOKENS
        assert len(hypothesis.logprobs) in (0, tokens)
        assert all(-math.inf < logprob <= 1e-5 for logprob in hypothesis.logprobs)
        assert not math.isnan(hypothesis.score)
        weights = hypothesis.cross_attention.weights
        if weights.data:
            assert weights.shape[2:] == [tokens, len(result.source_tokens)]
            dtype = "<f2" if weights.dtype == pb.DATA_TYPE_FLOAT16 else "<f4"
            rows = np.frombuffer(weights.data, dtype).reshape(weights.shape)
            np.testing.assert_allclose(rows.sum(-1, dtype=np.float32), 1, atol=2e-3)


def check_states(encoding):
    states = np.frombuffer(encoding.states.data, "<f4").reshape(encoding.states.shape)
    assert states.shape[:-1] in ((), (len(encoding.source_token_ids),))
    assert states.size
    assert np.isfinite(states).all()


@pytest.fixture(scope="module")
def stub(tiny):
    models = [f"--model={family}={tiny(family)}" for family in FAMILIES]
    flags = *models, "--max-new-tokens", MOST_TOKENS, "--threads=1"
    unlimited = [("grpc.max_receive_message_length", -1)]
    with Server(*flags) as server, connected(server, options=unlimited) as opened:
        yield opened


@pytest.mark.parametrize("method", SERVICE.methods_by_name)
def test_any_message_gets_a_sound_reply_or_a_documented_status(method, stub):
    descriptor, rng, ends = SERVICE.methods_by_name[method], random.Random(method), Counter()
    kind = GetMessageClass(descriptor.input_type)
    replies = GetMessageClass(descriptor.output_type).FromString
    send = stub.channel.unary_stream(f"/{SERVICE.full_name}/{method}", None, replies)
    for _ in range(250):
        data = bytearray(kind(**arbitrary(descriptor.input_type, rng)).SerializeToString())
        if data and rng.random() < 0.1:
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            events = list(send(bytes(data)))
        except grpc.RpcError as error:
            code, reason, message = explained(error)
            assert code.name in ("INVALID_ARGUMENT", "NOT_FOUND"), (message, kind.FromString(data))
            assert f"`{reason}`" in MANUAL
            ends[reason] += 1
            continue
        ends["OK"] += 1
        for event in events:
            for result in getattr(event, "results", ()):
                check(result)
            for part in getattr(event, "sentences", getattr(event, "items", [event])):
                if hasattr(part, "result") and part.HasField("result"):
                    check(part.result)
                elif hasattr(part, "encoding") and part.HasField("encoding"):
                    check_states(part.encoding)
                elif hasattr(part, "error"):
                    assert part.error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert ends["OK"] >= 30, ends
