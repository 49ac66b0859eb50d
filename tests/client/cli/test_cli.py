import io
import json
import os
import pty
import re
import signal
import stat
import subprocess
import sys
import tomllib
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import grpc
import numpy as np
import pytest

from benchmarks.harness.server import eventually
from heedful import GenerateOptions, ResultWarning
from heedful.cli import main
from heedful.cli.report import Report
from heedful.cli.writing import Output
from heedful.v1 import inference_pb2 as pb
from tests.client.cli.support import TOO_LONG, files
from tests.client.fake import Fake, refusal
from tests.client.support import DE, GERMAN, GERMAN_IDS, STUDENT

PROJECT = (Path(__file__).parents[3] / "pyproject.toml").read_text()


def on_a_terminal(spawn, stream, *arguments):
    ours, theirs = pty.openpty()
    shown = b""
    with spawn(*arguments, **{stream: theirs}) as process, io.FileIO(ours) as screen:
        os.close(theirs)
        with suppress(OSError):  # Linux reports the far end's closing as an error.
            while data := screen.read(4096):
                shown += data
    assert process.returncode == 0
    return shown.decode()


def test_one_text(generate):
    assert vars(generate(STUDENT)) == {"status": 0, "out": f"{GERMAN}\n", "err": ""}


def test_every_option_of_the_sdk_is_a_flag():
    flags = {flag.name for command in (main, main.commands["generate"]) for flag in command.params}
    assert flags >= set(GenerateOptions.__annotations__)


def test_decoding_flags_reach_the_server(generate, client):
    options = {"num_beams": 3, "num_return_sequences": 2, "early_stopping": "never"}
    expected = client.generate(DE + STUDENT, **options, bad_words_ids=[[6341]]).hypotheses
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    run = generate(STUDENT, *flags, "--bad-words-ids", "[[6341]]")
    assert run.out.splitlines() == [hypothesis.text for hypothesis in expected]
    assert GERMAN not in run.out


@pytest.mark.parametrize(
    ("arguments", "lines", "priority"),
    [
        (["generate", "a"], None, pb.PRIORITY_UNSPECIFIED),
        (["generate"], "a", pb.PRIORITY_LOW),
        (["generate", "--priority=high"], "a", pb.PRIORITY_HIGH),
        (["generate", "--document"], "a", pb.PRIORITY_LOW),
        (["generate", "--document", "a"], None, pb.PRIORITY_UNSPECIFIED),
        (["align"], "a ||| b", pb.PRIORITY_LOW),
        (["calibrate"], "a", pb.PRIORITY_LOW),
        (["view", "--priority=normal"], "a", pb.PRIORITY_NORMAL),
    ],
)
def test_files_go_at_low_priority_unless_told_otherwise(heedful, arguments, lines, priority):
    with Fake(always=refusal(grpc.StatusCode.NOT_FOUND)) as fake:
        heedful(*arguments, lines=lines, target=fake.target)
    assert [request.priority for request in fake.requests] == [priority]


def test_a_windows_file_keeps_its_blank_lines(generate):
    run = generate(lines=f"{STUDENT}\r\n\r\n \r\n{STUDENT}".encode("utf-16"))
    assert vars(run) == {"status": 0, "out": f"{GERMAN}\n\n\n{GERMAN}\n", "err": ""}


def test_an_unknown_encoding_stops_the_run_before_any_work(generate):
    lines = f"{STUDENT}\nThe café is open.\n".encode("cp1252")
    run = generate(lines=lines)
    assert (run.status, run.out) == (1, "")
    assert "line 2" in run.err
    assert "Café" in generate("--encoding", "cp1252", lines=lines).out


def test_a_failed_line_leaves_a_gap_and_the_rest_is_written(generate):
    run = generate("--output", "out", lines=f"{TOO_LONG}\n{STUDENT}\n")
    assert (run.status, files()["out"]) == (1, f"\n{GERMAN}\n")
    assert run.err.startswith("Error: line 1: ")
    assert "1 of 2 lines failed" in run.err


def test_json_has_a_record_for_each_line(generate):
    run = generate("--json", "--attention", "--logprobs", lines=f"{STUDENT}\n\n{TOO_LONG}\n")
    good, blank, bad = map(json.loads, run.out.splitlines())
    assert (good["line"], good["text"], good["token_ids"]) == (1, GERMAN, GERMAN_IDS)
    assert len(good["logprobs"]) == len(GERMAN_IDS)
    assert np.shape(good["attention"]["cross"]) == (6, 8, 5, 12)
    assert good["attention"]["cross_axes"]["queries"] == good["tokens"]
    assert blank == {"line": 2, "text": ""}
    assert (bad["line"], bad["error"]["code"]) == (3, "INVALID_ARGUMENT")


def test_a_heatmap_follows_a_text_but_stays_out_of_lines(generate):
    single = generate(STUDENT, "--attention", "--layers", "-1")
    assert single.out.startswith(f"{GERMAN}\n")
    assert "mean of layer 5, 8 heads; prefix not shown" in single.out
    assert re.search(r"^ *Student .* student$", single.out, re.MULTILINE)
    many = generate("--attention", lines=STUDENT)
    assert many.out == f"{GERMAN}\n"
    assert "██" in many.err


def test_unknown_text_and_an_unfinished_output_are_warned_of(generate):
    run = generate("--max-new-tokens", "2", lines="A {sign}: 출구")
    assert run.status == 0
    assert "line 1: the model's vocabulary lacks '{', '}', '출구'" in run.err
    assert "line 1: the output stopped at the limit of 2 tokens" in run.err


def test_truncation_is_warned_of(client, capsys):
    # A source that really is cut has 4,096 tokens, and takes seconds to encode.
    cut = ResultWarning("truncated", "the source was cut to its first 12 tokens", (9, 15), None)
    result = replace(client.generate(DE + STUDENT), warnings=[cut])
    Report(Output(io.StringIO()), as_json=False).add(result)
    assert capsys.readouterr().err == "Warning: the source was cut to its first 12 tokens\n"


@pytest.mark.parametrize(("terminal", "shown"), [(False, "\x1b[2J"), (True, r"\x1b[2J")])
def test_an_output_is_one_line_and_cannot_drive_a_terminal(terminal, shown):
    file = io.StringIO()
    file.isatty = lambda: terminal
    Output(file).write("a\nb\rc\x1b[2J")
    assert file.getvalue() == f"a b c{shown}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        [STUDENT],
        ["--logprobs"],
        ["--layers", "0"],
        ["--num-return-sequences", "2"],
        ["--encoding", "hex"],
        ["--early-stopping", "maybe"],
    ],
)
def test_flags_that_cannot_work_are_refused(generate, arguments):
    run = generate(*arguments, lines=STUDENT)
    assert (run.status, run.out) == (2, "")


def test_output_replaces_a_file_through_its_link_and_keeps_its_mode(generate):
    Path("real").write_text("old\n")
    Path("real").chmod(0o600)
    Path("out").symlink_to("real")
    Path("real.partial").write_text("earlier\n")
    assert generate(STUDENT, "--output", "out").status == 0
    assert files() == {"real": f"{GERMAN}\n", "out": f"{GERMAN}\n", "real.partial": "earlier\n"}
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "fault", ["no server", "--model=absent", "--num-beams=99", "--output=./in"]
)
def test_a_run_that_achieves_nothing_changes_no_file(generate, nowhere, fault):
    Path("out").write_text("old\n")
    if fault == "no server":
        run = generate("--output=out", lines=f"\n{STUDENT}", target=nowhere)
    else:
        run = generate("--output=out", fault, lines=f"\n{STUDENT}")
    assert run.status != 0
    assert files() == {"in": f"\n{STUDENT}", "out": "old\n"}


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["generate"], ""),
        (["generate"], "\ufeff \n\n"),
        (["generate", "--document"], "\n"),
        (["generate", "--field=text"], "id,text\n"),
        (["check"], ""),
        (["align"], ""),
    ],
)
def test_an_input_with_no_text_leaves_the_output_alone(heedful, arguments, lines):
    Path("out").write_text("old\n")
    run = heedful(*arguments, "--target-language=de", "--output=out", lines=lines)
    assert (run.status, files()) == (1, {"in": lines, "out": "old\n"})
    assert "the input has no text" in run.err


@pytest.mark.parametrize("arguments", [["--input=in"], [], ["--output=/dev/stdout"]])
def test_the_input_is_never_appended_to(spawn, arguments):
    Path("in").write_text(STUDENT)
    with (
        Path("in").open() as reading,
        Path("in").open("a") as appending,
        spawn(*arguments, stdin=reading, stdout=appending) as process,
    ):
        assert "the input file; name another" in process.stderr.read()
    assert (process.returncode, files()) == (2, {"in": STUDENT})


def test_a_line_over_the_size_of_a_request_costs_only_itself(generate):
    run = generate(lines=["a" * 5_000_000, STUDENT])
    assert (run.status, run.out) == (1, f"\n{GERMAN}\n")


def test_ctrl_c_keeps_both_the_old_file_and_the_finished_lines(spawn):
    Path("out").write_text("old\n")
    with spawn("--output", "out") as process:
        print(STUDENT, file=process.stdin)
        assert eventually(lambda: files().get("out.partial"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        (message,) = process.stderr
    assert "out.partial" in message
    assert files() == {"out": "old\n", "out.partial": f"{GERMAN}\n"}


def test_ctrl_c_during_the_imports_is_quiet():
    entry = EntryPoint("heedful", tomllib.loads(PROJECT)["project"]["scripts"]["heedful"], "")
    program = f"""
import signal, sys
sys.modules.pop("typing", None)
def interrupt(event, details):
    if event == "import" and details[0] in ("typing", "numpy", "grpc", "click"):
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from {entry.module} import {entry.attr} as main
main()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (130, "")


@pytest.mark.parametrize("arguments", [[], ["--input", "-"], ["--document"]])
def test_a_closed_standard_input_is_not_taken_for_an_empty_one(generate, monkeypatch, arguments):
    Path("out").write_text("old\n")
    monkeypatch.setattr(sys, "stdin", None)
    run = generate("--output", "out", *arguments)
    assert (run.status, files()) == (1, {"out": "old\n"})
    assert "standard input is closed" in run.err
    assert generate(STUDENT).out == f"{GERMAN}\n"


def test_a_pipe_is_answered_line_by_line_and_may_close_early(spawn):
    with spawn() as process:
        for _ in range(2):
            print(STUDENT, file=process.stdin)
            assert process.stdout.readline() == f"{GERMAN}\n"
        process.stdout.close()
        print(STUDENT, file=process.stdin)
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_one_text_streams_to_a_terminal(spawn, server):
    before = server.metric("heedful_requests_total", method="StreamGenerate")
    assert on_a_terminal(spawn, "stdout", STUDENT) == f"{GERMAN}\r\n"
    assert eventually(
        lambda: server.metric("heedful_requests_total", method="StreamGenerate") == before + 1
    )


def test_a_terminal_shows_progress_through_a_file(spawn):
    Path("in").write_text(f"{STUDENT}\n" * 3)
    assert "3/3" in on_a_terminal(spawn, "stderr", "--input", "in", "--output", "out")


def test_a_document_keeps_its_layout_and_warnings_name_their_lines(generate):
    text = f"  {STUDENT} {STUDENT}\r\n\r\n---\r\n\r\n{STUDENT}\r\n"
    assert generate("--document", "--output=out", lines=text.encode("utf-16")).status == 0
    assert Path("out").read_bytes().decode() == text.replace(STUDENT, GERMAN)
    assert generate("--document", STUDENT).out == f"{GERMAN}\n"
    assert (
        "line 3: the model's vocabulary lacks '출구'"
        in generate("--document", "Hi.\n\nA 출구.").err
    )


def test_a_document_as_json_has_spans_in_the_whole_texts(generate):
    text = f"Good night. {STUDENT}"
    document = json.loads(generate("--document", "--json", "--align", lines=text).out)
    last = document["sentences"][-1]
    assert text[slice(*last["source_span"])] == STUDENT
    assert document["text"][slice(*last["target_span"])] == last["text"] == GERMAN
    assert ("student", "Student") in [
        (text[slice(*link["source"])], document["text"][slice(*link["target"])])
        for link in last["alignment"]
    ]


@pytest.mark.parametrize("fault", ["--model=absent", "--num-return-sequences=2", "--output=in"])
def test_a_view_that_fails_changes_no_file(heedful, fault):
    Path("out").write_text("old\n")
    assert heedful("view", "--output=out", fault, lines=STUDENT).status != 0
    assert files() == {"in": STUDENT, "out": "old\n"}


def test_models(heedful, client):
    assert heedful("models").out.startswith("google-t5/t5-small\n")
    assert json.loads(heedful("models", "--json").out)["backend"] == client.models()[0].backend


def test_no_server_is_one_line_that_says_what_to_do(heedful, nowhere):
    run = heedful("models", target=nowhere)
    (message,) = run.err.splitlines()
    assert run.status == 1
    assert nowhere in message
    assert "heedful-server" in message
