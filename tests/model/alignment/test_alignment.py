"""Word alignment: the heads' way through the engine, words, links and calibration files."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful import AttentionSpec
from heedful_model.alignment.calibration import (
    SHIPPED,
    Calibration,
    read_calibration,
    usual_calibration,
)
from heedful_model.alignment.links import find_links
from heedful_model.alignment.words import find_words
from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.errors import InputError, LoadError
from tests.local import BART as BART_CNN
from tests.local import FLAN_T5, Local
from tests.tiny import ENGLISH, FOREIGN

OPTIONS = {"max_new_tokens": 7, "min_new_tokens": 7, "num_beams": 3, "num_return_sequences": 2}
STACK = Stack(layers=3, heads=4, d_k=12, d_ff=85, d_model=48)
BART = Architecture("bart", 400, STACK, STACK)
CALIBRATION = {
    "version": 1,
    "family": "bart",
    "decoder_layers": 3,
    "decoder_heads": 4,
    "producing": [[2, 0], [0, 3], [1, 1]],
    "reading": [[0, 3], [0, 2]],
}


def write(folder, **changes):
    (path := folder / "heads.json").write_text(json.dumps(CALIBRATION | changes))
    return path


@pytest.fixture(scope="module", params=["float32", "int8"])
def calibrated(request, tiny, tmp_path_factory):
    path = write(tmp_path_factory.mktemp("heads"))
    source = tiny("bart")
    return Local(source, request.param, threads=2, alignment=(("local", path),))


@pytest.mark.parametrize(
    "spec",
    [
        None,
        AttentionSpec(),
        AttentionSpec(mean_layers=True, mean_heads=True, decoder=True),
        AttentionSpec(layers=[-1, 0], heads=[2, 0]),
        AttentionSpec(layers=[1, 0], heads=[3, 1, 2], mean_heads=True),
        AttentionSpec(cross=False, encoder=True),
    ],
)
def test_alignment_and_maps_do_not_disturb_each_other(spec, calibrated):
    options = OPTIONS | {"target_prefix": [8, 9]}
    both = calibrated.submit(ENGLISH[1], align=True, attention=spec, **options)
    whole, maps = (calibrated.run(ENGLISH[1], attention=x, **options) for x in ("cross", spec))
    hypotheses, outputs = both.result().hypotheses, both.outcome().outputs
    for ours, output, every, alone in zip(
        hypotheses, outputs, whole.hypotheses, maps.hypotheses, strict=True
    ):
        cross = every.attention.cross
        steps = CALIBRATION["producing"], CALIBRATION["reading"]
        expected = [np.mean([cross[layer, head] for layer, head in step], axis=0) for step in steps]
        np.testing.assert_allclose(output.aligning, expected, atol=1e-5)
        assert (ours.alignment is None, alone.alignment) == (False, None)
        if spec and spec.cross:
            np.testing.assert_allclose(ours.attention.cross, alone.attention.cross, atol=1e-5)


def test_score_finds_the_links_of_generate_in_the_callers_own_text(client):
    options = {"prefix": "translate English to French: ", "align": True}
    generated = client.generate(ENGLISH[3], **options)
    assert client.score(ENGLISH[3], generated.token_ids, **options).alignment == generated.alignment

    def words(result):
        return [(link.source, result.text[slice(*link.target)]) for link in result.alignment]

    spaced = "  " + generated.text.replace(" ", "   ")
    scored = client.score(ENGLISH[3], spaced, **options)
    assert (scored.text, words(scored)) == (spaced, words(generated))


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_words_that_change_places_are_linked(is_cut_off, client):
    """No step reads the last token of an output that was cut off."""
    source = "She bought a red car."
    options = {"prefix": "translate English to French: ", "align": True}
    result = client.generate(source, **options)
    if is_cut_off:
        count = result.tokens.index("▁rouge") + 1
        result = client.generate(source, max_new_tokens=count, **options)
        assert (result.finish_reason, result.tokens[-1]) == ("length", "▁rouge")
    links = {(source[slice(*x.source)], result.text[slice(*x.target)]) for x in result.alignment}
    assert {("She", "Elle"), ("bought", "acheté"), ("red", "rouge"), ("car", "voiture")} <= links
    assert not {("red", "voiture"), ("car", "rouge")} & links
    assert all(0 < link.weight <= 1 for link in result.alignment)


@pytest.mark.parametrize(
    ("source", "unknown", "around"),
    [
        ("I love 😀 pizza.", "😀", "liebe [] Pizza"),
        ("The word 출구 means exit.", "출구", "Wort [] bedeutet"),
        ("😀 Good morning.", "😀", "[] Guten"),
        ("Good night 😀", "😀", "Nacht []"),
        ("Thanks 👍🏽, see you soon!", "👍🏽", "Dank[],"),
        ("See you soon!🎉", "🎉", "![]"),
        ("(😀) is a smile.", "😀", "([])"),
        ("He met Dvořák.", "Dvořák", " [Dvoák]."),
    ],
)
def test_what_the_vocabulary_lacks_is_linked_to_its_hole_alone(source, unknown, around, client):
    result = client.generate(source, target_language="de", align=True)
    ((start, end),) = [x.target for x in result.alignment if source[slice(*x.source)] == unknown]
    assert around in f"{result.text[:start]}[{result.text[start:end]}]{result.text[end:]}"
    (hole,) = [x.target for x in result.warnings if x.kind == "unknown_output"]
    assert start <= hole[0] == hole[1] <= end


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "mbart"])
def test_the_special_tokens_after_a_final_space_are_no_hole(family, tiny, local):
    source = local(tiny(family)).tokenizer.encode_source("Go ")
    assert find_words("Go ", source.spans).spans == [(0, 2)]


def test_ids_have_no_words_to_align(tiny, local):
    with pytest.raises(InputError, match="align needs a text"):
        local(tiny("bart")).submit([0, 9, 2], align=True)


def test_an_output_with_no_words_has_no_links(tiny, local):
    assert local(tiny("t5"), "int8").run("Hello.", [1], align=True).alignment == []


def test_a_language_tag_is_not_a_word(tiny, local):
    result = local(tiny("marian")).run(">>fr<< Bus", "pont", align=True)
    assert [link.source for link in result.alignment] == [(7, 10)]


@pytest.mark.parametrize(("count", "weight"), [(40, 0.7), (40, 0.15), (3, 0.7)])
def test_a_few_words_copied_from_a_long_source_are_all_linked(count, weight):
    rng = np.random.default_rng(0)
    copied = rng.choice(800, count, replace=False)
    rows = (1 - weight) * rng.dirichlet(np.ones(800), count + 1).astype(np.float32)
    rows[np.arange(count), copied] += weight
    source, target = (
        find_words("a " * n, [(2 * i, 2 * i + 1) for i in range(n)]) for n in (800, count)
    )
    planes = np.stack([rows, np.roll(rows, 1, axis=0)])
    links = find_links(planes, Calibration(STACK, ((0, 0),), ((0, 1),)), source, target)
    found = [(link.source[0] // 2, link.target[0] // 2) for link in links]
    assert found == sorted(zip(copied, range(count), strict=True))


@pytest.mark.parametrize("family", ["t5", "bart", "marian"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is room 7 free? Bring 4,500 X-ray chairs", "Is room 7 free ? Bring 4,500 X-ray chairs"),
        ("It is red. Go", "It is red . Go"),
        (" Mr. Jack  (very) lazy", "Mr. Jack ( very ) lazy"),
        ("Où n'y fermé, 다리 공사.", "Où n'y fermé , 다리 공사 ."),
    ],
)
def test_tokens_make_words(family, text, expected, tiny, local):
    source = local(tiny(family)).tokenizer.encode_source(text, prefix="summarize: ")
    assert [text[slice(*span)] for span in find_words(text, source.spans).spans] == expected.split()


def test_chinese_has_a_word_for_each_token():
    words = find_words("我喜欢NASA。", [(0, 0), (0, 1), (1, 3), (3, 5), (5, 7), (7, 8), None])
    assert words.spans == [(0, 1), (1, 3), (3, 7), (7, 8)]


@pytest.mark.parametrize("family", ["t5", "mt5", "bart", "marian", "m2m100"])
def test_output_tokens_are_found_in_the_text(family, tiny, local):
    tokenizer = local(tiny(family)).tokenizer
    for text in (*FOREIGN, ENGLISH[5], "Où est 漢字 ?"):
        ids = tokenizer.encode_target(text)
        if tokenizer.decode(ids) == text:
            ours = find_words(text, tokenizer.output_spans(ids, text))
            assert ours.spans == find_words(text, tokenizer.target_spans(text)).spans

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(st.lists(st.integers(0, tokenizer.size + 4), max_size=20))
    def any_ids(ids):
        text = tokenizer.decode(ids)
        spans = tokenizer.output_spans(ids, text)
        assert len(spans) == len(ids)
        words = find_words(text, spans).spans
        bounds = [0, *(at for word in words for at in word), len(text)]
        assert bounds == sorted(bounds)
        if "\N{REPLACEMENT CHARACTER}" not in text:
            assert "".join(text[a:b] for a, b in words).split() == "".join(text.split()).split()

    any_ids()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "sets version to 2: this server reads version 1"),
        ({"version": None}, "has no version"),
        ({"family": "t5"}, "this model's is bart"),
        ({"decoder_heads": 8}, "sets decoder_heads to 8: this model's is 4"),
        ({"reading": [[3, 0]]}, r"reading to \[\[3, 0\]\]: .* from \[0, 0\] to \[2, 3\]"),
        ({"reading": [[0, -1]]}, "pairs from"),
        ({"producing": "all"}, "pairs from"),
        ({"producing": [], "reading": []}, "lists no heads"),
        ({"confidence": 0}, "sets confidence to 0: it must be above 0"),
    ],
)
def test_a_bad_calibration_is_named(changes, message, tmp_path):
    with pytest.raises(LoadError, match=message):
        read_calibration(write(tmp_path, **changes), BART)


@pytest.mark.parametrize(("empty", "shift"), [("reading", 0), ("producing", 1)])
def test_the_heads_of_one_step_are_enough(empty, shift, tmp_path):
    heads = read_calibration(write(tmp_path, **{empty: []}), BART)
    words = find_words("a b c", [(0, 1), (2, 3), (4, 5), None])
    plane = np.eye(4, k=-shift, dtype=np.float32)
    links = find_links(np.stack([plane, plane]), heads, words, words)
    assert [(link.source, link.target) for link in links] == [(x, x) for x in words.spans]


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.json")), ids=lambda path: path.stem)
def test_a_shipped_calibration_is_for_its_checkpoint_alone(path):
    file = json.loads(path.read_text())
    stack = Stack(file["decoder_layers"], file["decoder_heads"], 64, 64, 48)
    architecture = Architecture(file["family"], 400, stack, stack)
    heads = read_calibration(path, architecture)
    assert usual_calibration(architecture, file["model"], "a" * 40) == heads
    assert usual_calibration(architecture, "an-alias", file["revision"]) == heads
    assert not usual_calibration(architecture, "someone/fine-tuned", "a" * 40).calibrated
    folder_of_that_name = usual_calibration(architecture, file["model"], "files-" + "a" * 16)
    assert not folder_of_that_name.calibrated


@pytest.mark.parametrize(
    "name",
    [
        FLAN_T5,
        pytest.param("google-t5/t5-base", marks=pytest.mark.large),
        pytest.param("google/flan-t5-base", marks=pytest.mark.large),
    ],
)
def test_shipped_heads_align_a_translation(name, local):
    model, source, target = local(name, "int8"), "She has a red car.", "Elle a une voiture rouge."
    result = model.run(source, target, prefix="translate English to French: ", align=True)
    links = {(source[slice(*x.source)], target[slice(*x.target)]) for x in result.alignment}
    assert model.served.info.calibration.calibrated
    assert links == set(
        zip(source[:-1].split(), ["Elle", "a", "une", "rouge", "voiture"], strict=True)
    ) | {(".", ".")}


@pytest.mark.large
def test_shipped_heads_find_what_a_summary_copied(local):
    source, target = " ".join(ENGLISH), ENGLISH[3]
    result = local(BART_CNN, "int8").run(source, target, align=True)
    start = source.index(target)
    copied = {x.target for x in result.alignment if x.source[0] == start + x.target[0]}
    assert len(copied) >= len(target.split())
