import sys

import numpy as np
import pytest

from heedful import Attention, AttentionSpec
from tests.client.made import made_result
from tests.client.support import DE, STUDENT


def test_maps_come_back_from_a_file_with_their_labels_and_origin(client, tmp_path):
    spec = AttentionSpec(decoder=True, layers=[-1, 0], mean_heads=True, dtype="float16")
    result = client.generate(DE + STUDENT, attention=spec)
    result.attention.save_npz(tmp_path / "maps")
    loaded = Attention.load_npz(tmp_path / "maps")
    for name, saved in vars(result.attention).items():
        if isinstance(saved, np.ndarray):
            np.testing.assert_array_equal(getattr(loaded, name), saved, strict=True)
        else:
            assert getattr(loaded, name) == saved
    with np.load(tmp_path / "maps") as plain:
        assert (plain["version"], plain["model"], plain["precision"]) == (1, result.model, "int8")
        assert plain["cross_queries"].tolist() == result.tokens
        for name in ("token_ids", "source_token_ids", "logprobs"):
            assert plain[name].tolist() == getattr(loaded, name) == getattr(result, name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2, which needs a newer"),
        ({"format": "other"}, "not written by save_npz"),
        ({"cross_keys": ["a"]}, "does not fit its labels"),
        ({"token_ids": [1, 2, 3]}, "token_ids do not fit"),
        ({"source_token_ids": [1, 2]}, "source_token_ids do not fit"),
        ({"logprobs": [-0.5]}, "logprobs do not fit"),
        ({"token_ids": [1.5, 2.0]}, "token_ids are not a list of int64"),
        ({"logprobs": -0.5}, "logprobs are not a list of float64"),
        ({"cross": np.array([object()])}, "allow_pickle"),
        (None, "not a zip file"),
    ],
)
def test_a_file_that_is_not_ours_is_refused(tmp_path, change, message):
    path = tmp_path / "maps.npz"
    made_result("a b", "c").attention.save_npz(path)
    if change:
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | change)
    else:
        path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"maps.npz: .*{message}"):
        Attention.load_npz(path)


def test_bertviz_gets_what_transformers_would_have_given_it():
    import torch

    maps = made_result("a b c", "x y").attention
    arguments = maps.to_bertviz()
    assert arguments.pop("encoder_tokens") == ["▁a", "▁b", "▁c", "</s>"]
    assert arguments.pop("decoder_tokens") == ["<pad>", "▁x", "▁y"]
    assert list(arguments) == ["encoder_attention", "decoder_attention", "cross_attention"]
    for kind, (weights, _) in maps.maps().items():
        layers = arguments[f"{kind}_attention"]
        assert [layer.shape for layer in layers] == [(1, *weights.shape[1:])] * 2
        assert torch.equal(torch.cat(layers), torch.tensor(weights).float())


def test_the_bertviz_layout_needs_neither_torch_nor_the_decoders_map(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    arguments = made_result("a b c", "x y", kinds=["cross"]).attention.to_bertviz()
    assert arguments["decoder_tokens"] == ["<start>", "▁x", "▁y"]
    assert arguments["cross_attention"][1].shape == (1, 3, 3, 4)
    assert "torch" not in sys.modules
