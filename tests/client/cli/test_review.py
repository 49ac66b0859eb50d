"""`heedful check`, `heedful rank`, and what `heedful generate` says of its outputs."""

import json

import pytest


def test_check_writes_a_risk_and_the_kinds_for_each_line(heedful):
    lines = [
        "I have 5 dogs.\tIch habe 5 Hunde.",
        "",
        "I have 5 dogs. ||| Ich habe 7 Hunde.",
        "Good night.\t",
    ]
    run = heedful("check", "--target-language", "de", lines=lines)
    good, blank, wrong, empty = (line.split("\t") for line in run.out.splitlines())
    assert (run.status, good[1], blank, wrong[1], empty[1]) == (
        0,
        "",
        [""],
        "number",
        "omission",
    )
    assert float(good[0]) < float(wrong[0]) < float(empty[0])
    assert "Warning: line 3: the number '5' became '7'" in run.err
    assert run.err.endswith("2 of 3 outputs have warnings: 1 number, 1 omission.\n")


def test_generate_repairs_and_counts(heedful):
    run = heedful(
        "generate",
        "--target-language",
        "de",
        "--repair",
        "--json",
        lines=["Open the door.", "Thanks."],
    )
    first = json.loads(run.out.splitlines()[0])
    assert first["repair"] == {"method": "letters", "first_text": "ffnen Sie die Tür."}
    assert run.err == "0 of 2 outputs have warnings. 1 repaired.\n"


def test_summarising_each_sentence_is_called_a_mistake(heedful):
    command = (
        "generate",
        "--document",
        "--prefix",
        "summarize: ",
        "--max-new-tokens",
        "3",
        "It rained. We left.",
    )
    assert "likely a mistake" in heedful(*command).err
    assert "likely a mistake" not in heedful(*command, "--split", "parts").err


def test_rank_lists_the_likeliest_first(heedful):
    command, candidates = (
        ("rank", "--target-language", "de", "Good night."),
        ["Danke.", "Gute Nacht."],
    )
    run = heedful(*command, *candidates)
    rows = [line.split("\t") for line in run.out.splitlines()]
    assert [row[2] for row in rows] == candidates[::-1]
    assert sum(float(row[1]) for row in rows) == pytest.approx(1, abs=0.002)
    assert heedful(*command, lines=candidates).out == run.out
