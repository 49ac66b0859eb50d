"""Random walks through the masks, judged by `re` and `jsonschema`, on every kind of tokenizer."""

import json
import random
import re

import jsonschema
import numpy as np
import pytest

from heedful_model.constraints.matcher import Matcher
from heedful_model.constraints.passage import Passage
from heedful_model.constraints.pattern import read_pattern
from heedful_model.constraints.schema import schema_grammar
from heedful_model.errors import InputError
from tests.local import T5
from tests.model.constraints.samples import random_pattern, random_schema
from tests.tiny import ENGLISH, FAMILIES, FOREIGN

pytestmark = pytest.mark.filterwarnings("ignore:Possible set:FutureWarning")


@pytest.fixture(params=["t5", "bart", "marian", "nllb", "byt5"])
def served(request, local, tiny):
    return local(tiny(request.param)).served


@pytest.fixture
def t5(local):
    return local(T5).served


def matcher_of(served, grammar):
    return Matcher(served.vocabulary.compiled(grammar))


def allowed(matcher, state):
    bits = np.unpackbits(np.frombuffer(matcher.mask(state), np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def walk(served, grammar, rng):
    """The text of a random output. No mask may be empty, or differ from `allows`."""
    matcher, size = matcher_of(served, grammar), served.limits.vocab_size
    state = matcher.start
    for _ in range(400):
        tokens = allowed(matcher, state)
        for token in (*rng.sample(range(size), 3), *range(4)):
            assert matcher.allows(state, token) == (token in tokens)
        if (token := rng.choice(tokens)) in served.info.defaults.end_tokens:
            return matcher.text(matcher.finished(state)[0])
        state = matcher.advance(state, token)
    raise AssertionError(f"no end to {grammar}")


def test_every_walk_matches_its_pattern(served):
    rng = random.Random(0)
    for _ in range(60):
        pattern = random_pattern(rng)
        text = walk(served, read_pattern(pattern).grammar("regex"), rng)
        assert re.fullmatch(pattern, text, re.ASCII), (pattern, text)


def test_every_walk_is_json_that_its_schema_accepts(served):
    rng = random.Random(0)
    for _ in range(25):
        schema = random_schema(rng)
        text = walk(served, schema_grammar(json.dumps(schema)), rng)
        jsonschema.validate(json.loads(text), schema)


def test_a_pattern_accepts_exactly_what_python_does(t5):
    rng, letters, verdicts = random.Random(1), "abekKZ7 .,-{}<&\n\vé٣Ö\u212a\xa0", []
    for _ in range(150):
        pattern = random_pattern(rng, depth=1)
        matcher = matcher_of(t5, read_pattern(pattern).grammar("regex"))
        for _ in range(60):
            text = "".join(rng.choices(letters, k=rng.randrange(4)))
            verdicts.append(matcher.accepts(text))
            assert verdicts[-1] == bool(re.fullmatch(pattern, text, re.ASCII)), (pattern, text)
    assert sum(verdicts) > 200


@pytest.mark.parametrize("family", [*FAMILIES, "byt5"])
def test_the_tokenizers_own_ids_for_a_text_are_allowed(family, local, tiny):
    served = local(tiny(family)).served
    for text in (*ENGLISH[:4], *FOREIGN[:4]):
        matcher = matcher_of(served, read_pattern(re.escape(text)).grammar("regex"))
        ids = served.tokenizer.encode_target(text)
        if served.tokenizer.unknown_id in ids and not any(map(served.vocabulary.lacks, text)):
            continue  # Marian's SentencePiece for targets lacks some of what its vocabulary has.
        readings = matcher.finished(matcher.after(ids))
        assert readings, served.tokenizer.tokens(ids)
        assert matcher.text(readings[0]) == text


@pytest.mark.parametrize(
    "record",
    [
        {"a": {"b": 1}, "c": 2},
        {"a": {"b": {"c": {"d": "x"}}}},
        [{"a": 1}, {"a": 2}],
        {"a": {}, "b": [{}]},
        {"said": 'a "b" c', "n": 1},
    ],
    ids=json.dumps,
)
def test_t5s_unknown_tokens_are_read_as_the_characters_that_it_was_trained_on(record, t5):
    def schema_of(value):
        if isinstance(value, dict):
            properties = {name: schema_of(item) for name, item in value.items()}
            return {"type": "object", "properties": properties, "required": list(value)}
        return {"type": "array", "items": schema_of(value[0])} if isinstance(value, list) else {}

    ids = t5.tokenizer.encode_target(json.dumps(record))
    matcher = matcher_of(t5, schema_grammar(json.dumps(schema_of(record))))
    assert t5.tokenizer.unknown_id in ids
    assert matcher.text(matcher.finished(matcher.after(ids))[0]) == json.dumps(record)


def test_the_unknown_token_is_allowed_only_where_it_could_stand_for_something(t5):
    def allows_it(pattern, before=()):
        matcher = matcher_of(t5, read_pattern(pattern).grammar("regex"))
        return unknown in allowed(matcher, matcher.after(before))

    unknown = t5.tokenizer.unknown_id
    assert [allows_it(x) for x in (r"\d+", "[a-zä]+", "a<", "<a", ".+")] == [0, 0, 0, 1, 1]
    assert not allows_it(".+", [unknown])


def test_an_object_gets_no_unlisted_keys_unless_its_schema_speaks_of_them(t5):
    listed, text = {"properties": {"a": {}}}, '{"a": 1, "b": 2}'
    opened = [
        listed | {"additionalProperties": True},
        listed | {"required": ["b"]},
        {"allOf": [listed, {"properties": {"b": {}}}]},
        {"$defs": {"x": listed}, "$ref": "#/$defs/x", "required": ["b"]},
    ]
    verdicts = [
        matcher_of(t5, schema_grammar(json.dumps(x))).accepts(text) for x in (listed, *opened)
    ]
    assert verdicts == [False, True, True, True, True]


def test_a_schema_cannot_loosen_the_layout_or_the_checks(t5):
    loose = {"x-guidance": {"whitespace_flexible": True, "lenient": True}}
    matcher = matcher_of(t5, schema_grammar(json.dumps(loose)))
    assert [matcher.accepts(x) for x in ("[1, 2]", "[1,2]", "[1,  2]")] == [True, False, False]
    with pytest.raises(InputError, match="uniqueItems"):
        matcher_of(t5, schema_grammar(json.dumps(loose | {"uniqueItems": True})))


def test_the_longest_chain_of_references_does_not_overflow_the_stack(t5):
    def link(index):
        schema = {"$ref": f"#/$defs/{index + 1}"}
        for _ in range(100):
            schema = {"items": schema}
        return schema

    chain = {str(index): link(index) for index in range(19)} | {"19": {}}
    assert matcher_of(
        t5, schema_grammar(json.dumps({"$defs": chain, "$ref": "#/$defs/0"}))
    ).accepts("[]")


def test_grammars_are_kept_in_a_bounded_cache(t5):
    grammars = [read_pattern(f"a{number}").grammar("regex") for number in range(200)]
    compiled = list(map(t5.vocabulary.compiled, grammars))
    assert t5.vocabulary.compiled(grammars[-1]) is compiled[-1]
    assert t5.vocabulary.compiled(grammars[0]) is not compiled[0]


TEXT = "Total:  $1,284.50 (e\u0301te\u0301), don't\npay 東京都 in 2024-03."


@pytest.mark.parametrize(
    ("run", "is_whole"),
    [
        *[
            (x, True)
            for x in ("1,284.50", "$1,284.50", "Total:  $", "e\u0301te\u0301", "京都", "03.")
        ],
        *[(x, False) for x in ("284.50", "1,284", "otal", "e\u0301te", " pay", "pay ", "", "202")],
    ],
)
def test_a_span_is_a_run_of_whole_words(run, is_whole, t5):
    passage = Passage(TEXT, (0, len(TEXT)))
    assert matcher_of(t5, passage.grammar()).accepts(run) == is_whole
    assert [TEXT[a:b] for a, b in passage.places(run)] == [run] * is_whole


def test_a_span_is_matched_as_the_model_writes_it_and_found_as_it_stands(t5):
    text = "The ﬁrst\n  line,\xa0the ﬁrst line"
    passage = Passage(text, (4, len(text) - 1), t5.tokenizer.as_written)
    assert passage.places("first line, the") == [(4, 20)]
    assert passage.places("first") == [(4, 8), (21, 25)]
    assert passage.places("line") == [(11, 15)]  # The extent cuts the second one.
    assert matcher_of(t5, passage.grammar()).accepts("first line, the")
