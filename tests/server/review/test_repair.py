"""`repair`, on t5-small."""

import random

import numpy as np
import pytest

from benchmarks.harness.server import Server
from heedful import Client
from heedful_server.review.capitals import in_ordinary_case
from heedful_server.review.prose import is_prose
from tests.local import DE, FLAN_T5, T5

LOST_SENTENCE = "Kerr and Bloom have been married since 2010. Their son Flynn was born in 2011."


@pytest.fixture
def tokenizer(local):
    return local(T5, "int8").tokenizer


def links(result):
    return {
        result.source_text[slice(*x.source)]: result.text[slice(*x.target)]
        for x in result.alignment
    }


@pytest.mark.parametrize(
    ("source", "text", "method"),
    [
        ("The tram was empty.", "Die Straßenbahn war leer.", "dash"),
        ("The bus was full.", "Der Bus war voll.", "dash"),
        ("The street was noisy.", "Die Straße war laut.", "quotes"),
        ("Open the door.", "Öffnen Sie die Tür.", "letters"),
        ("Łukasz met Özdemir in Århus.", "Łukasz traf Özdemir in Århus.", "letters"),
    ],
)
def test_a_damaged_output_is_replaced_and_the_result_says_how(source, text, method, client):
    first = client.generate(source, prefix=DE)
    result = client.generate(source, prefix=DE, repair=True)
    assert (result.text, result.repair.method, result.repair.first_text) == (
        text,
        method,
        first.text,
    )
    assert {warning.kind for warning in result.warnings} <= {"unknown_source"}
    assert (result.alignment, result.logprobs, result.score) == (None, None, None)
    assert client.generate(DE + source, repair=True).text == text
    assert client.generate_document(source, prefix=DE).text == text
    unrepaired = client.generate_document(source, prefix=DE, repair=False)
    assert unrepaired.text == (text if first.unknown_spans else first.text)  # Names are protected.


def test_a_lost_sentence_comes_back(client):
    assert "2011" not in client.generate(LOST_SENTENCE, prefix=DE).text
    for options in ({}, {"do_sample": True, "top_k": 1}):  # which leaves only shorter pieces
        result = client.generate(LOST_SENTENCE, prefix=DE, repair=True, align=True, **options)
        assert {"Bloom": "Bloom", "son": "Sohn", "born": "geboren"}.items() <= links(result).items()
        assert (result.warnings, len(result.hypotheses)) == ([], 1)


def test_capitals_get_the_meaning_of_ordinary_case(client):
    text = "Do not open this door while the train is moving."
    loud, calm = (client.generate(x, prefix=DE, repair=True) for x in (text.upper(), text))
    assert (loud.text, loud.repair.method) == (calm.text, "case+letters")


@pytest.mark.parametrize(
    "source", ["REST API", "IBAN / BIC", "MM/DD/YYYY", "HTTP GET", "SWIFT CODE", "PDF, DOCX, XLSX"]
)
def test_a_copy_of_acronyms_or_a_pattern_is_not_repaired(source, client):
    result = client.generate(source, prefix=DE, repair=True)
    assert (result.text, result.repair) == (source, None)


def test_an_acronym_keeps_its_capitals_among_words_that_lose_them(client):
    assert client.generate("SAVE AS PDF", prefix=DE, repair=True).text == "Speichern als PDF"


def test_half_a_copy_of_capitals_does_not_beat_a_translation(client):
    result = client.generate("SHE HAS A HOUSE, BUT NO GARDEN OR GARAGE.", prefix=DE, repair=True)
    assert result.text.startswith("Sie hat ein Haus")


@pytest.mark.parametrize(
    "text",
    [
        *["REST API", "MMMM D, YYYY", "yyyy-MM-dd'T'HH:mm:ss", "EEE, MMM d 'at' h:mm a", "Do MMMM"],
        *["dd/mm/yyyy", "YYYYMMDD", "maxWidth", "12px", "SKU-1234", "x < y", "A4"],
    ],
)
def test_codes_and_patterns_are_not_prose(text, tokenizer):
    assert not is_prose(text, tokenizer)


@pytest.mark.parametrize(
    "text", ["No", "add", "Do it", "SAVE CHANGES", "Use MM/DD/YYYY", "12-year-old", "出", "Да"]
)
def test_any_word_is_prose(text, tokenizer):
    assert is_prose(text, tokenizer)


def test_a_good_output_stays_and_one_past_repair_keeps_its_warning(client):
    good = client.generate("I am a student.", prefix=DE, repair=True)
    assert (good.text, good.repair) == ("Ich bin Student.", None)
    cut = client.generate(LOST_SENTENCE, prefix=DE, repair=True, max_new_tokens=3)
    assert ([x.kind for x in cut.warnings], cut.repair) == (["length"], None)
    loop = client.generate("ho " * 9, prefix=DE, repair=True, max_new_tokens=60)
    assert "repetition" in [x.kind for x in loop.warnings] or len(loop.text) < 40


def test_spans_and_maps_are_those_of_the_output_that_was_kept(client, server):
    options = {"prefix": DE, "repair": True, "align": True, "attention": "all"}
    result = client.generate("The tram was empty.", **options)
    assert (links(result)["tram"], links(result)["empty"]) == ("Straßenbahn", "leer")
    assert result.attention.cross.shape[2:] == (len(result.tokens), len(result.source_tokens))
    with client.stream("The tram was empty.", **options) as stream:
        assert "".join(piece.text for piece in stream) == result.text
    np.testing.assert_array_equal(stream.result.attention.cross, result.attention.cross)
    filled = client.generate("Oil prices fell in Austria.", **options)
    assert links(filled)["Austria"] == "Österreich"
    assert "".join(filled.text[slice(*x)] for x in filled.spans if x) == filled.text.replace(
        " ", ""
    )
    assert server.metric("heedful_repairs_total", method="dash") >= 2


def test_a_documents_warnings_are_placed_in_the_whole(client):
    text = "Good night.\n\nDoctors are tired."
    document = client.generate_document(text, prefix=DE, repair=False)
    assert [document.text[x.target[0] :] for x in document.warnings] == ["rzte sind müde."]
    assert document.sentences[1].warnings == document.warnings


@pytest.mark.parametrize(
    ("text", "ordinary"),
    [
        ("STOP. I SAID STOP!", "Stop. I said stop!"),
        ("Please DO NOT FEED the NASA dogs.", "Please do not feed the NASA dogs."),
        ("THE EU LEADERS MET TODAY", "The EU leaders met today"),
        ("REST API", None),
        ("Use the AWS IAM CLI here.", None),
        ("NASA and the EU, UK, USA met.", None),
        ("NASA", None),
    ],
)
def test_only_shouting_is_put_in_ordinary_case(text, ordinary, tokenizer):
    assert in_ordinary_case(text, tokenizer) == ordinary


def test_ordinary_case_moves_no_character(tokenizer):
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices([*"ABCDEFİẞΣǄ ßa.", *[" OPEN ", " WINDOW "] * 8], k=30))
        assert len(in_ordinary_case(text, tokenizer) or text) == len(text)


def test_a_copy_never_takes_the_place_of_a_poor_translation():
    sources = ["Wednesday", "Enter a number.", "Comma-separated integers", "Czech"]
    with Server("--model", FLAN_T5) as server, Client(server.target) as client:
        results = client.generate_many(sources, prefix=DE, repair=True, max_new_tokens=24)
        texts = " ".join(result.text for result in results if result.repair)
        fair = client.generate("This is a good book.", prefix=DE, check=True)
    assert not {"Wednesday", "number.", "integers", "Czech"}.intersection(texts.split())
    assert fair.warnings == []  # Flan-T5 is less sure of its words than T5, even when it is right.
