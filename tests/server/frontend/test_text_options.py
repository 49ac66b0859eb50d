"""Options that are given in words: languages, bad words and special tokens."""

import json
import shutil

import pytest

from heedful import InvalidArgumentError
from heedful_model.errors import InputError
from heedful_model.tokenizer import load_tokenizer
from heedful_model.tokenizer.language_codes import M2M_100, MBART_50, nearest
from heedful_server.frontend.languages import model_for
from tests.local import DE, T5

HOUSE = "The house is small."


def test_t5_is_asked_for_a_language_by_its_own_prefix(client):
    assert client.models()[0].language_pairs == [("en", "de"), ("en", "fr"), ("en", "ro")]
    expected = client.tokenize(HOUSE, prefix=DE)
    assert client.tokenize(HOUSE, target_language="de") == expected
    assert client.tokenize(HOUSE, source_language="EN", target_language="de", prefix=DE) == expected
    assert client.tokenize(DE + HOUSE, target_language="de") == expected
    assert client.generate(HOUSE, target_language="fr").text == "La maison est petite."
    scored = [
        client.score(HOUSE, "Das Haus.", **x) for x in ({"target_language": "de"}, {"prefix": DE})
    ]
    assert scored[0].logprobs == scored[1].logprobs


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (HOUSE, {"target_language": "es"}, "target_language is 'es', but .* en to de, en to fr"),
        (HOUSE, {"source_language": "de", "target_language": "fr"}, "source_language is 'de'"),
        (HOUSE, {"target_language": "fr", "prefix": DE}, "another language or task"),
        ([5, 1], {"target_language": "de"}, "target_language needs a text"),
        (HOUSE, {"temperature": 0}, "do_sample=False"),
        (HOUSE, {"bad_words": ["a", " "]}, r"bad_words\[1\] is blank"),
        (HOUSE, {"bad_words": "Haus"}, "must be a list of words"),
        (HOUSE, {"bad_words": ["a"] * 20_000}, "bad_words has 20000 words"),
        (HOUSE, {"request_id": "two words"}, "printable ASCII"),
    ],
)
def test_a_mistake_is_named(source, options, message, client):
    with pytest.raises(InvalidArgumentError, match=message):
        client.generate(source, **options)


def test_marian_offers_its_tags_from_the_languages_that_it_names(tiny, tmp_path):
    folder = shutil.copytree(tiny("marian"), tmp_path / "marian")
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"source_lang": "en+nl"}))
    tokenizer = load_tokenizer(folder, "marian")
    assert {("en", "fr"), ("nl", "de")} <= set(tokenizer.pairs)
    asked = tokenizer.encode_source("Hi", source_language="nl", target_language="fr")
    assert asked.ids == tokenizer.encode_source(">>fr<< Hi").ids


def test_the_first_model_with_the_pair_answers(tiny, local):
    bart, t5, mbart = (local(*x).served for x in ([tiny("bart")], [T5, "int8"], [tiny("mbart")]))

    def chosen(source, target, models=(bart, t5, mbart)):
        return model_for(models, source, target)

    assert chosen("", "de") is t5
    assert chosen("fr", "de") is chosen("", "ja") is mbart
    with pytest.raises(InputError, match=r"into 'ja'; on offer: en to de \(local\), en to fr"):
        chosen("", "ja", [bart, t5])


NLLB = "arb_Arab", "arz_Arab", "deu_Latn", "nob_Latn", "por_Latn", "zho_Hant", "zho_Hans"


@pytest.mark.parametrize(
    ("codes", "found"),
    [
        (NLLB, {"zh": "zho_Hans", "zh-hant": "zho_Hant", "zh-TW": "zho_Hant", "de": "deu_Latn"}),
        (NLLB, {"zh-Hans": "zho_Hans", "pt-BR": "por_Latn", "ar": "arb_Arab", "no": "nob_Latn"}),
        (MBART_50, {"pt-BR": "pt_XX", "zh-Hans": "zh_CN", "es-419": "es_XX", "ar-SA": "ar_AR"}),
        (MBART_50, {"EN-xx": "en_XX", "de_CH": "de_DE", "fil": "tl_XX", "iw": "he_IL"}),
        (M2M_100["m2m100"], {"pt-BR": "pt", "zh-Hans-CN": "zh", "nb-NO": "no", "deu_Latn": "de"}),
        (("pt_BR", "pt", "fr_CA"), {"pt": "pt", "pt-br": "pt_BR", "fr": "fr_CA"}),
        # A neighbour that many speakers can read is still another language.
        (("de", "nl", "hr", "zh"), dict.fromkeys(["lb", "af", "bs", "zh-Hant", "und", "?", "x-a"])),
    ],
)
def test_a_tag_finds_the_nearest_code_of_the_same_language(codes, found):
    assert {wanted: nearest(wanted, codes) for wanted in found} == found


def test_a_tag_with_a_region_is_served(client):
    result = client.generate(HOUSE, source_language="en-GB", target_language="de-DE")
    assert result.text == "Das Haus ist klein."


@pytest.mark.parametrize("beams", [1, 3])
def test_bad_words_are_banned_by_their_text(beams, client):
    options = {"prefix": DE, "num_beams": beams}
    assert client.generate(HOUSE, **options).text == "Das Haus ist klein."
    words = client.generate(HOUSE, bad_words=["Haus", "ist klein", "출구"], **options).text
    assert "Haus" not in words
    assert "ist klein" not in words


def test_special_tokens_can_be_kept(client):
    text = "The <extra_id_0> walks in the <extra_id_1> park."
    result = client.generate(text, skip_special_tokens=False)
    assert result.text.startswith("<extra_id_0>")
    assert "<extra" not in client.generate(text).text
    assert client.detokenize(result.token_ids, skip_special_tokens=False) == result.text
    with client.stream(text, skip_special_tokens=False) as stream:
        assert "".join(piece.text for piece in stream) == result.text
