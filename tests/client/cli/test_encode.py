"""`heedful encode`."""

import json
from pathlib import Path

import grpc
import numpy as np
import pytest

from tests.client.cli.support import files
from tests.client.fake import Fake, item_error, refusal
from tests.client.support import DE, STUDENT

BAD = [{0: item_error(grpc.StatusCode.INVALID_ARGUMENT, "BAD")}]
MATRIX = "--pooling=mean", "--output=out.npy"


@pytest.fixture
def encode(heedful):
    """On a fake server, which gets a call for each line and takes `script` for them."""

    def run(*arguments, script=(), lines=None):
        with Fake(*script) as fake:
            return heedful("encode", "--concurrency=1", *arguments, lines=lines, target=fake.target)

    return run


def test_each_line_has_a_record(encode):
    run = encode(lines="x\n\nab\n", script=[BAD])
    bad, blank, good = map(json.loads, run.out.splitlines())
    assert (run.status, bad["error"]["reason"], blank) == (1, "BAD", {"line": 2, "states": None})
    assert (good["line"], good["source_tokens"]) == (3, ["a", "b"])
    assert good["states"] == [[97, 0], [98, 1]]


def test_a_matrix_has_a_row_for_each_line(encode):
    run = encode(*MATRIX, lines="x\n\nac\n\nb\n", script=[BAD])
    gap = [np.nan] * 2
    expected = np.array([gap, gap, [98, 0.5], gap, [98, 0]], np.float32)
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    assert (run.status, run.out) == (1, "")
    assert run.err == "Error: line 1: BAD\nError: 1 of 3 lines failed.\n"


def test_a_matrix_of_many_rows_keeps_its_first(heedful):
    with Fake() as fake:
        heedful("encode", *MATRIX, lines=["a"] + [""] * 12_000, target=fake.target)
    matrix = np.load("out.npy")
    assert (matrix.shape, matrix[0].tolist()) == ((12_001, 2), [97, 0])


def test_a_stopped_run_keeps_the_old_matrix_and_its_own_rows(encode):
    Path("out.npy").write_text("old")
    run = encode(*MATRIX, lines="a\nb\n", script=[None, refusal(grpc.StatusCode.NOT_FOUND)])
    assert (run.status, Path("out.npy").read_text()) == (1, "old")
    assert np.load("out.npy.partial").tolist() == [[97, 0]]


@pytest.mark.parametrize("lines", ["", "x\n"])
def test_a_run_with_nothing_to_show_keeps_the_old_matrix(encode, lines):
    Path("out.npy").write_text("old")
    run = encode(*MATRIX, lines=lines, script=[BAD])
    assert (run.status, files()) == (1, {"in": lines, "out.npy": "old"})


def test_one_text_needs_no_pooling_for_a_numpy_file(encode):
    assert encode("ab", "--output=out.npy").status == 0
    assert np.load("out.npy").tolist() == [[97, 0], [98, 1]]


@pytest.mark.parametrize(
    ("name", "advice"), [("out.npy", "add --pooling mean"), ("out.npz", "FILE.npy")]
)
def test_states_that_fit_no_such_file_are_refused(encode, name, advice):
    run = encode("--output", name, lines="a")
    assert (run.status, list(files())) == (2, ["in"])
    assert advice in run.err


def test_real_states_are_the_sdks_and_unknown_text_is_warned_of(heedful, client):
    text = f"{STUDENT} 출구"
    run = heedful("encode", text, "--prefix", DE, "--pooling=mean")
    expected = client.encode(text, "mean", prefix=DE).states
    np.testing.assert_allclose(json.loads(run.out)["states"], expected, atol=1e-6)
    assert run.err == "Warning: the model's vocabulary lacks '출구'\n"
