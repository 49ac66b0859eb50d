"""Constraints, alternatives and masked heads, from the SDK to a real model and back."""

import json
import re

import numpy as np
import pytest

from heedful import InvalidArgumentError
from tests.client.support import DE, GERMAN, GERMAN_IDS, STUDENT

QUESTION = "question: When did the bridge open? context: "
PASSAGE = "The bridge has 4 lanes. It opened in 1932."


def test_choices_come_as_rank_orders_them(client):
    choices = ["Gute Nacht.", GERMAN, "Ich bin müde."]
    ranked = sorted(client.rank(STUDENT, choices, prefix=DE), key=lambda x: -x.score)
    result = client.generate(STUDENT, prefix=DE, choices=choices, num_return_sequences=3)
    assert [x.text for x in result.hypotheses] == [x.text for x in ranked]


@pytest.mark.parametrize(
    "pattern",
    [
        re.compile(r"ICH BIN \w+\.", re.IGNORECASE | re.ASCII),
        re.compile(r"(?i)ICH BIN \w+\."),
        re.compile(r"Ich \s bin \s \w+ \.  # who (", re.VERBOSE),
    ],
)
def test_a_compiled_pattern_means_to_the_server_what_it_means_to_python(client, pattern):
    assert client.generate(STUDENT, prefix=DE, regex=pattern).text == GERMAN


def test_a_streamed_record_has_its_keys_in_the_order_of_the_schema(client):
    properties = {"z": {"type": "boolean"}, "a": {"enum": ["x", "y"]}}
    schema = {"type": "object", "properties": properties, "required": ["z", "a"]}
    with client.stream(STUDENT, json_schema=schema | {"additionalProperties": False}) as stream:
        text = "".join(piece.text for piece in stream)
    assert (list(json.loads(text)), text) == (["z", "a"], stream.result.text)
    assert "constraint" in [warning.kind for warning in stream.result.warnings]


def test_an_extracted_span_counts_from_the_source_and_no_match_fails_only_its_own(client):
    options = {"prefix": QUESTION, "extractive": True, "regex": r"\d{4}", "return_errors": True}
    found, missing = client.generate_many([PASSAGE, "It never opened."], **options)
    assert PASSAGE[slice(*found.extracted)] == found.text == "1932"
    assert isinstance(missing, InvalidArgumentError)
    assert missing.reason == "NO_MATCH"


def test_the_first_alternative_is_the_greedy_token(client):
    for result in (
        client.generate(STUDENT, prefix=DE, top_logprobs=3),
        client.score(STUDENT, GERMAN, prefix=DE, top_logprobs=3),
        client.rank(STUDENT, [GERMAN], prefix=DE, top_logprobs=3)[0],
        client.generate_document(STUDENT, prefix=DE, top_logprobs=3).sentences[0],
    ):
        assert [len(step) for step in result.top_logprobs] == [3] * len(GERMAN_IDS)
        firsts = [step[0] for step in result.top_logprobs]
        assert [(x.token_id, x.token) for x in firsts] == [
            *zip(GERMAN_IDS, result.tokens, strict=True)
        ]
        assert [x.logprob for x in firsts] == pytest.approx(result.logprobs, abs=1e-4)


def test_without_cross_attention_the_source_makes_no_difference(client):
    mask = {"cross": np.argwhere(np.ones((6, 8)))}
    one, other = (client.score(text, GERMAN, mask_heads=mask) for text in (STUDENT, PASSAGE))
    assert one.logprobs == pytest.approx(other.logprobs, abs=1e-4)


def test_maps_come_with_their_ids_and_log_probabilities(client):
    result = client.generate(STUDENT, prefix=DE, attention="cross")
    maps = result.attention
    assert (maps.token_ids, maps.source_token_ids) == (GERMAN_IDS, result.source_token_ids)
    assert maps.logprobs == client.generate(STUDENT, prefix=DE, logprobs=True).logprobs
