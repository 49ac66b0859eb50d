"""The flags of constraints, alternatives and masked heads."""

import csv
import io
import json
from pathlib import Path

import grpc
import pytest

from heedful.v1 import inference_pb2 as pb
from tests.client.cli.support import files
from tests.client.fake import Fake, item_error
from tests.client.support import DE, GERMAN, STUDENT

SCHEMA = '{\n  "enum": ["café", 1.50]\n}'
CUT = {"text": "12", "token_ids": [5, 6], "finish_reason": pb.FINISH_REASON_LENGTH}
CONSTRAINTS = ["--choices=a,b", "--regex=", "--json-schema={}", "--extractive"]


@pytest.mark.parametrize(
    ("values", "choices"),
    [
        (["yes,no"], ["yes", "no"]),
        (["very good, bad"], ["very good", "bad"]),
        (["yes, often", "no"], ["yes, often", "no"]),
        (['["yes, often", "no"]'], ["yes, often", "no"]),
        (["[1, 2.50, true]"], ["1", "2.50", "true"]),
        (["[MASK],[CLS]"], ["[MASK]", "[CLS]"]),
    ],
)
def test_choices_are_listed_or_repeated(shout, shouting, values, choices):
    assert shout("a", *(f"--choices={value}" for value in values)).status == 0
    assert shouting.requests[0].decoding.choices.values == choices


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--choices", "yes", "no"], "give two or more, as --choices yes,no"),
        (["--choices=yes,,no"], "a choice cannot be empty"),
        (["--choices=['yes', 'no']"], "must be JSON"),
        (["--mask-heads=2:5"], "such as cross:2:5, not '2:5'"),
        (["--top-logprobs=2"], "--top-logprobs needs --json"),
        (["--regex=a", "--document"], "--regex takes each text, line or cell whole"),
        (["--extractive", "--field=a", "--format=html"], "cannot go with --format"),
        (["--json-schema=absent.json"], "cannot read absent.json: No such file"),
    ],
)
def test_a_bad_flag_is_explained_before_any_call(shout, shouting, flags, message):
    run = shout(*flags)
    assert (run.status, shouting.requests) == (2, [])
    assert message in run.err


def test_heads_are_listed_or_repeated(shout, shouting):
    shout("a", "--mask-heads=cross:2:5,encoder:-1:0", "--mask-heads=cross:3:1")
    assert shouting.requests[0].output.mask_heads == pb.HeadMask(
        cross=[{"layer": 2, "head": 5}, {"layer": 3, "head": 1}], encoder=[{"layer": -1}]
    )


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_is_read_as_windows_saves_it(shout, shouting, codec):
    Path("schema.json").write_text(f"{SCHEMA}\n", codec, newline="\r\n")
    shout("a", "--json-schema=schema.json")
    assert shouting.requests[0].decoding.json_schema == SCHEMA


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n", "schema.json is empty"),
        (b'{\r\n"type": "string",\r\n}', "not JSON at line 3, column 1 ('}')"),
        ("{“type”: 1}".encode(), "not JSON at line 1, column 2 ('“type”: 1}')"),
        (SCHEMA.encode("cp1252"), "line 2 is not utf-8 text. Save it as JSON in UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_broken_schema_file_is_refused_with_the_cause(shout, data, message):
    Path("schema.json").write_bytes(data)
    run = shout("a", "--json-schema=schema.json")
    assert run.status == 2
    assert message in run.err


@pytest.mark.parametrize("flag", ["--output", "--report"])
def test_the_schema_is_never_written_over(shout, flag):
    Path("schema.json").write_text("{}")
    run = shout("a", "--json-schema=schema.json", f"{flag}=./schema.json")
    assert (run.status, files()) == (2, {"schema.json": "{}"})


@pytest.mark.parametrize("flag", CONSTRAINTS)
def test_each_whole_cell_is_one_request_and_its_column_stays(shout, shouting, flag):
    run = shout(flag, "--field=text", lines='id,text\n1,"One. Two.\nThree."\n2,42\n3,\n')
    name = "text_label" if "choices" in flag else "text_output"
    assert run.out == f'id,text,{name}\n1,"One. Two.\nThree.","ONE. TWO.\nTHREE."\n2,42,42\n3,,\n'
    assert f"the outputs go into '{name}'" in run.err
    assert sorted(shouting.texts) == ["42", "One. Two.\nThree."]
    assert {type(request) for request in shouting.requests} == {pb.GenerateBatchRequest}


@pytest.mark.parametrize(
    "lines", ["text,text_label\na,gold\n", '{"text": "a"}\n{"text": "b", "text_label": "gold"}\n']
)
def test_a_column_is_written_over_only_if_it_is_named(shout, lines):
    flags = "--choices=A,B", "--field=text"
    refused = shout(*flags, lines=lines)
    assert (refused.status, refused.out) == (1, "")
    assert "already has 'text_label'" in refused.err
    assert "gold" not in shout(*flags, "--output-field=text_label", lines=lines).out


def test_the_users_own_labels_are_not_escaped_as_formulas(shout):
    table = "id,text\n1,-\n2,+x\n"
    assert shout("--choices=+X,-", "--field=text", lines=table).out.endswith("\n2,+x,+X\n")
    assert shout("--extractive", "--field=text", lines=table).out.endswith("\n2,+x,'+X\n")


def test_a_record_goes_into_json_lines_as_a_value(shout, shouting):
    shouting.outputs["é"] = [{"text": '{"to": "Zoë \\"Z\\"", "total": 1.50}'}]
    lines = ['{"text": "\\u00e9"}', '{"text": ""}']
    run = shout("--json-schema={}", "--field=text", "--output-field=bill", lines=lines)
    assert run.out.splitlines() == [
        '{"text": "\\u00e9", "bill": {"to": "Zo\\u00eb \\"Z\\"", "total": 1.50}}',
        '{"text": "", "bill": null}',
    ]


@pytest.mark.parametrize(
    ("arguments", "lines", "written"),
    [
        (["long"], None, ""),
        ([], "long\na\n", "\nA\n"),
        (["--field=text"], "text\nlong\na\n", "text,text_output\nlong,\na,A\n"),
    ],
)
def test_a_cut_output_fails_and_is_left_out(shout, shouting, arguments, lines, written):
    shouting.outputs["long"] = [CUT]
    run = shout(r"--regex=\w+", *arguments, lines=lines)
    assert (run.status, run.out) == (1, written)
    assert "cut at the limit of 2 tokens, so it is not a match" in run.err


def test_json_shows_a_cut_output_as_such(shout, shouting):
    shouting.outputs["long"] = [CUT]
    record = json.loads(shout(r"--regex=\w+", "--json", lines="long").out)
    assert (record["text"], record["finish_reason"]) == ("12", "length")


def test_of_several_outputs_only_the_finished_are_written(shout, shouting):
    shouting.outputs["long"] = [CUT, {"text": "7"}]
    run = shout("long", r"--regex=\d+", "--num-return-sequences=2")
    assert (run.status, run.out) == (0, "7\n")
    assert "left out 1 of 2 outputs" in run.err


@pytest.mark.parametrize(("reason", "written"), [("NO_MATCH", "\nb\n"), ("INVALID_CONSTRAINT", "")])
def test_no_match_fails_its_line_and_a_broken_pattern_ends_the_run(heedful, reason, written):
    with Fake([{0: item_error(grpc.StatusCode.INVALID_ARGUMENT, reason)}]) as fake:
        run = heedful("generate", "--regex=a", "--concurrency=1", lines="a\nb", target=fake.target)
    assert (run.status, run.out) == (1, written)
    assert reason in run.err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("--choices=a,b", "--choices=a,c"),
        ("--regex=a", "--regex=b"),
        ("--extractive", "--priority=low"),
        ("--top-logprobs=2", "--top-logprobs=3"),
        ("--mask-heads=cross:0:1", "--mask-heads=cross:0:2"),
        ("--json-schema=one.json", "--json-schema=other.json"),
    ],
)
def test_a_run_is_resumed_only_with_the_same_options(shout, shouting, first, second):
    def run(*flags):
        return shout("--output=out", "--json", "--concurrency=1", *flags, lines="a\nb\nc\n")

    Path("one.json").write_text("{}")
    Path("other.json").write_text(SCHEMA)
    shouting.fails_at = "c"
    run(first)
    shouting.fails_at = None
    assert f"made with a different {first.partition('=')[0]}." in run(second, "--resume").err
    Path("one.json").rename("other.json")  # A schema is known by its contents.
    resumed = run(first.replace("one.json", "other.json"), "--resume")
    assert (resumed.status, resumed.err[:26]) == (0, "Resuming after the 2 lines")


def test_a_real_model_labels_a_column(heedful):
    table = 'id;review\n1;"A wonderful film. I loved it."\n2;Dull, and far too long.\n'
    flags = "--prefix=sst2 sentence: ", "--choices=positive,negative", "--field=review"
    run = heedful("generate", *flags, lines=table, name="in.csv")
    rows = csv.DictReader(io.StringIO(run.out), delimiter=";")
    assert [row["review_label"] for row in rows] == ["positive", "negative"]


def test_json_has_the_alternatives_and_the_extracted_span(heedful):
    text, prefix = "It opened in 1932.", "--prefix=question: When did it open? context: "
    flags = "--extractive", r"--regex=\d+", "--top-logprobs=2", "--json"
    record = json.loads(heedful("generate", text, prefix, *flags).out)
    assert text[slice(*record["extracted"])] == record["text"] == "1932"
    assert [len(step) for step in record["top_logprobs"]] == [2] * len(record["tokens"])
    assert set(record["top_logprobs"][0][0]) == {"token_id", "token", "logprob"}


def test_a_real_cut_output_is_not_written(generate):
    run = generate(STUDENT, r"--regex=\d{40}", "--max-new-tokens=2")
    assert (run.status, run.out) == (1, "")
    assert "not a match" in run.err


@pytest.mark.parametrize("flags", [["--regex=("], ["--regex=a", "--choices=a,b"]])
def test_a_constraint_that_the_server_refuses_is_reported_once(generate, flags):
    run = generate(*flags, lines=[STUDENT] * 3)
    assert (run.status, run.out, run.err.count("Error")) == (1, "", 1)


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [(["rank", STUDENT, GERMAN], None), (["check"], f"{STUDENT}|||{GERMAN}")],
)
def test_scoring_commands_take_alternatives_and_masked_heads(heedful, arguments, lines):
    def scored(*flags):
        flags += "--prefix", DE, "--json", "--top-logprobs=2"
        return json.loads(heedful(*arguments, *flags, lines=lines).out)

    whole, masked = scored(), scored("--mask-heads=cross:5:0,cross:5:1")
    assert len(whole["top_logprobs"]) == len(whole["tokens"])
    assert masked["score"] != whole["score"]
