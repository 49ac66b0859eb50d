"""`heedful generate --glossary`."""

import re
from pathlib import Path

import pytest

from tests.client.cli.support import files

TERMS = {"cart": "Korb", "salt, fine": "Feinsalz"}


@pytest.fixture
def with_glossary(shout):
    def run(glossary, *arguments, **more):
        Path("terms").write_bytes(glossary if isinstance(glossary, bytes) else glossary.encode())
        return shout("--glossary", "terms", *arguments, **more)

    return run


@pytest.mark.parametrize(
    "glossary",
    [
        'cart,Korb\n"salt, fine",Feinsalz',
        "cart\tKorb\t\r\n\r\nsalt, fine\tFeinsalz\t\r\ncart\tKorb\r\n",
        "sep=;\n# ours, from May\n cart ; Korb\n;\nsalt,\u00a0fine;Feinsalz\n",
        "cart\tKorb\nsalt, fine\tFeinsalz\n".encode("utf-16"),
        "cart;Korb;EN;DE\nsalt, fine;Feinsalz;EN;DE\n".encode("utf-8-sig"),
        "Shop terms;\nSource term;Target term\ncart;Korb\nsalt, fine;Feinsalz\n",
        "translation;term;note\nKorb;cart\nFeinsalz;salt, fine;new\n",
        "id;en-US;fr-FR;de-DE\n1;cart;panier;Korb\n2;salt, fine;;Feinsalz\n",
        "fr;en;de\npanier;cart;Korb\nsel;salt, fine;Feinsalz\n",
        "Term (fr);Term (en);Translation (German)\nx;cart;Korb\ny;salt, fine;Feinsalz\n",
        "en;de-CH;de\ncart;x;Korb\nsalt, fine;y;Feinsalz\n",
        "cart;panier;EN;FR\ncart;Korb;EN;DE\nsalt, fine;Feinsalz;EN;DE\n",
        "Deutsch;English\nKorb;cart\nFeinsalz;salt, fine\n",
    ],
)
def test_a_glossary_is_read_however_it_was_saved(with_glossary, shouting, glossary):
    assert with_glossary(glossary, "--document", "--target-language=de", "a").status == 0
    assert dict(shouting.requests[0].decoding.glossary) == TERMS


@pytest.mark.parametrize(
    "row",
    [
        "German,Deutsch",
        "source,Quelle",
        "C#,C#",
        "#tag,#Marke",
        "cat,Kater",
        "in,en",
        "English,Englisch",
    ],
)
def test_a_first_term_is_not_taken_for_a_header(with_glossary, shouting, row):
    assert with_glossary(row, "--document", "a").err == ""
    assert list(shouting.requests[0].decoding.glossary.items()) == [tuple(row.split(","))]


@pytest.mark.parametrize(
    ("glossary", "cause"),
    [
        ("\n", "no terms"),
        ("cart,Korb\nsalt\n", "line 2 needs a term and its translation"),
        ("cart,Korb\nsalt, fine,Feinsalz\n", "line 2 has 3 cells"),
        ("cart,Korb\n\ncart,Wagen\n", "lines 1 and 3 give 'cart' two"),
        ('cart,Korb\n"salt,Salz\n', "line 2 .* quotation mark"),
        ("en,de,fr\ncart,Korb,panier\n", "--target-language"),
        ("cart,Korb\ndoor,Tür\n".encode("cp1252"), "line 2 is not utf-8 text. Save it"),
    ],
)
def test_a_bad_glossary_is_refused_before_any_work(with_glossary, shouting, glossary, cause):
    run = with_glossary(glossary, "--output", "out", lines=["a"])
    assert (run.status, shouting.requests, [*Path().glob("out*")]) == (1, [], [])
    assert re.match(f"Error: cannot use --glossary: .*{cause}", run.err)


@pytest.mark.parametrize(
    "asking", ["--target-language=de-AT", "--prefix=translate English to German: "]
)
@pytest.mark.parametrize(
    ("glossary", "cause"),
    [
        ("en,fr\ncart,panier", "'en', 'fr', has no column for the target language"),
        ("en,sw\ncart,mkokoteni", "'en', 'sw', has no column for the target language"),
        ("English,Swahili\ncart,mkokoteni", "has no column for the target language"),
        ("Source,Target (French)\ncart,panier", "has no column for the target language"),
        ("fr,de\npanier,Korb", "'fr', 'de', has no column for the source language, 'en'"),
        ("en,de-DE,de-CH\ncart,Korb,Chorb", "has 2 columns that could be the target"),
        ("ID,Begriff,Übersetzung\n1,cart,Korb", "'ID', 'Begriff', 'Übersetzung', does not say"),
        ("cart,panier,EN,FR", "its terms are from 'EN' to 'FR'"),
    ],
)
def test_columns_in_doubt_are_refused(with_glossary, shouting, glossary, cause, asking):
    run = with_glossary(glossary, asking, lines=["a"])
    assert (run.status, shouting.requests) == (1, [])
    assert cause in run.err


@pytest.mark.parametrize("flag", ["--output", "--report"])
def test_the_glossary_is_never_overwritten(with_glossary, flag):
    assert with_glossary("a,b", flag, "./terms", lines=["a"]).status == 2
    assert files()["terms"] == "a,b"


def test_a_run_is_resumed_only_with_the_same_terms(with_glossary, shouting):
    shouting.fails_at, flags = "b", ("--output", "out", "--resume")
    with_glossary("a,b", *flags, lines=["a", "b"])
    shouting.fails_at = None
    assert "a different --glossary" in with_glossary("a,c", *flags, lines=["a", "b"]).err
    assert "Resuming" in with_glossary("a;b\n", *flags, lines=["a", "b"]).err


@pytest.mark.parametrize("way", [(), ("--document",), ("--field", "text")])
def test_the_model_uses_the_terms(generate, way):
    Path("terms.csv").write_text("car,Kraftwagen\n")
    run = generate("--glossary", "terms.csv", *way, lines=["text", "The car is red."])
    assert "Kraftwagen" in run.out
