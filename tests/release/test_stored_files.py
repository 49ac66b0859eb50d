"""What users stored with the release still opens.

The files in stored/ were written by it. Those that hold weights are not committed: the released
code trains them afresh.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

from heedful import Attention
from heedful_model.checkpoint.hub import locate
from heedful_model.cli import command
from tests.local import DE, T5, Local
from tests.training import PROMPTS, arguments, lines

STORED = Path(__file__).with_name("stored")
STEPS = "--steps", 60

# One whole run, and one that dies after its checkpoint at step 50.
TRAIN = """
import os, sys
from heedful_model.cli import command
from heedful_model.training.learner import Learner

whole, cut, *arguments = sys.argv[1:]
command.main([*arguments, "--output", whole], standalone_mode=False)
learn = Learner.learn
Learner.learn = lambda self, batch, step, steps: (
    os._exit(0) if step == 55 else learn(self, batch, step, steps)
)
command.main([*arguments, "--output", cut])
"""


@pytest.fixture(scope="module")
def trained(release, tmp_path_factory):
    whole, cut = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("cut")
    release.run(TRAIN, whole, cut, *arguments("unused", *STEPS))
    return whole, cut


def test_saved_maps_open_whole():
    maps = Attention.load_npz(STORED / "maps.npz")
    with np.load(STORED / "maps.npz") as stored:
        for kind in ("encoder", "decoder", "cross"):
            np.testing.assert_array_equal(getattr(maps, kind), stored[kind])
    assert (maps.model, maps.precision, maps.cross.shape) == (T5, "int8", (2, 1, 5, 12))
    assert maps.cross_axes.queries == ["▁Ich", "▁bin", "▁Student", ".", "</s>"]
    assert (maps.decoder_axes.layers, maps.encoder_axes.heads) == ([0, 5], [3])


def test_a_calibration_still_chooses_the_heads():
    folder, text = locate(T5).folder, "Good night."  # a folder has no calibration of its own
    model = Local(folder, "int8", alignment=((None, STORED / "calibration.json"),))
    assert model.served.info.calibration.reading == (
        (0, 1),
        (0, 3),
        (1, 5),
        (1, 6),
        (1, 7),
        (2, 6),
        (2, 7),
    )
    result = model.run(text, prefix=DE, align=True)
    links = [(text[slice(*x.source)], result.text[slice(*x.target)]) for x in result.alignment]
    assert links == [("Good", "Gute"), ("night", "Nacht"), (".", ".")]


def test_a_trained_folder_is_served_as_transformers_reads_it(trained, oracle):
    model = Local(trained[0])
    for prompt in lines(PROMPTS)[:3]:
        result = model.run(prompt, max_new_tokens=8, logprobs=True)
        assert result.source_token_ids == oracle(trained[0]).tokenizer(prompt).input_ids
        oracle(trained[0]).check(result, max_new_tokens=8)


def test_an_unfinished_run_resumes_to_the_model_that_the_release_made(trained, tmp_path):
    whole, cut = trained[0], shutil.copytree(trained[1], tmp_path / "cut")
    done = CliRunner().invoke(command, arguments(cut, *STEPS), catch_exceptions=False)
    assert "Resuming after step 50" in done.output
    ours, theirs = (safetensors.torch.load_file(x / "model.safetensors") for x in (cut, whole))
    torch.testing.assert_close(ours, theirs)
