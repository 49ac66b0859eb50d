import re

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

from heedful import AttentionSpec, Client, GenerateOptions, InvalidArgumentError
from heedful._wire import calls
from heedful.v1 import inference_pb2 as pb


def wire(source="a", **options):
    request = calls.generate(options)(source).request
    return MessageToDict(request, preserving_proto_field_name=True)


def test_every_field_of_the_contract_is_an_option():
    messages = (pb.InputOptions, pb.OutputOptions, pb.DecodingOptions)
    fields = {field.name for message in messages for field in message.DESCRIPTOR.fields}
    assert set(GenerateOptions.__annotations__) ^ fields == {
        "model",
        "priority",
        "timeout",
        "request_id",
        "target_prefix_ids",
    }


def test_none_is_the_same_as_leaving_an_option_out():
    assert wire(**dict.fromkeys(GenerateOptions.__annotations__)) == {"text": "a"}


def test_zero_false_and_empty_are_sent():
    sent = wire([], top_k=0, do_sample=False, bad_words_ids=[], early_stopping=False)
    assert sent == {
        "token_ids": {},
        "decoding": {
            "top_k": 0,
            "do_sample": False,
            "bad_words_ids": {},
            "early_stopping": "EARLY_STOPPING_FALSE",
        },
    }


def test_every_call_that_computes_carries_its_priority():
    high = {"priority": "high"}
    made = [
        calls.generate(high)("a"),
        calls.generate(high).batch([]),
        calls.score(high)(("a", "b")),
        calls.score(high).batch([]),
        calls.stream("a", high),
        calls.document("a", high),
    ]
    assert {call.request.priority for call in made} == {pb.PRIORITY_HIGH}


def test_numpy_scalars_and_the_widest_seed_are_accepted():
    sent = wire(top_k=np.int64(3), top_p=np.float32(0.5), do_sample=np.True_, seed=2**64 - 1)
    assert sent["decoding"] == {"top_k": 3, "top_p": 0.5, "do_sample": True, "seed": str(2**64 - 1)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": None}, "source must be text or a list of ids, not NoneType"),
        ({"source": b"abc"}, "source must be text or a list of ids, not bytes"),
        ({"source": ["a", "b"]}, "for several, use generate_many or score_many"),
        ({"source": [5, "b"]}, "source[1] must be an integer, not str"),
        ({"source": np.ones(2)}, "source[0] must be an integer, not float"),
        ({"source": np.ones((1, 2), int)}, "source[0] must be an integer, not list"),
        ({"source": [5, 2**31]}, "source[1] is 2147483648, which is outside"),
        ({"source": "ab\udc80"}, "source has a lone surrogate, U+DC80, at position 2"),
        ({"prefix": "\ud800"}, "prefix has a lone surrogate"),
        ({"model": 3}, "model must be a str, not int"),
        ({"num_beams": "4"}, "num_beams must be an integer, not str"),
        ({"num_beams": 4.0}, "num_beams must be an integer, not float"),
        ({"num_beams": True}, "num_beams must be an integer, not bool"),
        ({"seed": -1}, "seed is -1, which is outside 0 to"),
        ({"top_p": "0.9"}, "top_p must be a number, not str"),
        ({"do_sample": "false"}, "do_sample must be True or False, not str"),
        ({"early_stopping": "yes"}, "early_stopping must be True or False or 'never'"),
        ({"bad_words_ids": [1, 2]}, "bad_words_ids[0] must be a list of integers, not int"),
        ({"attention": True}, "attention must be 'cross', 'all' or an AttentionSpec"),
        ({"attention": AttentionSpec(layers=-1)}, "attention.layers must be a list of integers"),
        ({"attention": AttentionSpec(dtype="int8")}, "must be 'float32' or 'float16'"),
        ({"priority": "urgent"}, "priority must be 'low' or 'normal' or 'high', not 'urgent'"),
        ({"source": [5, True]}, "source[1] must be an integer, not bool"),
        ({"timeout": float("nan")}, "timeout must be a number of seconds"),
    ],
)
def test_a_value_that_the_wire_cannot_carry_is_named(arguments, message):
    with pytest.raises(InvalidArgumentError, match=re.escape(message)):
        wire(**arguments)


def test_an_unknown_option_gets_a_suggestion_or_the_known_ones():
    with pytest.raises(TypeError, match="'temprature'; did you mean 'temperature'"):
        wire(temprature=1.0)
    with pytest.raises(
        TypeError, match="'num_beams'; this call takes timeout, request_id, model, prefix"
    ):
        calls.score({"num_beams": 2})


def test_a_url_is_not_a_target():
    with pytest.raises(InvalidArgumentError, match="HOST:PORT"):
        Client("http://localhost:50051")
