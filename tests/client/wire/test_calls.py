import json
import re
from types import MappingProxyType

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

from heedful import AttentionSpec, Client, DocumentOptions, GenerateOptions, InvalidArgumentError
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
        calls.encode(high)("a"),
        calls.encode(high).batch([]),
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
        ({"choices": "ab"}, "choices must be a list of texts, not str"),
        ({"choices": {"a", "b"}}, "choices must be a list of texts, not set"),
        ({"choices": ["a", 1]}, "choices[1] must be a str, not int"),
        ({"regex": 5}, "regex must be a str, not int"),
        ({"regex": re.compile(b"a")}, "the pattern of regex must be a str, not bytes"),
        ({"json_schema": [1]}, "json_schema must be a dict or JSON text, not list"),
        ({"json_schema": {"enum": {1}}}, "json_schema cannot be written as JSON: it holds a set"),
        ({"json_schema": {"maximum": float("inf")}}, "json_schema cannot be written as JSON"),
        ({"json_schema": {"const": "\ud800"}}, "json_schema has a lone surrogate"),
        ({"extractive": "yes"}, "extractive must be True or False, not str"),
        ({"top_logprobs": True}, "top_logprobs must be an integer, not bool"),
        ({"mask_heads": [(0, 1)]}, "mask_heads must be a dict such as {'cross': [(layer, head)]}"),
        ({"mask_heads": {"self": []}}, "mask_heads has the key 'self'; it takes 'cross', "),
        ({"mask_heads": {"cross": (0, 1)}}, "mask_heads['cross'][0] must be a pair, (layer, head)"),
        ({"mask_heads": {"cross": [(0, 1, 2)]}}, "must be a pair, (layer, head), not [0, 1, 2]"),
        ({"mask_heads": {"cross": np.ones((1, 2))}}, "[0][0] must be an integer, not float"),
        ({"timeout": float("nan")}, "timeout must be a number of seconds"),
    ],
)
def test_a_value_that_the_wire_cannot_carry_is_named(arguments, message):
    with pytest.raises(InvalidArgumentError, match=re.escape(message)):
        wire(**arguments)


def test_choices_keep_their_order_and_an_empty_list_is_sent():
    assert wire(choices=np.array(["b", "a"]))["decoding"] == {"choices": {"values": ["b", "a"]}}
    assert wire(choices=[])["decoding"] == {"choices": {}}


@pytest.mark.parametrize(
    ("pattern", "sent"),
    [
        ("", ""),
        (re.compile(r"\d+"), r"\d+"),
        (re.compile("a.", re.IGNORECASE | re.DOTALL), "(?is)a."),
        (re.compile("a # one (", re.VERBOSE), "(?x)a # one ("),
    ],
)
def test_a_compiled_pattern_keeps_its_flags(pattern, sent):
    assert wire(regex=pattern)["decoding"] == {"regex": sent}


def test_a_schema_is_sent_as_text_with_its_keys_in_order():
    properties = MappingProxyType({"zoë": {"enum": np.arange(2)}, "a": {}})
    sent = wire(json_schema=MappingProxyType({"properties": properties}))["decoding"]["json_schema"]
    assert sent == json.dumps(
        {"properties": {"zoë": {"enum": [0, 1]}, "a": {}}}, ensure_ascii=False
    )
    assert wire(json_schema=" {} ")["decoding"] == {"json_schema": " {} "}


def test_heads_may_be_pairs_or_an_array_on_every_call_that_computes():
    mask = {"cross": [(np.int64(2), -1)], "decoder": np.array([[1, 3], [4, 5]]), "encoder": []}
    options = {"mask_heads": mask, "top_logprobs": 3}
    expected = pb.OutputOptions(
        top_logprobs=3,
        mask_heads={
            "cross": [{"layer": 2, "head": -1}],
            "decoder": [{"layer": 1, "head": 3}, {"layer": 4, "head": 5}],
        },
    )
    for call in (
        calls.generate(options)("a"),
        calls.score(options).batch([]),
        calls.rank("a", ["b"], options),
        calls.document("a", options),
    ):
        assert call.request.output == expected


@pytest.mark.parametrize("name", ["choices", "regex", "json_schema", "extractive"])
def test_a_document_takes_no_constraint(name):
    assert name not in DocumentOptions.__annotations__
    with pytest.raises(TypeError, match=f"'{name}'; it is for generate, stream and generate_many"):
        calls.document("a", {name: "a"})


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
