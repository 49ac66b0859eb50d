"""Loading what the hub really holds, and refusing the rest by name."""

import json
import os
import shutil
import socket

import pytest
import torch
from safetensors.torch import load_file, save_file

from heedful_model.checkpoint.hub import locate
from heedful_model.errors import LoadError, NonFiniteError
from tests.local import T5, Local
from tests.oracle import Oracle, assert_same
from tests.tiny import ENGLISH, edit_json

OPTIONS = {"max_new_tokens": 6, "logprobs": True}


def edit_tensors(folder, edit):
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    edit(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def to_pickle(folder, shards=1, **options):
    state = Oracle(folder).model.state_dict()  # with tied tensors under each of their names
    (folder / "model.safetensors").unlink()
    if shards == 1:
        torch.save(state, folder / "pytorch_model.bin", **options)
        return
    files = {name: f"part-{index % shards}.bin" for index, name in enumerate(state)}
    for file in set(files.values()):
        torch.save({name: x for name, x in state.items() if files[name] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))


def to_shards(folder):
    model = Oracle(folder).model
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="200KB")


@pytest.mark.parametrize(
    "convert",
    [
        to_shards,
        lambda folder: edit_tensors(
            folder, lambda t: t.update({"lm_head.weight": t.pop("model.shared.weight")})
        ),
        to_pickle,
        lambda folder: to_pickle(folder, _use_new_zipfile_serialization=False),
        lambda folder: to_pickle(folder, shards=3),
    ],
    ids=["sharded", "tied as lm_head", "pickle", "old pickle", "sharded pickle"],
)
def test_every_layout_gives_the_same_result(convert, copy, tiny, local):
    convert(folder := copy("marian"))
    expected = local(tiny("marian")).run(ENGLISH[0], **OPTIONS)
    assert_same(Local(folder).run(ENGLISH[0], **OPTIONS), expected, 1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_weights_may_be_stored_in_any_float_type(dtype, copy):
    edit_tensors(folder := copy("bart"), lambda t: t.update({k: x.to(dtype) for k, x in t.items()}))
    Oracle(folder).check(Local(folder).run(ENGLISH[0], **OPTIONS), max_new_tokens=6)


@pytest.mark.parametrize("family", ["t5", "flan-t5", "mt5", "pegasus"])
def test_a_folder_that_transformers_saved_again_gives_the_same(
    family, tiny, local, oracle, tmp_path
):
    oracle(tiny(family)).model.save_pretrained(tmp_path)
    oracle(tiny(family)).tokenizer.save_pretrained(tmp_path)
    expected = local(tiny(family)).run(ENGLISH[0], **OPTIONS)
    assert_same(Local(tmp_path).run(ENGLISH[0], **OPTIONS), expected, 1e-5)


def test_an_old_checkpoint_keeps_its_decoding_defaults_in_its_config(copy):
    folder = copy("bart")
    (folder / "generation_config.json").unlink()
    edit_json(
        folder / "config.json", num_beams=3, max_length=9, min_length=7, forced_bos_token_id=5
    )
    result = Local(folder).run(ENGLISH[0])
    assert result.token_ids[0] == 5
    Oracle(folder).check(result)


@pytest.mark.parametrize("beside_generation_config", [False, True])
def test_an_old_bart_may_force_its_first_token_with_a_switch(beside_generation_config, copy):
    folder = copy("bart")
    edit_json(folder / "config.json", force_bos_token_to_be_generated=True, bos_token_id=7)
    if not beside_generation_config:
        (folder / "generation_config.json").unlink()
    result = Local(folder).run(ENGLISH[0], **OPTIONS)
    assert result.token_ids[0] == (0 if beside_generation_config else 7)
    Oracle(folder).check(result, max_new_tokens=6)


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "m2m100"])
@pytest.mark.parametrize("table", ["shared.weight", "decoder.embed_tokens.weight"])
def test_an_lm_head_that_differs_from_its_tied_table_is_used_as_in_transformers(
    family, table, copy
):
    def untie(tensors):
        prefix = "" if family == "t5" else "model."
        shared = tensors.pop(f"{prefix}shared.weight")
        tensors |= {prefix + table: shared, "lm_head.weight": shared.roll(1, 1)}

    edit_tensors(folder := copy(family), untie)
    Oracle(folder).check(Local(folder).run(ENGLISH[0], **OPTIONS), max_new_tokens=6)


def test_byt5_reads_and_writes_bytes(tiny, local, oracle):
    result = local(tiny("byt5")).run("Brücke 출구", attention="all", align=True, **OPTIONS)
    assert result.source_token_ids == [byte + 3 for byte in "Brücke 출구".encode()] + [1]
    oracle(tiny("byt5")).check(result, max_new_tokens=6)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_loaded_model_no_longer_needs_its_files(precision, copy):
    model = Local(folder := copy("t5"), precision)
    before = model.run(ENGLISH[0], **OPTIONS)
    path = folder / "model.safetensors"
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert_same(model.run(ENGLISH[0], **OPTIONS), before)


def test_a_folder_needs_no_network(tiny, monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")
    assert Local(tiny("t5")).run(ENGLISH[0], **OPTIONS).revision == locate(str(tiny("t5"))).revision


@pytest.mark.parametrize("convert", [None, to_shards, to_pickle])
def test_a_folders_revision_follows_every_byte_that_is_read_and_no_other(convert, copy, tmp_path):
    folder = copy("t5")
    if convert:
        convert(folder)
    revisions = [locate(str(folder)).revision]
    moved = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copyfile)
    (moved / "optimizer.pt").touch()
    assert locate(str(moved)).revision == revisions[0]
    for path in folder.iterdir():
        data = bytearray(path.read_bytes())
        if path.suffix == ".json":
            data += b" "
        else:
            data[len(data) // 3] ^= 1
        path.write_bytes(data)
        if not path.name.endswith("index.json"):  # which only lists the shards
            revisions.append(locate(str(folder)).revision)
    assert len(set(revisions)) == len(revisions) > 5


def test_a_revision_can_be_pinned():
    latest = locate(T5)
    assert len(latest.revision) == 40
    assert locate(f"{T5}@{latest.revision}") == latest


def test_a_pickle_never_runs_code(copy, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder := copy("t5")).joinpath("model.safetensors").unlink()
    torch.save({"shared.weight": Payload()}, folder / "pytorch_model.bin")
    with pytest.raises(LoadError, match="code is never run"):
        Local(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config", {"model_type": "bert"}, 'model_type to "bert": Heedful supports t5, mt5'),
        ("config", {"architectures": ["BartForSequenceClassification"]}, "architectures"),
        ("config", {"activation_function": "mish"}, 'activation_function to "mish"'),
        ("config", {"normalize_before": True}, "normalize_before to true"),
        ("config", {"share_encoder_decoder_embeddings": False}, "share_encoder_decoder"),
        ("config", {"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ("config", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("config", {"d_model": "48"}, 'd_model to "48": it must be an integer'),
        ("config", {"encoder_attention_heads": 5}, "it must divide d_model"),
        ("config", {"encoder_ffn_dim": 78}, r"fc2.weight has shape \[48, 77\].*\[48, 78\]"),
        ("config", {"decoder_layers": 2}, "no place for the tensor decoder.layers.2"),
        ("config", {"decoder_layers": 4}, "the tensor decoder.layers.3.* is missing"),
        ("config", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ("generation_config", {"encoder_no_repeat_ngram_size": 3}, "encoder_no_repeat_ngram_size"),
        ("generation_config", {"num_beams": 0}, "num_beams is 0"),
        ("generation_config", {"eos_token_id": 9999}, "eos_token_id to 9999"),
        ("generation_config", {"do_sample": True, "num_beams": 2}, "do_sample"),
    ],
)
def test_what_we_do_not_implement_is_refused_by_name(file, changes, message, copy):
    edit_json((folder := copy("bart")) / f"{file}.json", **changes)
    with pytest.raises(LoadError, match=message):
        Local(folder)


@pytest.mark.parametrize(
    ("convert", "name"),
    [
        (None, "config.json"),
        (None, "generation_config.json"),
        (None, "model.safetensors"),
        (to_pickle, "pytorch_model.bin"),
        (to_shards, "model.safetensors.index.json"),
    ],
)
def test_a_cut_off_file_is_named(convert, name, copy):
    folder = copy("bart")
    if convert:
        convert(folder)
    os.truncate(folder / name, (folder / name).stat().st_size // 2)
    with pytest.raises(LoadError, match=name):
        Local(folder)


def test_missing_weights_are_named(copy):
    to_shards(folder := copy("bart"))
    (shard := min(folder.glob("model-*.safetensors"))).unlink()
    with pytest.raises(LoadError, match=f"{shard.name}.* is missing"):
        Local(folder)
    (folder / "model.safetensors.index.json").unlink()
    with pytest.raises(LoadError, match="it has no weights"):
        Local(folder)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_non_finite_logits_fail_only_their_own_request(precision, copy):
    edit_tensors(folder := copy("flan-t5"), lambda t: t["shared.weight"][77].fill_(torch.inf))
    model = Local(folder, precision)
    alone = model.run([5, 6, 1], **OPTIONS)
    poisoned, neighbour = model.submit([5, 77, 1]), model.submit([5, 6, 1], **OPTIONS)
    with pytest.raises(NonFiniteError):
        poisoned.result()
    assert_same(neighbour.result(), alone, 1e-4)
    assert_same(model.run([5, 6, 1], **OPTIONS), alone)  # in the slots that held the NaNs
