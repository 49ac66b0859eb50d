"""`heedful align` and `heedful calibrate`."""

import json
from pathlib import Path

import pytest

from heedful import Link
from heedful.cli.align import word_pairs
from heedful.cli.pairs import parse_pair
from heedful_model.alignment.calibration import SHIPPED, read_calibration
from heedful_model.checkpoint.architecture import Architecture, Stack
from tests.client.support import DE

FR = "translate English to French: "
PAIR, PAIRS = "a red bicycle . ||| un vélo rouge .", "0-0 1-2 2-1 3-3"


def test_each_line_has_its_line_of_pairs(heedful):
    lines = {
        PAIR: PAIRS,
        "": "",
        "no separator": "",
        "  a  red bicycle .|||un vélo   rouge . ": PAIRS,
        "no target |||": "",
        "word " * 5000 + "||| mot": "",
        "a ||| b ||| c": "",
        "a red bicycle.\tun vélo rouge\N{NO-BREAK SPACE}.": "0-0 1-2 2-1 2-2",
        "a red bicycle .\tun vélo rouge .\t": PAIRS,
        "a red bicycle .\tun vélo rouge .\tCC-BY 2.0\t7": PAIRS,
        "no target\t\tCC-BY 2.0": "",
    }
    run = heedful("align", "--prefix", FR, lines=list(lines))
    assert (run.status, run.out.splitlines()) == (1, list(lines.values()))
    errors = run.err.splitlines()
    assert [error.split(": ")[1] for error in errors[:3]] == ["line 3", "line 6", "line 7"]
    assert errors[3:] == ["Error: 3 of 8 lines failed."]


def test_text_that_the_vocabulary_lacks_is_warned_of_on_either_side(heedful):
    run = heedful("align", "--prefix", DE, lines=["the 출구 ||| das Öl", "good ||| gut"])
    assert (run.status, len(run.out.splitlines())) == (0, 2)
    assert run.err == "Warning: line 1: the model's vocabulary lacks '출구', 'Ö'\n"


def test_a_spreadsheets_quotation_marks_are_not_part_of_a_pair():
    assert parse_pair('"Say ""no"""\t"Nein."') == ('Say "no"', '"Nein."')
    assert "a tab" in str(parse_pair("Yes.;Ja."))


def test_a_link_that_covers_two_words_counts_for_both():
    assert word_pairs("a bc d", "x y", [Link((3, 6), (2, 3), 1.0)]) == [(1, 1), (2, 1)]


def test_calibration_finds_the_best_heads_again_from_other_sentences(heedful, client):
    people = ["Anna", "Peter", "Maria", "Kim", "Omar", "Lena"]
    towns = ["Berlin", "Oslo", "Lima", "Boston", "Paris", "Hamburg"]
    lines = [
        line
        for n, (who, where) in enumerate(zip(people, towns, strict=True))
        for line in (f"{who} sold {n + 17} books in {where}.", "", f"In 199{n} {where} met {who}.")
    ]
    run = heedful("calibrate", "--prefix", DE, "--output", "heads.json", lines=lines)
    assert (run.status, run.out) == (0, "")
    assert "Warning: found only" in run.err

    stack = Stack(6, 8, 64, 2048, 512)
    heads = read_calibration(Path("heads.json"), Architecture("t5", 32128, stack, stack))
    shipped = json.loads((SHIPPED / "t5-small.json").read_text())
    assert set(heads.reading) >= set(map(tuple, shipped["reading"][:4]))
    assert set(heads.producing) >= set(map(tuple, shipped["producing"][:4]))
    assert client.models()[0].calibrated


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        (["Good night."], [], "found 0 anchors in 1 lines"),
        ([], [], "found 0 anchors in 0 lines"),
        (["Good night."], ["--num-beams", "0"], "num_beams is 0"),
    ],
)
def test_a_failed_calibration_leaves_the_old_file(lines, flags, message, heedful):
    Path("heads.json").write_text("old")
    run = heedful("calibrate", "--prefix", DE, "--output", "heads.json", *flags, lines=lines)
    assert run.status == 1
    assert message in run.err.splitlines()[-1]
    assert {path.name: path.read_text() for path in Path().glob("heads*")} == {"heads.json": "old"}
