"""A tokenizer that cannot be loaded as it was meant is refused, in one line that names why."""

import shutil

import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import normalizers

from heedful_model.errors import LoadError
from heedful_model.tokenizer import load_tokenizer
from tests.tiny import edit_json, write_original_tokenizer

OLDER_FILES = [
    ("t5", "spiece.model"),
    ("pegasus", "spiece.model"),
    ("bart", "vocab.json"),
    ("bart", "merges.txt"),
    ("mbart", "sentencepiece.bpe.model"),
    ("nllb", "sentencepiece.bpe.model"),
    ("marian", "source.spm"),
    ("marian", "target.spm"),
    ("marian", "vocab.json"),
    ("m2m100", "sentencepiece.bpe.model"),
]


def assert_refused(folder, naming, model_type="t5"):
    with pytest.raises(LoadError, match=naming) as caught:
        load_tokenizer(folder, model_type)
    assert "\n" not in str(caught.value)


def cut_off(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(("family", "name"), OLDER_FILES)
def test_a_cut_off_empty_or_missing_file_is_named(tmp_path, family, name):
    write_original_tokenizer(family, tmp_path)
    cut_off(tmp_path / name)
    assert_refused(tmp_path, f"{name} is damaged or cut off")
    (tmp_path / name).write_bytes(b"")
    assert_refused(tmp_path, f"{name} is damaged or cut off")
    (tmp_path / name).unlink()
    assert_refused(tmp_path, name)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content", ['{"model": {"voc', "[]"])
def test_damaged_json_is_named(tiny, tmp_path, name, content):
    shutil.copytree(tiny("t5"), tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text(content)
    assert_refused(tmp_path, name)


def test_a_sentencepiece_model_cut_between_two_pieces_is_noticed(tmp_path):
    write_original_tokenizer("t5", tmp_path)
    path = tmp_path / "spiece.model"
    pieces = ModelProto.FromString(path.read_bytes()).pieces
    path.write_bytes(ModelProto(pieces=pieces[:50]).SerializeToString())
    assert_refused(tmp_path, "spiece.model is damaged or cut off")


@pytest.mark.parametrize(
    ("family", "key", "value", "naming"),
    [
        ("t5", "tokenizer_class", "CanineTokenizer", "CanineTokenizer"),
        ("t5", "tokenizer_class", "BartTokenizer", "tokenizer.json holds another kind"),
        ("mt5", "tokenizer_class", "PreTrainedTokenizerFast", "tokenizer.json is missing"),
        ("marian", "separate_vocabs", True, "separate_vocabs"),
        ("marian", "sp_model_kwargs", {"enable_sampling": True}, "sp_model_kwargs"),
        ("marian", "unk_token", "[UNK]", "vocab.json lacks"),
        ("m2m100", "language_codes", "wmt99", "language_codes"),
        ("mbart", "src_lang", "english", "src_lang"),
        ("nllb", "tgt_lang", "fr", "tgt_lang"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(tiny, tmp_path, family, key, value, naming):
    shutil.copytree(tiny(family), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "tokenizer_config.json", **{key: value})
    assert_refused(tmp_path, naming)


def test_a_saved_decoder_that_may_rewrite_streamed_text_is_refused(tiny, tmp_path):
    shutil.copytree(tiny("t5"), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="TokenizersBackend")
    wordpiece = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    edit_json(tmp_path / "tokenizer.json", decoder=wordpiece)
    assert_refused(tmp_path, "decoder")


@pytest.mark.parametrize("family", ["t5", "mt5", "nllb"])
@pytest.mark.parametrize("kind", [AttributeError, KeyError, TypeError, ValueError])
def test_a_change_in_the_library_is_not_blamed_on_the_files(tiny, monkeypatch, family, kind):
    def changed(*arguments):
        raise kind("no longer like this")

    folder = tiny(family)
    monkeypatch.setattr(normalizers, "Precompiled", changed)
    with pytest.raises(LoadError, match=f"tokenizers 0.*{kind.__name__}.*no longer") as caught:
        load_tokenizer(folder, "")
    assert "damaged" not in str(caught.value)


def test_a_file_that_cannot_be_read_is_not_called_damaged(tmp_path):
    (tmp_path / "tokenizer.json").mkdir()
    assert_refused(tmp_path, "cannot read tokenizer.json: Is a directory")


def test_an_unknown_model_type_is_named(tmp_path):
    assert_refused(tmp_path, "whisper", model_type="whisper")
