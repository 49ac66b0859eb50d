"""From files as people save them to pairs, and from pairs to a vocabulary."""

import json
import unicodedata

import pytest

from heedful_model.tokenizer import load_tokenizer
from heedful_model.training.corpus import hold_out, read_corpus, read_lines
from heedful_model.training.recipe import TrainingError
from heedful_model.training.vocabulary import learn_vocabulary
from tests.training import PROMPTS, REPLIES, write

TEXT = "누구세요?\n\nCafé au lait\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.rstrip().encode(),
        TEXT.encode("utf-8-sig"),
        *(f"\ufeff{TEXT}".encode(f"utf-{bits}-{end}") for bits in (16, 32) for end in ("le", "be")),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \n\ufeff").encode(),
        TEXT.replace(" ", "\u2028\x85\f\t\xa0").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert read_lines(tmp_path / "file", "utf-8") == ["누구세요?", "", "Café au lait"]


@pytest.mark.parametrize(
    ("encoding", "fault"), [("cp949", "2 of .* is not utf-8"), ("utf-16-le", "1 of .* has a NUL")]
)
def test_another_encoding_is_refused_by_line_until_it_is_named(tmp_path, encoding, fault):
    (path := tmp_path / "file").write_bytes("Hello\n학생\n".encode(encoding))
    with pytest.raises(TrainingError, match=f"line {fault}.*--encoding"):
        read_lines(path, "utf-8")
    assert read_lines(path, encoding) == ["Hello", "학생"]


@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        ("abc", "ab", "source has 3 lines, but .*target has 2"),
        ("", "", "no line with text in both"),
        ("a ", " b", "no line with text in both"),
    ],
)
def test_files_that_make_no_pairs_are_refused(tmp_path, sources, targets, message):
    with pytest.raises(TrainingError, match=message):
        read_corpus(write(tmp_path / "source", sources), write(tmp_path / "target", targets))


def test_blank_lines_at_the_end_of_one_file_do_no_harm(tmp_path):
    corpus = read_corpus(write(tmp_path / "source", "ab"), write(tmp_path / "target", "AB  "))
    assert (corpus.pairs, corpus.blank) == ([("a", "A"), ("b", "B")], 2)


def test_a_held_out_pair_is_never_trained_on_even_if_it_is_repeated():
    pairs = [(f"{n}", f"{-n}") for n in range(1000)] * 2
    trained, held = hold_out(pairs, seed=0)
    assert (len(trained), len(held)) == (1960, 20)
    assert set(trained) == set(pairs) - set(held)
    assert hold_out(pairs[:40] * 50, seed=0) == (pairs[:40] * 50, [])


def tokenizer_of(pairs, folder):
    for name, data in learn_vocabulary(pairs, None).items():
        (folder / name).write_bytes(data)
    return load_tokenizer(folder, "marian")


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "저는 학생입니다 ㅋㅋ",
        "面积是 5 m²，对吗？…",
        "أنا طالب، मैं छात्र हूँ, Tiếng Việt 👩‍🎓",
        "".join(map(chr, range(0x4E00, 0x5100))),
    ],
    ids=["one letter", "Korean", "changed by NFKC", "marks", "many characters"],
)
def test_one_pair_in_any_script_makes_a_vocabulary_that_loses_nothing(tmp_path, text):
    tokenizer = tokenizer_of([(text, text)], tmp_path)
    ids = tokenizer.encode_source(text).ids
    assert tokenizer.decode(ids) == text
    assert tokenizer.encode_source(unicodedata.normalize("NFD", text)).ids == ids


def test_a_language_tag_becomes_a_language_of_the_model(tmp_path):
    tokenizer = tokenizer_of([(">>fr<< Yes", "Oui"), (">>ko<< Yes", "네")], tmp_path)
    assert tokenizer.languages == ("fr", "ko")
    source = tokenizer.encode_source("Yes", target_language="ko")
    assert tokenizer.tokens(source.ids) == [">>ko<<", "▁Yes", "</s>"]


def test_the_vocabulary_keeps_to_its_size_or_says_what_it_needs():
    pairs = read_corpus(PROMPTS, REPLIES).pairs
    with pytest.raises(TrainingError, match=r"is 10, but .* need \d+$") as refusal:
        learn_vocabulary(pairs, 10)
    least = int(str(refusal.value).split()[-1])
    for size in (least, 300):
        assert len(json.loads(learn_vocabulary(pairs, size)["vocab.json"])) == size
