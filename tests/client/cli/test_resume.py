"""`--resume`."""

import random
import resource
import shutil
import signal
import stat
from pathlib import Path

import grpc
import pytest

from benchmarks.harness.server import eventually
from heedful._shared import atomic
from tests.client.cli.support import UNRECORDED, files
from tests.client.fake import OVERLOADED, hang, refusal
from tests.client.support import DE, GERMAN, STUDENT
from tests.programs import ROOT

LINES = "a\n\nbad\nb\nc\nd\n"
TABLE = 'id,text\r\n1,"a\nz"\r\n2,bad\r\n3,b\r\n4,c\r\n5,d\r\n'
PARTIAL, STATE = Path("out.partial"), Path("out.partial.state")


@pytest.fixture
def stop(shout, shouting):
    """A run that ends at the text "c"."""

    def run(*flags, lines=LINES):
        shouting.fails_at = "c"
        # A call for the next text may be under way when it ends, and reach the server later.
        flags = "--output=out", "--concurrency=1", f"--request-id={UNRECORDED}", *flags
        stopped = shout(*flags, lines=lines)
        shouting.fails_at = None
        shouting.texts.clear()
        return stopped

    return run


@pytest.mark.parametrize(
    ("lines", "flags"),
    [(LINES, []), (LINES, ["--json"]), (TABLE, ["--field=text", "--output-field=de"])],
)
def test_a_resumed_run_equals_an_unbroken_one_and_repeats_no_work(
    shout, shouting, stop, lines, flags
):
    unbroken = shout(*flags, lines=lines)
    assert "with --resume" in stop(*flags, lines=lines).err
    resumed = shout(*flags, "--output=out", "--resume", "--priority=high", lines=lines)
    assert sorted(shouting.texts) == ["c", "d"]
    assert Path("out").read_bytes().decode() == unbroken.out
    assert (resumed.status, resumed.err.splitlines()[1:]) == (1, unbroken.err.splitlines())
    assert set(files()) == {"in", "out"}


@pytest.mark.parametrize(("lines", "flags"), [(LINES, []), (TABLE, ["--field=text"])])
@pytest.mark.parametrize(
    "failure",
    [
        hang,
        OVERLOADED,
        refusal(grpc.StatusCode.RESOURCE_EXHAUSTED),  # as a proxy's limit on calls
        refusal(grpc.StatusCode.INTERNAL, "INTERNAL"),
        refusal(grpc.StatusCode.INVALID_ARGUMENT, "UNKNOWN_LANGUAGE"),  # as after a reload
    ],
)
def test_a_fault_that_is_not_the_lines_own_costs_no_line(
    shout, shouting, monkeypatch, failure, lines, flags
):
    lines, flags = lines.replace("bad", "good"), [*flags, "--concurrency=1"]
    unbroken = shout(*flags, lines=lines).out
    Path("out").write_text("old")
    shouting.fails_at, shouting.failure = "c", failure
    monkeypatch.setenv("HEEDFUL_TIMEOUT", "1")
    stopped = shout(*flags, "--output=out", lines=lines)
    assert (stopped.status, files()["out"]) == (1, "old")
    assert "with --resume" in stopped.err
    shouting.fails_at = None
    assert shout(*flags, "--output=out", "--resume", lines=lines).status == 0
    assert Path("out").read_bytes().decode() == unbroken


def test_a_run_goes_on_after_sigterm_and_sigkill(spawn, shout, shouting):
    Path("in").write_text(TABLE.replace("bad", "good"), newline="")
    Path("out").write_text("old")
    Path("out").chmod(0o600)
    flags = "--field=text", "--input=in", "--output=out", "--resume"
    for text, last, how in [("b", "2,GOOD\n", signal.SIGTERM), ("d", "4,C\n", signal.SIGKILL)]:
        shouting.hangs_at = text
        with spawn(*flags, target=shouting.target) as process:
            assert eventually(lambda last=last: files().get("out.partial", "").endswith(last))
            assert "another run is still writing" in shout("--prefix", DE, *flags).err
            process.send_signal(how)
            said = process.stderr.read()
        if how == signal.SIGTERM:
            assert process.returncode == 143
            assert "out.partial\nTo go on, run the same command with --resume." in said
        assert files()["out"] == "old"
        assert stat.S_IMODE(STATE.stat().st_mode) == 0o600
    shouting.hangs_at, shouting.texts = None, []
    assert shout("--prefix", DE, *flags).status == 0
    assert shouting.texts == ["d"]
    assert files()["out"] == 'id,text\n1,"A\nZ"\n2,GOOD\n3,B\n4,C\n5,D\n'


def test_either_file_may_be_cut_or_lose_its_end_to_a_power_cut(shout, stop):
    stop()
    partial, state, rng = PARTIAL.read_bytes(), STATE.read_bytes(), random.Random(0)
    for _ in range(20):
        PARTIAL.write_bytes(partial[: rng.randint(0, len(partial))] + bytes(rng.choice([0, 9])))
        kept = rng.randint(state.index(b"\n") + 1, len(state))
        STATE.write_bytes(state[:kept] + bytes(rng.choice([0, 9])))
        stop("--resume")
        assert PARTIAL.read_bytes() == partial
        shout("--output=out", "--resume", lines=LINES)
        assert files() == {"in": LINES, "out": "A\n\n\nB\nC\nD\n"}
        Path("out").unlink()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("input", "the input has changed"),
        ("--num-beams=2", "a different --num-beams"),
        ("--json", "a different --json"),
        ("--report=page.html", "a different --report"),
        ("weights", "at first in , not  at second"),
        ("version", "version 2"),
        ("state", "out.partial.state is missing or damaged"),
    ],
)
def test_another_job_is_refused_and_nothing_is_lost(shout, shouting, stop, change, cause):
    stop()
    if change == "weights":
        shouting.revision = "second"
    elif change == "version":
        STATE.write_text(STATE.read_text().replace('"version": 1', '"version": 2'))
    elif change == "state":
        STATE.unlink()
    before, lines = files(), LINES + "e\n" * (change == "input")
    run = shout("--output=out", "--resume", *[change] * change.startswith("--"), lines=lines)
    assert (run.status, files()) == (1, before | {"in": lines})
    assert cause in run.err.splitlines()[-1]
    assert "To go on" not in run.err


def test_a_new_run_leaves_another_job_resumable(shout, shouting, stop):
    stop()
    stop("--num-beams=2")
    for flags in (["--num-beams=2"], []):
        shout("--output=out", "--resume", *flags, lines=LINES)
    assert (sorted(shouting.texts), set(files())) == (["c", "c", "d", "d"], {"in", "out"})


def test_a_resumed_run_that_achieves_nothing_keeps_the_earlier_lines(heedful, stop, nowhere):
    stop()
    before = files()
    assert heedful("generate", "--output=out", "--resume", lines=LINES, target=nowhere).status == 1
    assert files() == before


def test_a_run_that_commit_233a96c_left_goes_on(shout, shouting):
    shutil.copytree(ROOT / "tests/release/stored/resume", ".", dirs_exist_ok=True)
    run = shout("--input=in.yml", "--format=text", "--output=out", "--resume")
    assert (run.status, sorted(shouting.texts)) == (0, ["c", "d"])
    assert files()["out"] == "A\n\nB\nC\nD\n"


def test_a_document_starts_again(generate):
    PARTIAL.touch()
    run = generate("--document", "--output=out", "--resume", lines=STUDENT)
    assert (run.status, files()["out"]) == (0, GERMAN)
    assert "nothing to resume" in run.err


@pytest.mark.parametrize(
    "flags", [["--input=in"], ["--output=out", "a"], ["--input=/dev/null", "--output=out"]]
)
def test_only_files_can_be_resumed(shout, flags):
    Path("in").touch()
    assert (shout("--resume", *flags).status, files()) == (2, {"in": ""})


def test_a_full_disk_leaves_no_part_of_a_record():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with PARTIAL.open("wb") as file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            atomic.append(file, b"whole\n")
            with pytest.raises(OSError, match="too large"):
                atomic.append(file, b"cut short\n")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert PARTIAL.read_bytes() == b"whole\n"
