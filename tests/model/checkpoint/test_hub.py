"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import random
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from benchmarks.harness.server import eventually
from heedful_model.checkpoint.files import SMALL_FILES, WEIGHT_FILES
from heedful_model.checkpoint.hub import locate
from heedful_model.errors import LoadError
from tests.hub import COMMIT
from tests.tiny import edit_json

REPO, WEIGHTS = "ours/tiny", "model.safetensors"
BAKE = [sys.executable, Path(__file__).parents[3] / "deploy/image/fetch_models.py", REPO]


@pytest.fixture
def blobs(tmp_path):
    return tmp_path / "cache/models--ours--tiny/blobs"


def shard(folder):
    (folder / WEIGHTS).rename(folder / "one.safetensors")
    (folder / "two.safetensors").write_bytes(b"two")
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    (folder / f"{WEIGHTS}.index.json").write_text(json.dumps(index))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("absent", ["EntryNotFound", ""], ids=["hub", "mirror"])
@pytest.mark.parametrize("sharded", [False, True])
def test_only_the_files_that_are_read_are_fetched(hub, sharded, absent):
    hub.absent = absent
    if sharded:
        shard(hub.repos[REPO])
    wanted = contents(hub.repos[REPO])
    for name in ("pytorch_model.bin", "pytorch_model.bin.index.json", "model.onnx"):
        (hub.repos[REPO] / name).write_bytes(b"another format")
    checkpoint = locate(REPO)
    assert (checkpoint.revision, contents(checkpoint.folder)) == (COMMIT, wanted)


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub):
    edit_json(hub.repos[REPO] / "config.json", model_type="llama")
    with pytest.raises(LoadError, match="llama"):
        locate(REPO)
    assert WEIGHTS not in hub.sent


def test_a_private_repository_opens_with_a_token_and_then_from_the_cache(hub, monkeypatch):
    hub.token = "secret"
    with pytest.raises(LoadError, match="if it is private, set HF_TOKEN"):
        locate(REPO)
    monkeypatch.setenv("HF_TOKEN", "secret")
    with pytest.raises(LoadError, match="no revision v3"):
        locate(f"{REPO}@v3")
    fetched = locate(f"{REPO}@v2")
    hub.asked.clear()
    assert (locate(f"{REPO}@{COMMIT}"), hub.asked) == (fetched, [])


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "set HF_TOKEN"), (403, "account of HF_TOKEN has no access")]
)
def test_a_gated_model_says_where_to_ask_for_access(hub, status, advice):
    hub.refusals = dict.fromkeys(contents(hub.repos[REPO]), (status, "GatedRepo"))
    with pytest.raises(LoadError, match=f"gated: .*{advice}.* at huggingface.co/{REPO}"):
        locate(REPO)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *product(["two.safetensors", "generation_config.json", "spiece.model"], [403, 429, 503]),
        ("two.safetensors", 404),  # for a file that is optional, 404 is how a hub says "none"
    ],
)
def test_one_refused_file_fails_the_download_until_it_is_given(hub, name, status):
    shard(hub.repos[REPO])
    hub.refusals[name] = (status,)
    for _ in range(2):  # the second time, the other files are cached
        with pytest.raises(LoadError, match=f"{status}.*{name}") as caught:
            locate(REPO)
        assert "\n" not in str(caught.value)
    hub.refusals.clear()
    assert contents(locate(REPO).folder) == contents(hub.repos[REPO])


def test_weights_that_another_program_cached_do_not_excuse_refused_settings(hub):
    for name in ("config.json", WEIGHTS):
        hf_hub_download(REPO, name)
    hub.refusals["generation_config.json"] = (429,)
    with pytest.raises(LoadError, match=r"429.*generation_config\.json"):
        locate(REPO)


@pytest.mark.parametrize("status", [429, 503])
def test_a_model_cached_from_a_mirror_outlasts_its_outage(hub, status):
    hub.absent = ""
    fetched = locate(REPO)
    hub.refusals = dict.fromkeys(SMALL_FILES + WEIGHT_FILES, (status,))
    assert locate(REPO) == fetched


def test_a_repository_with_no_config_is_refused(hub):
    (hub.repos[REPO] / "config.json").unlink()
    with pytest.raises(LoadError, match=r"^there is no such folder, .* no config\.json"):
        locate(REPO)


def test_no_image_is_baked_without_weights(hub):
    (hub.repos[REPO] / WEIGHTS).unlink()
    baking = subprocess.run(BAKE, capture_output=True, text=True)
    assert (baking.returncode, "it has no weights" in baking.stderr) == (1, True)


@pytest.mark.parametrize("filled_by", ["us", "another program"])
@pytest.mark.parametrize("hub_is", ["not asked", "gone"])
def test_a_cached_model_with_no_generation_config_loads_offline(
    hub, monkeypatch, filled_by, hub_is
):
    (hub.repos[REPO] / "generation_config.json").unlink()
    if filled_by == "us":
        locate(REPO)
    for name in contents(hub.repos[REPO]):
        hf_hub_download(REPO, name)
    if hub_is == "gone":
        hub.__exit__()
    else:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = locate(REPO).folder
    assert contents(folder) == contents(hub.repos[REPO])
    (folder / WEIGHTS).unlink()
    with pytest.raises(LoadError, match=r"no weights|not wholly cached"):
        locate(REPO)


def test_a_killed_download_does_not_spoil_the_next(hub, blobs):
    chunk = constants.DOWNLOAD_CHUNK_SIZE
    data = random.Random(0).randbytes(chunk + 50_000)
    (hub.repos[REPO] / WEIGHTS).write_bytes(data)
    hub.stall = WEIGHTS, chunk + 1
    parts = f"{hashlib.sha256(data).hexdigest()}*.incomplete"
    with subprocess.Popen(BAKE) as baking:
        began = eventually(lambda: any(x.stat().st_size == chunk for x in blobs.glob(parts)))
        baking.kill()
    assert began
    hub.stall = None
    assert (locate(REPO).folder / WEIGHTS).read_bytes() == data


def test_finding_a_model_and_reading_its_text_import_no_torch():
    modules = ["checkpoint.hub", "tokenizer", "segmentation.sentences", "alignment.links"]
    imports = "".join(f"import heedful_model.{name}; " for name in modules)
    program = imports + "import sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
