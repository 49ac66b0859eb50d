"""Ids and text equal Transformers', for every family and every way its files are laid out."""

import json
import shutil
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken
from transformers import AutoTokenizer

from heedful_model.checkpoint.download import download_small_files
from heedful_model.checkpoint.files import TOKENIZER_FILES
from heedful_model.tokenizer import load_tokenizer
from tests.tiny import ENGLISH, FAMILIES, FOREIGN, edit_json, write_original_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
quick = settings(max_examples=20, derandomize=True, database=None, deadline=None)

FRAGMENTS = (
    "bridge", "The old", "Brücke", "мост", "12", "a", ".", " .", " ' ", " n't", "{x}", "▁",
    " ", "   ", "\t", "\n", "\r\n", "\xa0", "\u3000", "\u200b", "\ufeff", "\x00", "\x01", "\x85",
    "🙂", "👩\u200d👧", "ﬁ", "①", "e\u0301", "\ufffd", "다리 출구", normalize("NFD", "다리 출구"),
    "<extra_id_0>", "<extra_id_10>", "</s>", "<s>", "<pad>", "<unk>", "<mask>", "<mask_1>",
    "<mask_2>", "<unk_7>", "<n>", "<0x41>", "fr_XX", "fra_Latn", "__fr__", ">>fr<<", ">>", "<<",
    "<new>", "heedful", "<sep>", "<bos>", "<eos>",
)  # fmt: skip
MESSY_TEXTS = (
    *ENGLISH[:3],
    *FOREIGN[-3:],
    ">>fr<< Write a << b to shift. Then save.",
    ">>xx<< An unknown tag",
    "  Spaces   at both ends.  ",
    *(joint.join(FRAGMENTS) for joint in ("", " ", "  x ")),
)
messy_text = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join)


def only_older_files(family, folder):
    (folder / "tokenizer.json").unlink(missing_ok=True)
    write_original_tokenizer(family, folder)


def without_settings(family, folder):
    name = json.loads((folder / "tokenizer_config.json").read_text())["tokenizer_class"]
    if family in ("byt5", "mbart50", "nllb"):  # these share a model type with another tokenizer
        edit_json(folder / "config.json", tokenizer_class=name)
    (folder / "tokenizer_config.json").unlink()
    (folder / "special_tokens_map.json").unlink(missing_ok=True)


def saved_after_fine_tuning(family, folder):
    tokenizer = AutoTokenizer.from_pretrained(folder, clean_up_tokenization_spaces=True)
    tokenizer.add_tokens(["heedful", AddedToken("<new>", lstrip=True, rstrip=True)])
    tokenizer.add_special_tokens({"sep_token": "<sep>"})
    tokenizer(list(ENGLISH), truncation=True, padding="max_length", max_length=9)
    tokenizer.save_pretrained(folder)


def with_older_added_tokens(family, folder):
    only_older_files(family, folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["heedful", "<sep>"])
    added = {t: i for t, i in tokenizer.get_added_vocab().items() if i >= tokenizer.vocab_size}
    (folder / "added_tokens.json").write_text(json.dumps(added))
    path = folder / "special_tokens_map.json"
    if not path.exists():
        path.write_text("{}")
    edit_json(path, sep_token={"content": "<sep>", "lstrip": False, "normalized": False})


def with_older_special_tokens(family, folder):
    """As early versions saved them: objects, in both files, and no `added_tokens_decoder`."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = {
        role: {"content": token, "lstrip": role == "mask_token", "normalized": True}
        for role, token in tokenizer.special_tokens_map.items()
    }
    extras = {"additional_special_tokens": list(map(str, tokenizer.extra_special_tokens))}
    typed = {role: token | {"__type": "AddedToken"} for role, token in tokens.items()}
    only_older_files(family, folder)
    edit_json(folder / "tokenizer_config.json", **typed, **extras)
    (folder / "special_tokens_map.json").write_text(json.dumps(tokens | extras))


def with_options(**options):
    return lambda family, folder: edit_json(folder / "tokenizer_config.json", **options)


LAYOUTS = [
    pytest.param(family, layout, id=f"{family}-{layout.__name__}")
    for family in (*FAMILIES, "byt5")
    if family != "flan-t5"  # the same tokenizer as T5's
    for layout in (
        only_older_files,
        without_settings,
        saved_after_fine_tuning,
        with_older_added_tokens,
        with_older_special_tokens,
    )
] + [
    pytest.param(family, with_options(**{key: value}), id=f"{family}-{key}-{value}")
    for family, key, value in [
        ("t5", "split_special_tokens", True),
        ("t5", "truncation_side", "left"),
        ("t5", "tokenizer_class", "T5TokenizerFast"),
        ("t5", "tokenizer_class", "MT5Tokenizer"),
        ("bart", "tokenizer_class", "PreTrainedTokenizerFast"),
        ("bart", "add_prefix_space", True),
        ("bart", "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output", True),
        ("byt5", "extra_ids", 0),
        ("byt5", "split_special_tokens", True),
        ("pegasus", "mask_token", None),
        ("mbart", "src_lang", "de_DE"),
        ("mbart50", "additional_special_tokens", None),
        ("mbart50", "tgt_lang", "fr_XX"),
        ("nllb", "legacy_behaviour", True),
        ("marian", "split_special_tokens", True),
        ("m2m100", "truncation_side", "left"),
        ("t5gemma", "add_bos_token", True),
        ("t5gemma2", "tokenizer_class", "GemmaTokenizerFast"),
    ]
]


def load_both(folder):
    model_type = json.loads((folder / "config.json").read_text())["model_type"]
    ours, theirs = load_tokenizer(folder, model_type), AutoTokenizer.from_pretrained(folder)
    if ours.languages and getattr(theirs, "tgt_lang", "") is None:
        theirs.tgt_lang = theirs.src_lang  # M2M-100's has no default
    return ours, theirs


def assert_same_on_text(ours, theirs, text, prefix=""):
    ids = theirs(prefix + text).input_ids
    source = ours.encode_source(text, prefix=prefix)
    assert source.ids == ids
    assert len(source.spans) == len(ids)
    assert all(0 <= start <= end <= len(text) for start, end in filter(None, source.spans))
    assert ours.tokens(ids) == theirs.convert_ids_to_tokens(ids)
    assert_same_on_ids(ours, theirs, ids)

    cut = ours.encode_source(text, prefix=prefix, limit=7, truncate=True)
    assert cut.ids == theirs(prefix + text, truncation=True, max_length=7).input_ids
    assert cut.truncated == (len(ids) > 7)
    assert ours.source_from_ids(ids, limit=7, truncate=True).ids == cut.ids

    labels = theirs(text_target=text).input_ids
    bare = theirs(text_target=text, add_special_tokens=False).input_ids
    is_gemma = theirs.eos_token == "<eos>"  # Its tokenizer frames a target as it does a source.
    assert ours.encode_target(text) == ([*bare, theirs.eos_token_id] if is_gemma else labels)
    assert ours.encode_target_prefix(text) == bare


def assert_same_on_ids(ours, theirs, ids):
    # Where no file lists the languages as special, Transformers leaves them in the text.
    languages = set(getattr(theirs, "lang_code_to_id", {}).values())
    expected = theirs.decode([i for i in ids if i not in languages], skip_special_tokens=True)
    assert ours.decode(ids) == expected
    assert ours.decode(ids, skip_special_tokens=False) == theirs.decode(ids)


@pytest.mark.parametrize(("family", "layout"), LAYOUTS)
def test_every_layout_of_files_gives_transformers_results(tiny, tmp_path, family, layout):
    for name in TOKENIZER_FILES:  # which shows that no other file is needed
        if (tiny(family) / name).exists():
            shutil.copy(tiny(family) / name, tmp_path)
    layout(family, tmp_path)
    ours, theirs = load_both(tmp_path)

    highest = max([*theirs.get_vocab().values(), *getattr(theirs, "id_to_lang_token", ())])
    assert ours.size == highest + 1
    assert_same_on_ids(ours, theirs, list(range(ours.size)))
    for text in MESSY_TEXTS:
        assert_same_on_text(ours, theirs, text)


@pytest.fixture(
    scope="module",
    params=[
        *FAMILIES,
        "byt5",
        "google-t5/t5-small",
        "google/flan-t5-small",
        "facebook/bart-large-cnn",
    ],
)
def both(request, tiny):
    if "/" not in request.param:
        return load_both(tiny(request.param))
    return load_both(download_small_files(request.param))


def test_known_hard_texts_give_transformers_results(both):
    assert both[0].size == len(both[1])
    for text in MESSY_TEXTS:
        assert_same_on_text(*both, text)
        assert_same_on_text(*both, text, prefix="translate English to German: ")


@quick
@given(text=messy_text, prefix=st.sampled_from(["", "summarize: ", "bri"]))
def test_random_messy_text_gives_transformers_results(both, text, prefix):
    assert_same_on_text(*both, text, prefix)


@quick
@given(data=st.data())
def test_random_ids_decode_as_in_transformers(both, data):
    ids = data.draw(st.lists(st.integers(0, both[0].size - 1), max_size=20))
    assert_same_on_ids(*both, ids)


@pytest.mark.parametrize("family", ["t5", "mbart", "m2m100", "nllb"])
def test_spare_rows_decode_as_in_transformers(tiny, family):
    ours, theirs = load_both(tiny(family))
    ids = ours.encode_target_prefix("The old bridge is closed.")
    assert_same_on_ids(ours, theirs, [ours.size, *ids[:3], ours.size + 1, ours.size, *ids[3:]])


@pytest.mark.parametrize("family", ["mbart", "mbart50", "m2m100", "nllb"])
def test_every_language_frames_text_as_in_transformers(tiny, family):
    ours, theirs = load_both(tiny(family))
    assert len(ours.languages) == {"mbart": 25, "mbart50": 52, "m2m100": 100, "nllb": 202}[family]
    for source, target in zip(ours.languages, reversed(ours.languages), strict=True):
        theirs.src_lang, theirs.tgt_lang = source, target
        expected = theirs("Good night.", text_target="Gute Nacht.")
        encoded = ours.encode_source("Good night.", source_language=source, target_language=target)
        assert encoded.ids == expected.input_ids
        assert ours.encode_target("Gute Nacht.", target_language=target) == expected.labels
        # mBART-25 is trained with the labels' last token moved to the front.
        role = (
            ("start", expected.labels[-1]) if family == "mbart" else ("first", expected.labels[0])
        )
        assert ours.target_language_token(target) == role


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", ["t5", "bart", "mbart", "marian", "nllb"])
def test_a_text_read_only_in_part_is_truncated_as_in_transformers(tiny, tmp_path, family, side):
    shutil.copytree(tiny(family), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "tokenizer_config.json", truncation_side=side)
    ours, theirs = load_both(tmp_path)
    gap = " " * 20_000  # so that the first window holds too few tokens
    text = gap.join(["Hello.", " ".join(ENGLISH * 70), "Goodbye."])
    source = ours.encode_source(text, limit=40, truncate=True)
    assert source.ids == theirs(text, truncation=True, max_length=40).input_ids
    assert set(source.spans) <= set(ours.encode_source(text).spans)
