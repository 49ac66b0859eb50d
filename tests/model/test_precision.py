"""`--precision auto` keeps int8 for a sound checkpoint, and takes float32 for one that strays."""

import json
import math
import shutil

import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from heedful_model import precision
from heedful_model.checkpoint.hub import locate
from heedful_model.errors import LoadError
from heedful_model.fidelity import logprob_error
from tests.local import DE, FLAN_T5, T5, Local
from tests.tiny import ENGLISH, FAMILIES

SOURCES = [DE + text for text in ENGLISH[:7]]


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The folder of remembered errors, which starts empty."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets/heedful/int8"


@pytest.fixture
def checks(monkeypatch):
    errors = []

    def counted(model):
        errors.append(logprob_error(model))
        return errors[-1]

    monkeypatch.setattr(precision, "logprob_error", counted)
    return errors


@pytest.fixture(scope="module")
def outliers(tmp_path_factory):
    """t5-small, with a few inputs of each feed-forward layer far larger and their weights smaller.

    In float32 it is the same model.
    """
    folder = shutil.copytree(locate(T5).folder, tmp_path_factory.mktemp("outliers") / "t5")
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    for name in [name for name in tensors if name.endswith("wi.weight")]:
        tensors[name][:, ::64] /= 2**14
        tensors[name.replace("DenseReluDense.wi", "layer_norm")][::64] *= 2**14
    save_file(tensors, folder / "model.safetensors")
    return folder


def texts(model):
    return [result.text for result in model.run_together(SOURCES)]


def test_planted_outliers_are_caught_once_and_served_in_float32(
    outliers, kept, checks, local, caplog
):
    expected = texts(local(T5))
    assert sum(a != b for a, b in zip(texts(Local(outliers, "int8")), expected, strict=True)) > 1
    assert not checks  # since int8 was asked for by name
    for _ in range(2):
        caplog.clear()
        model = Local(outliers, "auto")
        assert (model.served.info.precision, texts(model)) == ("float32", expected)
        assert f"serving {outliers} in float32" in caplog.text
        assert f"are off by {checks[0]:.2f}, and 0.15 is allowed" in caplog.text
    assert len(checks) == 1


def test_float32_is_refused_where_it_would_not_fit(outliers, kept, monkeypatch):
    monkeypatch.setattr("heedful_server.memory.free_bytes", lambda: 300 << 20)
    with pytest.raises(LoadError, match="it does not fit"):
        Local(outliers, "auto")


def test_real_checkpoints_keep_int8_and_a_measured_one_is_not_checked(kept, checks):
    assert (Local(T5, "auto").served.info.precision, checks) == ("int8", [])
    for source in (locate(T5).folder, FLAN_T5):
        assert Local(source, "auto").served.info.precision == "int8"
    assert len(checks) == 2
    assert 0 < min(checks) <= max(checks) < precision.BOUND / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_the_measure_finds_no_error_in_float32_and_some_in_int8(family, tiny, local):
    assert logprob_error(local(tiny(family)).model) < 1e-5
    assert 1e-3 < logprob_error(local(tiny(family), "int8").model) < precision.BOUND


def test_values_that_are_not_finite_in_int8_mean_float32(tiny, kept, checks, tmp_path, caplog):
    """The cache is float16 there."""
    folder = shutil.copytree(tiny("t5"), tmp_path / "t5")
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    tensors["decoder.block.0.layer.1.EncDecAttention.v.weight"] *= 1e6
    tensors["decoder.block.0.layer.1.EncDecAttention.o.weight"] /= 1e6
    save_file(tensors, folder / "model.safetensors")
    for _ in range(2):
        assert Local(folder, "auto").run("Hello.", max_new_tokens=2).precision == "float32"
    assert [*map(math.isnan, checks)] == [True]
    assert caplog.text.count("are not finite") == 2


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"version": 2, "error": 9}'])
def test_a_file_that_cannot_be_used_is_written_anew(content, tiny, kept, checks):
    kept.mkdir(parents=True)
    (path := kept / f"{locate(str(tiny('t5'))).revision}.json").write_text(content)
    assert Local(tiny("t5"), "auto").served.info.precision == "int8"
    assert json.loads(path.read_text()) == {"version": 1, "error": checks[0]}


def test_a_folder_that_cannot_be_written_only_costs_the_next_start(tiny, kept, checks, caplog):
    kept.parent.parent.write_text("a file is in the way")
    for _ in range(2):
        assert Local(tiny("t5"), "auto").served.info.precision == "int8"
    assert len(checks) == caplog.text.count("the next start will check int8 again") == 2
