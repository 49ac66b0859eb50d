"""The one order of badness, and the warning of a wrong language, on t5-small."""

import pytest

from tests.local import DE
from tests.server.review.test_warnings import judge, marked

FERRY = "The ferry leaves at noon and returns in the evening."
GOOD = ["I am a student.", "The house is green.", "We will come back tomorrow."]
FAULTY = {
    "Oil prices fell in Austria.": "unknown_output",
    "Serve your own model": "language",
    "The tram was empty.": "addition",
    "%d file was deleted.": "omission",
    "WARNING: HOT SURFACE": "untranslated",
}


def test_plain_faults_come_before_doubts_and_doubts_before_the_rest(client):
    def checked(text):
        return client.generate(text, prefix=DE, check=True)

    for text, kind in FAULTY.items():
        assert marked(result := checked(text), kind), text
        assert 0.6 <= result.risk <= 1
    doubted = checked("To whom it may concern,")
    [(source, target)] = marked(doubted, "addition")
    assert source
    assert target
    assert 0.5 <= doubted.risk < 0.6
    assert all(result.warnings == [] and result.risk < 0.5 for result in map(checked, GOOD))


def test_a_whole_copy_ranks_above_a_changed_number_and_that_above_no_fault(client):
    source = "The ferry carries 40 cars and leaves at noon."
    right = "Die Fähre befördert 40 Autos und fährt mittags ab."
    copy, changed, good = (
        judge(client, source, x) for x in (source, right.replace("4", "9"), right)
    )
    assert copy.risk > 0.9 > changed.risk >= 0.6 > 0.5 > good.risk


def test_a_letter_that_the_model_lacks_is_no_fault_of_anothers_translation(client):
    result = judge(client, "Oil prices fell in Austria.", "Die Ölpreise fielen in Österreich.")
    assert {warning.kind for warning in result.warnings} == {"unknown_output"}
    assert result.risk < 0.5


def test_a_hole_is_marked_in_both_texts(client):
    result = client.generate("Oil prices fell in Austria.", prefix=DE, check=True)
    assert marked(result, "unknown_output") == [("Oil prices", ""), ("Austria", "")]


@pytest.mark.parametrize("text", [*FAULTY, *GOOD, "To whom it may concern,", "It says 출구."])
def test_repair_lowers_the_risk_of_whatever_it_replaces(text, client):
    first, repaired = (client.generate(text, prefix=DE, **{x: True}) for x in ("check", "repair"))
    assert repaired.risk < first.risk if repaired.repair else repaired.risk == first.risk


def test_a_sentence_of_a_document_has_the_risk_of_the_warnings_that_it_ends_up_with(client):
    text = "\n\n".join([*FAULTY, *GOOD, "It costs 6,433,721.43 euros."])
    sentences = client.generate_document(text, prefix=DE, check=True, repair=False).sentences
    assert [x.risk >= 0.5 for x in sentences] == [bool(x.warnings) for x in sentences]
    assert {bool(x.warnings) for x in sentences} == {False, True}


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("Le ferry part à midi et revient le soir.", "French"),
        ("The boat goes at twelve and comes back at night.", "English"),
        ("De veerboot vertrekt om twaalf uur en komt 's avonds terug.", "Dutch"),
        ("Паром отправляется в полдень и возвращается вечером.", "Russian"),
    ],
)
def test_a_translation_in_another_language_is_warned_of(target, name, client):
    [warning] = [x for x in judge(client, FERRY, target).warnings if x.kind == "language"]
    assert warning.message.endswith(f"is in {name}, not in German")
    assert warning.target == (0, len(target))


@pytest.mark.parametrize(
    "asking", [{"target_language": "fr-CA"}, {"prefix": "Translate this in English into French: "}]
)
def test_the_language_is_the_one_that_was_asked_for(asking, client):
    french, german = "Le ferry part à midi.", "Die Fähre fährt mittags ab."
    results = [client.score(FERRY, x, check=True, **asking) for x in (french, german)]
    assert [bool(marked(result, "language")) for result in results] == [False, True]


def test_only_the_sentence_in_the_wrong_language_is_marked(client):
    source = "The shop is closed. My brother lives in a small village."
    result = judge(client, source, "Der Laden ist zu. Mon frère habite dans un petit village.")
    [(origin, place)] = marked(result, "language")
    assert place == "Mon frère habite dans un petit village."
    assert "brother lives" in origin
    assert "shop" not in origin


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("She saw The Lord of the Rings.", "Sie sah The Lord of the Rings."),
        (
            "Jean-Pierre Beaulieu left Château Margaux.",
            "Jean-Pierre Beaulieu verließ Château Margaux.",
        ),
        ("Hairdresser", "Friseur"),
        ("Indonesia", "Indonesien"),
        ("REST API", "REST API"),
    ],
)
def test_names_and_single_words_are_not_taken_for_another_language(source, target, client):
    assert marked(judge(client, source, target), "language") == []


def test_repair_brings_an_output_back_to_the_language(client):
    result = client.generate_document("Serve your own model", target_language="de")
    assert "Modell" in result.text
    assert "language" not in [warning.kind for warning in result.warnings]


@pytest.mark.parametrize(
    ("source", "target", "missed"),
    [
        ("7 file was deleted.", "7 wurde gelöscht.", "file"),
        ("Driver seriously injured in accident", "Fahrer schwer verletzt", "accident"),
        ("Where will you go?", "Wohin gehen Sie?", None),
        ("Enter the file name.", "Geben Sie den Dateinamen ein.", None),
    ],
)
def test_one_word_is_missed_in_a_short_text_unless_it_is_common_or_in_a_compound(
    source, target, missed, client
):
    omitted = [text.split()[-1] for text, _ in marked(judge(client, source, target), "omission")]
    assert omitted == [missed] * bool(missed)


def test_a_noun_that_only_a_particle_answers_to_is_missed(client):
    result = client.generate("%d folder was deleted.", target_language="fr", check=True)
    assert (result.text, marked(result, "omission")) == ("%d a été supprimé.", [("folder", None)])


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("The Best Way To Cook Rice At Home", 0.9, 1),
        ("Storm Hits Coast", 0.5, 0.6),
        ("Anke Gellert-Helpenstein", 0, 0.5),
    ],
)
def test_a_copied_headline_is_untranslated_unless_it_may_be_a_name(text, least, most, client):
    assert least <= judge(client, text, text).risk <= most


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("Visit {} for details.", "https://example.com/docs/getting-started"),
        ("Email {} today.", "john.smith@example.com"),
        ("Open the file {} now.", "/usr/local/share/notes/first.txt"),
        ("Use the flag {} here.", "--interactive"),
    ],
)
@pytest.mark.parametrize("language", ["de", "fr"])
def test_copied_code_is_no_fault_and_repair_keeps_it(source, code, language, client):
    first, repaired = (
        client.generate(source.format(code), target_language=language, **{way: True})
        for way in ("check", "repair")
    )
    assert marked(first, "untranslated") == marked(first, "language") == []
    assert code in repaired.text or code not in first.text
