"""Finding a glossary's terms, and making t5-small use them."""

from unicodedata import normalize

import pytest

from heedful import InvalidArgumentError
from heedful_server.frontend.request import MAX_TERMS
from heedful_server.review.terms import Glossary
from tests.local import DE

TERMS = {"cart": "Wagen", "shopping cart": "Warenkorb", "US": "USA", "Windows": "Windows"}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Your Shopping  Cart is a cart.", {"Shopping  Cart": "Warenkorb", "cart": "Wagen"}),
        ("Two carts of cartoons.", {"carts": "Wagen"}),
        ("Tell us about the US.", {"US": "USA"}),
        ("Windows has windows.", {"Windows": "Windows"}),
    ],
)
def test_terms_are_whole_words_and_the_longest_wins(text, found):
    assert {text[slice(*x.span)]: x.translation for x in Glossary(TERMS).find(text)} == found


@pytest.mark.parametrize("of_text", ["NFC", "NFD"])
@pytest.mark.parametrize("of_terms", ["NFC", "NFD"])
def test_accents_match_however_they_are_encoded(of_text, of_terms):
    glossary = Glossary({normalize(of_terms, "crème brûlée"): normalize(of_terms, "Süßspeise")})
    [term] = glossary.find(text := normalize(of_text, "One crème brûlée, please."))
    assert text[term.span[1] :] == ", please."
    assert term.uses("Eine Süßspeise, bitte.") == [(5, 14)]


@pytest.mark.parametrize(
    ("source", "glossary", "words"),
    [
        ("The car is very old.", {"car": "Wagen"}, "Der Wagen ist sehr alt."),
        ("The doctor is tired.", {"doctor": "Ärztin"}, "Die Ärztin ist müde."),
        ("We like the garden.", {"garden": "garden"}, " garden"),
        ("The man is in the house.", {"man": "Herr", "house": "Gebäude"}, "Herr ist im Gebäude"),
    ],
)
def test_terms_are_used_in_a_fluent_sentence(source, glossary, words, client):
    for call in (client.generate, client.generate_document):
        result = call(source, prefix=DE, glossary=glossary)
        assert words in result.text
        assert result.warnings == []


def test_an_output_that_has_its_terms_is_left_alone(client):
    source, glossary = "The house is old.", {"house": "Haus", "boat": "Kahn"}
    plain, held = (client.generate(source, prefix=DE, glossary=x) for x in (None, glossary))
    assert held.hypotheses == plain.hypotheses


def test_a_term_that_cannot_be_used_is_warned_of(client):
    options = {"glossary": {"car": "Wagen"}, "target_prefix": "Das Auto ist"}
    [warning] = client.generate("The car is old.", prefix=DE, **options).warnings
    assert (warning.kind, warning.source, warning.target) == ("glossary", (4, 7), (4, 8))


@pytest.mark.parametrize(
    ("glossary", "cause"),
    [
        ({" ": "leer"}, "blank"),
        ({"car": ""}, "blank"),
        ({"car " * 51: "Wagen"}, "over 200 characters"),
        (dict.fromkeys(map(str, range(MAX_TERMS + 1)), "x"), "the limit is 50000"),
    ],
    ids=["no term", "no translation", "long", "many"],
)
def test_a_bad_glossary_is_refused(glossary, cause, client):
    with pytest.raises(InvalidArgumentError, match=cause):
        client.generate("The car is old.", prefix=DE, glossary=glossary)
