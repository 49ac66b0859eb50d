"""The command: what it says, how it resumes, and what it will not spoil."""

import json
import re
import resource
import shutil
import signal
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch

from heedful_model.training.folder import Folder
from heedful_model.training.learner import Learner
from heedful_model.training.recipe import TrainingError
from tests.training import PROMPTS, REPLIES, arguments, contents, lines, write

COMMAND = [sys.executable, "-c", "from heedful_model.cli import main; main()"]
LONG = ["--steps", 60, "--batch-tokens", 60]  # several batches a pass, and a checkpoint at step 50


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def before_step(number, action):
    learn = Learner.learn

    def meddle(self, batch, step, steps):
        if step == number:
            action()
        return learn(self, batch, step, steps)

    return patch.object(Learner, "learn", meddle)


def crash():
    raise MemoryError


@pytest.fixture(scope="module")
def undisturbed(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("undisturbed"), *LONG)
    return folder


@pytest.fixture(scope="module")
def crashed_once(train, tmp_path_factory):
    with before_step(55, crash), pytest.raises(MemoryError):
        train(folder := tmp_path_factory.mktemp("crashed"), *LONG)
    return folder


@pytest.fixture
def crashed(crashed_once, tmp_path):
    return shutil.copytree(crashed_once, tmp_path / "model")


def test_a_crashed_run_resumes_to_the_very_same_weights(train, crashed, undisturbed):
    assert "Resuming after step 50" in train(crashed, *LONG)
    assert weights(crashed) == weights(undisturbed)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_in_hand(train, crashed, undisturbed, number):
    with before_step(53, lambda: signal.raise_signal(number)):
        assert "Stopped after step 53" in train(crashed, *LONG, status=128 + number)
    assert "Resuming after step 53" in train(crashed, *LONG)
    assert weights(crashed) == weights(undisturbed)


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, crashed):
    checkpoint = crashed / "unfinished/checkpoint.pt"
    saved, limits = checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) - 1000, limits[1]))
    try:
        with pytest.raises(TrainingError, match=r"cannot write .*checkpoint\.pt"):
            train(crashed, *LONG)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.read_bytes() == saved


def test_a_run_that_was_cut_short_while_handing_over_finishes(train, crashed, undisturbed):
    with patch.object(Folder, "discard", side_effect=MemoryError), pytest.raises(MemoryError):
        train(crashed, *LONG)
    train(crashed, *LONG)
    assert weights(crashed) == weights(undisturbed)


@pytest.mark.parametrize(
    ("flags", "files", "spoil", "message"),
    [
        (["--heads", 4], {}, None, "unfinished run with --heads 2"),
        ([], {"target": PROMPTS}, None, "unfinished run with other pairs"),
        ([], {}, lambda path: torch.save({"version": 2}, path), "has version 2"),
        ([], {}, lambda path: path.write_bytes(path.read_bytes()[:999]), "cannot be read"),
    ],
)
def test_another_run_is_replaced_only_when_asked(train, crashed, flags, files, spoil, message):
    if spoil:
        spoil(crashed / "unfinished/checkpoint.pt")
    before = contents(crashed)
    with pytest.raises(TrainingError, match=f"{message}.*--overwrite"):
        train(crashed, *LONG, *flags, **files)
    assert contents(crashed) == before
    assert "Resuming" not in train(crashed, *flags, "--overwrite", **files)


def test_another_model_is_replaced_only_when_asked_and_only_at_the_end(train, tiny, tmp_path):
    folder = shutil.copytree(tiny("t5"), tmp_path / "model")
    write(folder / "notes.txt", ["mine"])
    before = contents(folder)
    with pytest.raises(TrainingError, match=r"not empty.*--overwrite"):
        train(folder)
    assert contents(folder) == before
    with before_step(2, crash), pytest.raises(MemoryError):
        train(folder, "--overwrite")
    assert contents(folder).items() >= before.items()
    train(folder, "--overwrite")
    assert json.loads((folder / "config.json").read_text())["model_type"] == "marian"
    assert not (folder / "tokenizer.json").exists()
    assert lines(folder / "notes.txt") == ["mine"]


def test_two_runs_cannot_share_a_folder(train, tmp_path):
    with Folder(tmp_path).locked(), pytest.raises(TrainingError, match="another run"):
        train(tmp_path, "--overwrite")


def test_the_best_weights_are_kept_and_not_the_last(train, tmp_path, oracle):
    # These pairs are mismatched, so memorising the true ones makes them ever less likely.
    sources, targets = lines(REPLIES)[:3], lines(PROMPTS)[-3:]
    said = train(
        folder := tmp_path / "model",
        *["--steps", 100, "--learning-rate", 0.02, "--label-smoothing", 0],
        *["--validation-source", write(tmp_path / "source", sources)],
        *["--validation-target", write(tmp_path / "target", targets)],
        *["--precision", "float32"],
    )
    best, last = map(float, re.findall(r"validation loss ([\d.]+)", said))
    assert last > best + 0.1
    assert "Kept the weights of step 50" in said
    batch = oracle(folder).tokenizer(sources, text_target=targets)
    pairs = zip(batch.input_ids, batch.labels, strict=True)
    logprobs = [p for pair in pairs for p in oracle(folder).force(*pair).logprobs]
    assert -sum(logprobs) / len(logprobs) == pytest.approx(best, abs=1e-3)


def test_blank_and_overlong_pairs_are_skipped_and_counted(train, tmp_path):
    source = write(tmp_path / "source", ["a", "", "c", "d " * 511, "e " * 512, "f"])
    target = write(tmp_path / "target", ["A", "B", " ", "D", "E", "F " * 9000])
    said = train(tmp_path / "model", source=source, target=target)
    assert "Training: 2 pairs; skipped 2 blank and 2 of over 512 tokens" in said


def test_the_seed_settles_every_byte_of_the_model(train, tmp_path):
    def model(seed):
        train(tmp_path, "--seed", seed, "--overwrite", "--d-model", 256, "--threads", 2)
        return contents(tmp_path)

    assert model(0) == model(0) != model(1)


def test_a_loss_that_is_not_finite_ends_the_run_and_gives_no_model(train, tmp_path):
    with (
        patch("heedful_model.training.recipe.Recipe.rate", return_value=1e30),
        pytest.raises(TrainingError, match=r"loss is nan at step 2.*--learning-rate"),
    ):
        train(tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_model_that_could_never_fit_is_refused_at_once(train, tmp_path):
    with pytest.raises(TrainingError, match=r"need 3,815 GiB.*--d-ff"):
        train(tmp_path, "--d-ff", 2_000_000_000)


def test_a_terminal_shows_the_loss_and_the_time_left(train, tmp_path, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    assert re.search(r"━.*Step 2 of 2: loss \d+\.\d+, 0:00:00 left", train(tmp_path))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--heads", 5], "--heads is 5, but must divide --d-model, 32"),
        (["--dropout", "nan"], "--dropout"),
        (["--encoding", "hex"], "no text encoding"),
        (["--validation-source", PROMPTS], "--validation-target"),
    ],
)
def test_a_bad_flag_is_named_and_nothing_is_written(tmp_path, flags, message):
    done = subprocess.run(
        [*COMMAND, *arguments(tmp_path / "model", *flags)], capture_output=True, text=True
    )
    assert done.returncode in (1, 2)
    assert re.match(f"Error: .*{message}", done.stderr.splitlines()[-1])
    assert not any(tmp_path.iterdir())
