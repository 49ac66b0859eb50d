"""`--report`."""

import json
import os
from pathlib import Path

import pytest

from heedful import Client, Document, NotFoundError, ResultWarning, viewer
from heedful.cli.report import Report, warn
from tests.client.cli.support import TOO_LONG, files
from tests.client.made import made_result
from tests.client.support import GERMAN, STUDENT

TRAM, DOOR = "The tram was empty.", "Open the door."
NEWS = "The bridge was closed on Monday. It will open again in May. Drivers are angry."


@pytest.fixture(autouse=True)
def pages_as_json(monkeypatch):
    """The page's data in place of the page, which the viewer's tests draw."""
    monkeypatch.setattr(viewer, "report", lambda *data: json.dumps(data))


def rows():
    return json.loads(Path("page").read_text())[0]


def test_lines_are_checked_and_the_output_is_as_without_a_page(generate):
    lines = [STUDENT, "", TRAM, TOO_LONG]
    run = generate("--report=page", lines=lines)
    assert (run.status, run.out) == (1, generate(lines=lines).out)
    failed, risky, sound = rows()
    assert (failed["line"], risky["line"], sound["line"]) == (4, 3, 1)
    assert "language" in [warning["kind"] for warning in risky["warnings"]]
    assert (sound["source"], sound["output"], sound.get("citations")) == (STUDENT, GERMAN, None)


@pytest.mark.parametrize(
    ("flags", "lines", "places"),
    [
        (["--document"], [STUDENT, "", f"{STUDENT} {STUDENT}"], [1, 3, 3]),
        (["--field=text"], ["text", f'"{STUDENT}', "", f'{STUDENT}"', STUDENT], [2, 2, 5]),
        ([STUDENT], None, [None]),
    ],
)
def test_each_sentence_is_a_row_and_cite_needs_no_json(generate, flags, lines, places):
    assert generate("--report=page", "--cite", *flags, lines=lines).status == 0
    assert [row["line"] for row in sorted(rows(), key=lambda row: row["index"])] == places
    assert all(row["source"] == STUDENT and row["citations"] and "risk" in row for row in rows())


def test_a_summary_is_cited_unasked(heedful):
    heedful("generate", "--report=page", "--max-new-tokens=12", lines=[f"summarize: {NEWS}"])
    (row,) = rows()
    assert row["source"][slice(*row["citations"][0]["sources"][0])] in NEWS


def test_an_answer_is_cited_unasked(heedful):
    question = "--prefix=question: When was the bridge closed? context: "
    heedful("generate", "--report=page", "--task=answer", question, lines=[NEWS])
    (row,) = rows()
    assert row["source"][slice(*row["citations"][0]["sources"][0])] == NEWS[:32]


@pytest.mark.parametrize(("span", "flag"), [((1, 1), "--max-"), ((0, 1), "--min-")])
def test_a_warning_of_length_names_the_flag_that_caused_it(capsys, span, flag):
    warning = ResultWarning("length", "odd", None, span)
    warn(made_result("a", "b", warnings=[warning]))
    assert capsys.readouterr().err == f"Warning: odd; see {flag}new-tokens\n"


def test_check_has_a_page_too(heedful):
    lines = ["I have 5 dogs.\tIch habe 5 Hunde.", "I have 5 dogs.\tIch habe 7 Hunde."]
    heedful("check", "--target-language=de", "--report=page", lines=lines)
    assert [(row["line"], "warnings" in row) for row in rows()] == [(2, True), (1, False)]


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        (["--cite", "--repair"], [DOOR, TOO_LONG, "A 출구.", STUDENT]),
        (
            ["--field=text", "--cite"],
            ["id,text", f"1,{STUDENT} {DOOR}", "2,a,b", "3,A 출구.", "4,Hi."],
        ),
    ],
)
def test_a_resumed_run_has_the_page_of_an_unbroken_one(generate, monkeypatch, flags, lines):
    flags, add = [*flags, "--output=out", "--report=page"], Report.add
    unbroken, expected = generate(*flags, lines=lines), files()

    def add_until_the_last(report, outcome, line, text):
        if line == len(lines):
            raise NotFoundError("gone")
        add(report, outcome, line, text)

    with monkeypatch.context() as patch:
        patch.setattr(Report, "add", add_until_the_last)
        Path("page").unlink()
        generate(*flags, lines=lines)
    assert "page" not in files()
    resumed = generate(*flags, "--resume", lines=lines)
    assert files() == expected
    assert resumed.err.startswith(f"Resuming after the {len(lines) - 1} lines")
    assert resumed.err.splitlines()[-2:] == unbroken.err.splitlines()[-2:]


def test_a_documents_own_warnings_are_shown(generate, monkeypatch):
    document = Document("a\nb\n", [], "", [ResultWarning("markup", "a tag was lost", (2, 3), None)])
    monkeypatch.setattr(Client, "generate_document", lambda *_, **__: document)
    assert (
        generate("--document", "--report=page", "a\nb").err == "Warning: line 2: a tag was lost\n"
    )
    assert [(row["line"], row["warnings"][0]["kind"]) for row in rows()] == [(2, "markup")]


def test_the_count_keeps_a_files_own_warnings_apart_from_its_outputs(generate):
    file = f'#, fuzzy\nmsgid "Open"\nmsgstr "Zu"\n\nmsgid "{STUDENT}"\nmsgstr ""\n'
    assert generate("--document", lines=file, name="a.po").err.splitlines()[-1] == (
        "0 of 1 outputs have warnings. The rest of the file has warnings: 1 kept."
    )


@pytest.mark.parametrize("command", ["generate", "check"])
@pytest.mark.parametrize(
    "page", ["in", "hard", "./out", "soft", "out.partial", "-", ".", "absent/page", "in/page"]
)
def test_a_bad_path_is_refused_before_any_work(heedful, shouting, command, page):
    Path("in").write_text("a\tb")
    os.link("in", "hard")
    Path("soft").symlink_to("out")
    flags = "--input=in", "--output=out", f"--report={page}"
    run = heedful(command, *flags, target=shouting.target)
    assert (run.status, shouting.requests) == (2, [])
    assert {path.name for path in Path().iterdir()} == {"in", "hard", "soft"}
