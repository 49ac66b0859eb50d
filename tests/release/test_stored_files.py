"""What users stored with a release still opens.

The files in stored/ were written by one. The others are made afresh by the released code.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

from benchmarks.harness.server import Server, eventually
from heedful import Attention, Client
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
def trained(released, tmp_path_factory):
    whole, cut = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("cut")
    released("4a85f5b").run(TRAIN, whole, cut, *arguments("unused", *STEPS))
    return whole, cut


def test_saved_maps_open_whole():
    maps = Attention.load_npz(STORED / "maps.npz")
    with np.load(STORED / "maps.npz") as stored:
        for kind in ("encoder", "decoder", "cross"):
            np.testing.assert_array_equal(getattr(maps, kind), stored[kind])
    assert (maps.model, maps.precision, maps.cross.shape) == (T5, "int8", (2, 1, 5, 12))
    assert maps.cross_axes.queries == ["▁Ich", "▁bin", "▁Student", ".", "</s>"]
    assert (maps.decoder_axes.layers, maps.encoder_axes.heads) == ([0, 5], [3])
    assert (maps.token_ids, maps.source_token_ids, maps.logprobs) == (None, None, None)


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


# It pickles one of each kind of result, and prints what it reads in them.
PICKLE = """
import pickle, sys
from heedful import Client

def results(client):
    text, options = "The room is free. Room 7 is not.", {"max_new_tokens": 8, "align": True}
    return [
        client.generate(text, attention="all", check=True, cite=True, num_beams=2, **options),
        client.generate_document(text, **options).sentences[1],
        *client.generate_many([text], logprobs=True, **options),
        *client.rank(text, ["Ja.", "Nein."]),
    ]

def contents(result):
    links, maps = [(x.source, x.target) for x in result.alignment or ()], result.attention
    about = result.text, result.token_ids, result.source_spans, result.logprobs, result.risk
    kinds = [x.kind for x in result.warnings]
    return repr([*about, links, kinds, result.timings, maps and maps.cross.tolist()])

if __name__ == "__main__":
    with Client(sys.argv[1], api_key="old-secret") as client, open(sys.argv[2], "wb") as file:
        pickle.dump(made := results(client), file)
    print(*map(contents, made), sep="\\n")
"""


@pytest.fixture(scope="module")
def second(released, tiny, tmp_path_factory):
    """The second release, with its server and today's on the same key file and models file."""
    folder, release = tmp_path_factory.mktemp("files"), released("233a96c")
    (folder / "keys").write_text(
        "# ours\nold-secret name=zoë priority=normal limit=200\n", "utf-16"
    )
    (folder / "models").write_text(f"main={tiny('bart')}  # the default\r\n\r\n{tiny('t5')}\r\n")
    flags = "--api-key-file", folder / "keys", "--models-file", folder / "models", "--threads=1"
    flags += ("--precision=float32",)
    with release.server(*flags) as old, Server(*flags) as new:
        yield release, old, new


def test_key_files_and_models_files_mean_what_they_did(second):
    def seen(server):
        with Client(server.target, api_key="old-secret") as client:
            client.generate("x", max_new_tokens=1, priority="high", request_id="mine")
            models = [(model.name, model.revision) for model in client.models()]
        assert eventually(lambda: server.logged(request_id="mine"))
        [line] = server.logged(request_id="mine")
        return models, line["key"], line["priority"]

    _, old, new = second
    assert seen(new) == seen(old)


def test_pickled_results_open_whole(second, tmp_path):
    (release, old, _), todays = second, {"__name__": "program"}
    exec(PICKLE, todays)
    expected = release.run(PICKLE, old.target, tmp_path / "results").splitlines()
    results = pickle.loads((tmp_path / "results").read_bytes())
    assert list(map(todays["contents"], results)) == expected
    maps = results[0].attention
    assert (maps.token_ids, maps.source_token_ids, maps.logprobs) == (None, None, None)
    maps.save_npz(tmp_path / "maps.npz")
    assert "<html" in results[0].to_html()


def test_a_run_that_the_release_began_is_resumed(second, tmp_path):
    (release, old, new), state = second, tmp_path / "out.partial.state"
    (tmp_path / "in").write_text("".join(f"Room {number} is free.\n" for number in range(150)))

    def generate(python, server, *flags):
        command = "-m", "heedful", "generate", "--input=in", "--max-new-tokens=20", *flags
        env = {"HEEDFUL_API_KEY": "old-secret", "HEEDFUL_TARGET": server.target}
        return subprocess.Popen([*python, *command], cwd=tmp_path, env=os.environ | env)

    with generate(release.python, old, "--output=out", "--concurrency=1") as begun:
        assert eventually(lambda: state.exists() and state.read_text().count("\n") > 5)
        begun.send_signal(signal.SIGINT)
    assert not (tmp_path / "out").exists()
    before = new.metric("heedful_priority_requests_total")
    assert generate([sys.executable], new, "--output=out", "--resume").wait() == 0
    assert new.metric("heedful_priority_requests_total") - before < 150
    assert generate([sys.executable], new, "--output=whole").wait() == 0
    assert (tmp_path / "out").read_text() == (tmp_path / "whole").read_text()
