"""Choices, spans, patterns and schemas, on a real server with t5-small."""

import json
import random
import re

import pytest

from heedful import InvalidArgumentError
from tests.local import DE
from tests.server.http.web import send

HOUSE = f"{DE}The house is wonderful."
PASSAGE = (
    "The bridge was opened in 1932 by the mayor of Sydney. It cost\n6,250,000 pounds, and is 1,149"
    " metres long. A second bridge followed in 1995."
)
SOURCES = [
    HOUSE,
    f"{DE}Austria is a small country, and Özil plays there.",
    "translate English to French: How are you? I am fine, thank you!",
    "translate English to Romanian: The meeting starts at 9, doesn't it?",
    f"summarize: {PASSAGE}",
    "The <extra_id_0> walks in the park.",
]


def ask(question):
    return {"prefix": f"question: {question} context: "}


def kinds(result):
    return [warning.kind for warning in result.warnings]


@pytest.mark.parametrize("source", SOURCES)
def test_a_pattern_that_the_free_output_matches_changes_nothing(source, client):
    """Some of these have holes, special tokens, or spaces that decoding takes out."""
    free, rng = client.generate(source, logprobs=True), random.Random(source)
    classes = {"[0-9]": r"\d", "[A-Za-z]": r"\w", "[^ ]": "."}

    def like(character):
        others = [wider for own, wider in classes.items() if re.match(own, character)]
        return rng.choice([re.escape(character), *others])

    closed = f"[{re.escape(''.join(set(free.text)))}]*"
    for pattern in (
        ".*",
        re.escape(free.text),
        closed,
        *("".join(map(like, free.text)) for _ in "ab"),
    ):
        result = client.generate(source, regex=pattern, logprobs=True)
        assert (result.text, result.token_ids) == (free.text, free.token_ids), pattern
        assert (result.logprobs, result.warnings) == (free.logprobs, free.warnings)


@pytest.mark.parametrize("search", [{}, {"num_beams": 3}, {"do_sample": True, "seed": 1}], ids=str)
def test_a_streams_pieces_join_to_an_output_that_matches(search, client):
    for source, pattern in [
        (SOURCES[1], r"[A-ZÖa-zäöü ,]{5,60}\."),
        (SOURCES[2], r".{5,60}"),
        (HOUSE, r"\{Das Haus\} <[a-z ]{3,20}>"),
    ]:
        stream = client.stream(source, regex=pattern, align=True, **search)
        pieces, result = list(stream), stream.result
        assert "".join(piece.text for piece in pieces) == result.text
        assert re.fullmatch(pattern, result.text)
        assert all(end <= len(result.text) for _, end in filter(None, result.spans))


def test_the_warning_says_where_the_model_was_overridden(client, server):
    before = server.metric("heedful_warnings_total", kind="constraint")
    result = client.generate(HOUSE, regex=r"Das Haus ist (rot|grün)\.")
    [warning] = result.warnings
    assert (warning.kind, warning.target[0]) == ("constraint", len("Das Haus ist "))
    assert "'wunderbar'" in warning.message
    assert result.top_logprobs is None
    assert client.generate(HOUSE, regex=r"Das Haus ist (rot|grün)\.", check=True).risk > 0.5
    assert server.metric("heedful_warnings_total", kind="constraint") == before + 2
    assert server.metric("heedful_constrained_outputs_total", constraint="regex") >= 2
    assert server.metric("heedful_mask_seconds_total") > 0


def test_another_options_ban_or_a_draw_is_no_override(client):
    assert kinds(client.generate(HOUSE, regex="[^w]+")) == ["constraint"]
    assert not client.generate(HOUSE, regex="[^w]+", bad_words=["wunderbar", "wunder"]).warnings
    assert not client.generate(HOUSE, regex=".+", do_sample=True, temperature=1.2, seed=5).warnings


def test_a_character_that_the_server_had_to_choose_is_called_a_guess(client):
    for options in ({"regex": "日本|中国"}, {"choices": ["日本", "中国"]}):
        assert any("a guess" in x.message for x in client.generate(HOUSE, **options).warnings)
    assert not any("a guess" in x.message for x in client.generate(HOUSE, regex="日本").warnings)
    assert "unknown_output" in kinds(client.generate(HOUSE, choices=["日本"]))


@pytest.mark.parametrize(
    "options",
    [{"regex": r"\d{40}"}, {"json_schema": {"const": {"a b c d": 1}}}, {"extractive": True}],
)
@pytest.mark.parametrize("more", [{}, {"num_beams": 2}, {"forced_eos_token_id": 1}], ids=str)
def test_an_output_that_the_limit_cuts_is_no_match(options, more, client):
    result = client.generate(PASSAGE, prefix="summarize: ", max_new_tokens=3, **options, **more)
    assert (result.finish_reason, result.extracted) == ("length", None)
    assert "length" in kinds(result)
    assert "extractive" in options or any("not satisfy" in x.message for x in result.warnings)


def test_a_pattern_comes_before_a_minimum_length_and_a_ban_on_repeats(client):
    result = client.generate(
        HOUSE, regex="(Haus ){6}Haus", min_new_tokens=99, no_repeat_ngram_size=1
    )
    assert (result.text, result.finish_reason) == (" ".join(["Haus"] * 7), "eos")


def test_a_target_prefix_is_a_part_of_the_match(client):
    result = client.generate(HOUSE, regex=r"Ein \w+ Haus", target_prefix="Ein")
    assert result.text == "Ein wundervolles Haus"


def test_choices_are_in_the_order_of_rank_from_one_encoder_pass(client, server):
    source = "sst2 sentence: A dull, lifeless film."
    labels = [
        "positive",
        "negative",
        "neg",
        "negative, mostly",
        "",
        *(f"label {n}" for n in range(700)),
    ]
    ranked = sorted(
        zip(client.rank(source, labels), labels, strict=True), key=lambda x: -x[0].score
    )
    before = server.metric("heedful_source_tokens_total")
    result = client.generate(source, choices=labels, num_return_sequences=30)
    assert server.metric("heedful_source_tokens_total") - before == len(result.source_token_ids)
    assert [(x.text, x.score) for x in result.hypotheses] == [(y, x.score) for x, y in ranked[:30]]
    assert (result.text, result.finish_reason, result.warnings) == ("negative", "eos", [])
    assert kinds(client.generate(source, choices=["good", "bad"])) == ["constraint"]


def test_a_choice_has_its_maps_and_can_be_streamed_batched_and_drawn(client):
    source, labels = "sst2 sentence: A joy.", ["positive", "negative"]
    result, scored = (
        client.generate(source, choices=labels, attention="all"),
        client.score(source, "positive", attention="all"),
    )
    assert (result.attention.cross == scored.attention.cross).all()
    assert [piece.text for piece in client.stream(source, choices=labels)] == ["positive"]
    both = client.generate_many([source, "sst2 sentence: A dull, lifeless film."], choices=labels)
    assert [result.text for result in both] == labels
    drawn = client.generate(
        source, choices=labels, do_sample=True, temperature=50, num_return_sequences=16, seed=0
    )
    assert {x.text for x in drawn.hypotheses} == set(labels)


@pytest.mark.parametrize(
    ("question", "answer"),
    [("When was the bridge opened?", "1932"), ("What did it cost?", "6,250,000 pounds")],
)
def test_an_extractive_output_says_which_span_it_is(question, answer, client):
    result = client.generate(PASSAGE, extractive=True, **ask(question))
    assert (result.text, PASSAGE[slice(*result.extracted)], result.warnings) == (answer, answer, [])
    assert result.alignment is None


@pytest.mark.parametrize("search", [{}, {"num_beams": 4, "num_return_sequences": 4}], ids=str)
def test_any_extractive_output_is_whole_words_of_the_text_after_its_instruction(search, client):
    texts = [PASSAGE, "Das  ﬁnale\u00a0Spiel: 6½ – 東京 {x}.", "e\u0301te\u0301 😀", "?"]
    for text, inline in zip(texts, ["summarize: ", DE, "", ""], strict=True):
        source = inline + text
        for output in client.generate(source, extractive=True, **search).hypotheses:
            start, end = output.extracted
            assert (output.text, start >= len(inline)) == (source[start:end].strip(), True)
            assert not any(re.fullmatch("[a-z0-9]{2}", source[x - 1 : x + 1]) for x in (start, end))


@pytest.mark.parametrize("search", [{}, {"num_beams": 3}], ids=str)
@pytest.mark.parametrize(
    ("question", "passage", "answer"),
    [
        ("What was the temperature?", "The temperature was \u221240 degrees.", "\u221240 degrees"),
        ("What is the dose?", "The dose is <5 mg.", "<5 mg"),
        ("Who won?", "The winner was 王小明, a student.", "王小明"),
        ("Where is the office?", "Our office is in 北京市 near the river.", "北京市"),
    ],
)
def test_a_span_has_all_that_the_model_copied_as_unknown(question, passage, answer, search, client):
    result = client.generate(passage, extractive=True, align=True, **ask(question), **search)
    assert result.text == passage[slice(*result.extracted)]
    assert result.text.startswith(answer)
    assert kinds(result) == ["unknown_source"]
    unknown = result.spans[result.tokens.index("<unk>")]
    assert result.text[slice(*unknown)] == passage[slice(*result.unknown_spans[0])]
    cut = client.generate(passage, extractive=True, max_new_tokens=2, **ask(question))
    assert cut.text in passage


def test_a_question_in_t5s_form_is_no_part_of_the_passage(client):
    question, passage = "What happened in 1999? context: ", "Anna left the firm in 2004."
    for prefix, text in (("", "question: " + question), ("question: ", question)):
        result = client.generate(text + passage, prefix=prefix, extractive=True, regex=r"\d{4}")
        assert (text + passage)[slice(*result.extracted)] == "2004"


def test_a_schema_may_have_the_range_of_int64_and_rules_that_forbid_nothing(client):
    item = {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}
    schema = {"type": "array", "items": item, "uniqueItems": False, "minItems": 1, "maxItems": 1}
    [number] = json.loads(client.generate(HOUSE, json_schema=schema).text)
    assert isinstance(number, int)


def test_of_like_spans_it_is_the_one_that_the_model_looked_at(client):
    passage = (
        "The tower was built in 1889 in Paris. The first novel of the author came out in 1889 too."
    )
    places = [found.span() for found in re.finditer("1889", passage)]
    questions = "When was the tower built?", "When did the first novel come out?"
    for options in ({}, {"regex": r"\d+"}):
        found = [client.generate(passage, extractive=True, **ask(x), **options) for x in questions]
        assert [result.extracted for result in found] == places


@pytest.mark.parametrize("pattern", [r"[\d,]*\d", r"[A-Z]\w+( \w+){0,2}", r"cost\n[\d,]+"])
def test_with_a_pattern_it_is_the_likeliest_span_that_matches(pattern, client):
    words = [found.span() for found in re.finditer(r"\d[\d,]*\d|\w+|\S", PASSAGE)]
    runs = {PASSAGE[start:end] for start, _ in words for _, end in words if start < end}
    spans, options = sorted(x for x in runs if re.fullmatch(pattern, x)), ask("How long is it?")
    scores = [result.score for result in client.rank(PASSAGE, spans, **options)]
    expected = [span for _, span in sorted(zip(scores, spans, strict=True), reverse=True)][:3]
    result = client.generate(
        PASSAGE, extractive=True, regex=pattern, num_return_sequences=3, **options
    )
    assert [x.text for x in result.hypotheses] == expected
    assert [PASSAGE[slice(*x.extracted)] for x in result.hypotheses] == expected


def test_a_pattern_that_trims_the_models_answer_raises_only_a_doubt(client):
    options = {"extractive": True, "regex": r"[\d,]{6,}", "check": True}
    result = client.generate(PASSAGE, **options, **ask("What did it cost?"))
    assert (result.text, kinds(result)) == ("6,250,000", ["constraint"])
    assert 0.5 <= result.risk < 0.6


def test_spans_that_are_too_many_to_rank_are_searched(client):
    passage = " ".join([PASSAGE, *(f"Item {n} is in box {n + 7}." for n in range(12))])
    result = client.generate(passage, extractive=True, regex=r"[^\n]+", **ask("Who opened it?"))
    assert result.text == passage[slice(*result.extracted)]
    assert "mayor" in result.text


def test_a_source_with_no_match_fails_alone(client):
    found = client.generate_many(
        ["In 1932.", "Never."], extractive=True, regex=r"\d+", return_errors=True
    )
    first, second = found
    assert (first.text, second.reason) == ("1932", "NO_MATCH")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"regex": "(a"}, "regex is not a valid pattern: missing \\)"),
        ({"regex": "a(?=b)"}, "lookahead"),
        ({"regex": r"(a)\1"}, "backreference"),
        ({"regex": r"\ba"}, "word boundary"),
        ({"regex": "a$b"}, "anchor"),
        ({"regex": "a*+"}, "possessive"),
        ({"regex": r"[^\s\S]"}, "no output"),
        ({"regex": "a" * 8193}, "limit is 8192"),
        ({"regex": "(" * 999 + ")" * 999}, "too many groups"),
        ({"regex": "a?" * 4000}, "too complex"),
        ({"json_schema": "{"}, "not valid JSON"),
        ({"json_schema": "[]"}, "must be a JSON object"),
        ({"json_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"json_schema": {"properties": {"a": {"not": {}}}}}, '"not"'),
        ({"json_schema": {"type": "object", "minProperties": 2}}, "minProperties"),
        ({"json_schema": {"type": "string", "format": "iban"}}, "iban"),
        ({"json_schema": {"requierd": ["a"]}}, "did you mean required"),
        ({"json_schema": {"items": {"min_items": 2}}}, "did you mean minItems"),
        ({"json_schema": {"max": 2}}, "did you mean maximum"),
        ({"json_schema": {"name": "a", "schema": {}}}, "give only that"),
        ({"json_schema": {"enum": [1, {"id": 2**60 + 1}]}}, "enum that is past"),
        ({"json_schema": {"minimum": 2**53 + 1}}, "minimum that is past"),
        ({"json_schema": {"oneOf": [{"minimum": 1}, {"maximum": 5}]}}, "oneOf may overlap"),
        ({"json_schema": {"$ref": "other.json"}}, "other.json"),
        ({"json_schema": {"type": "integer", "minimum": 3, "maximum": 2}}, "minimum"),
        (
            {"json_schema": {"properties": dict.fromkeys(map(str, range(3000)), True)}},
            "limit is 2048",
        ),
        ({"json_schema": {"patternProperties": dict.fromkeys("abcdefghijklmnopq", True)}}, "is 16"),
        ({"json_schema": {"const": "a" * 70_000}}, "limit is 65536"),
        ({"choices": []}, "choices is empty"),
        ({"choices": list(map(str, range(1025)))}, "limit is 1024"),
        ({"choices": [f"{n} " * 50 for n in range(200)]}, "over 8192 tokens"),
        ({"choices": ["a", "a b c d"], "max_new_tokens": 3}, r"choices\[1\]"),
        ({"choices": ["a"], "bad_words": ["b"]}, "bad_words has no effect"),
        ({"choices": ["a"], "regex": "a"}, "both given"),
        ({"extractive": True, "json_schema": {}}, "both given"),
        ({"regex": "a", "repair": True}, "repair cannot go"),
        ({"regex": "a", "glossary": {"house": "Heim"}}, "glossary cannot go"),
        ({"regex": r"\d+", "target_prefix": "Das"}, "target_prefix"),
        ({"top_logprobs": 21}, "from 0 to 20"),
        ({"mask_heads": {"cross": [(6, 0)]}}, r"\(6, 0\) under cross"),
        ({"mask_heads": {"encoder": [(0, -9)]}}, "8 heads"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name_before_any_work(options, cause, client, server):
    before = server.metric("heedful_source_tokens_total")
    with pytest.raises(InvalidArgumentError, match=cause):
        client.generate(HOUSE, **options)
    assert server.metric("heedful_source_tokens_total") == before


def test_json_takes_constraints_and_heads_as_the_sdk_does(client, server):
    masks = {"cross": [[layer, head] for layer in range(6) for head in range(6)]}
    for decoding in ({"choices": ["Haus", "Baum"]}, {"json_schema": {"enum": ["Haus", "Baum"]}}):
        body = {
            "text": HOUSE,
            "decoding": decoding,
            "output": {"mask_heads": masks, "top_logprobs": 1},
        }
        [found] = json.loads(send(server, "/api/generate", body).body)["result"]["hypotheses"]
        expected = client.generate(HOUSE, mask_heads=masks, logprobs=True, **decoding)
        assert (found["text"], found["logprobs"]) == (
            expected.text,
            pytest.approx(expected.logprobs),
        )
