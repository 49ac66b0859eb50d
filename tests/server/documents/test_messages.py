"""A program's messages in PO and JSON, and the dialects that they are written in."""

import json

import pytest
from babel.messages.pofile import read_po

from heedful import InvalidArgumentError
from heedful_model.errors import InputError
from tests.server.documents.judges import po_frame
from tests.server.documents.support import kinds


def catalogue(*entries, language=""):
    header = f"Language: {language}\\nContent-Type: text/plain; charset=UTF-8\\n"
    return f'msgid ""\nmsgstr "{header}"\n\n' + "\n\n".join(entries) + "\n"


def entry(source, flags=""):
    return f"#, {flags}\n" * bool(flags) + f'msgid "{source}"\nmsgstr ""'


def messages(file):
    """Once msgfmt has checked it."""
    po_frame(file)
    return [message for message in read_po(file.splitlines()) if message.id]


@pytest.mark.parametrize(
    ("flags", "source", "said", "expected"),
    [
        ("java-format", "The user {0} can''t", "L'ami X1 n'a", "L''ami {0} n''a"),
        ("java-format", "Use '{'braces{0}", "L'X1 y X2", "L'''{' y {0}"),
        ("c-format", "%s is half done", "X1 à 100 %", None),
        ("c-format", "%s is 50%% done", "X1 est à 50 % fini", "%s est à 50 %% fini"),
        ("no-c-format", "It is 50% done", "Fini à 50 % déjà", "Fini à 50 % déjà"),
        ("python-brace-format", "Use {{ for {name}", "X1 pour X2", "{{ pour {name}"),
        ("qt-format", "Copy %1 to %2", "Vers X2, X1 l'est", "Vers %2, %1 l'est"),
        ("lisp-format", "Found ~D files", "X1 fichiers ~", "~D fichiers ~~"),
        ("", "The user {0} left", "L'ami X1 part", "L’ami {0} part"),
    ],
)
def test_an_entrys_flags_say_how_it_is_read_and_written(flags, source, said, expected, translate):
    [message] = messages(translate(catalogue(entry(source, flags)), "po", lambda _: said))
    assert (message.string, message.fuzzy) == (expected or source, not expected)


def test_french_apostrophes_are_doubled_for_java(german):
    file = catalogue(entry("The user {0} has no access to {1}", "java-format"))
    [message] = messages(german(file, format="po", target_language="fr").text)
    assert message.string == "L''utilisateur {0} n''a pas accès à {1}"


@pytest.mark.parametrize(
    ("source", "read", "said", "expected"),
    [
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("Se&ttings", "Settings", "Einstellungen", "Eins&tellungen"),
        ("Save a&s...", "Save as...", "Als Datei sichern...", "Als Datei &sichern..."),
        ("_Open", "Open", "Öffnen", "Ö_ffnen"),
        ("Pre_ferences", "Preferences", "Optionen", "_Optionen"),
        ("E-_mail", "E-mail", "Per Mail", "Per _Mail"),
        ("Barnes&Noble shut", "Barnes&Noble shut", "Barnes&Noble zu", "Barnes&Noble zu"),
        ("Don&#8217;t go", "Don’t go", "Geh nicht", "Geh nicht"),
        ("&Cut && paste", "Cut & paste", "Cut & Einfügen", "&Cut && Einfügen"),
        ("&Open...", "Open...", "開く...", "開く(&O)..."),
        ("AT&T offers", "AT&T offers", "AT&T bietet", "AT&T bietet"),
        ("Run this::", "Run this", "Tu das.", "Tu das::"),
        ("See :ref:`a b` or ``c``", "See X1 or X2", "Sieh X2, X1", "Sieh ``c``, :ref:`a b`"),
    ],
)
def test_a_labels_marks_are_not_the_models_business(source, read, said, expected, translate):
    [message] = messages(translate(catalogue(entry(source)), "po", {read: said}.get))
    assert message.string == expected


def test_only_an_entry_with_a_warning_becomes_fuzzy(translate):
    obsolete = '#, fuzzy\n#~ msgid "Old"\n#~ msgstr "Alt"'
    entries = (
        obsolete,
        entry("Go 出口"),
        entry("Stop"),
        "#: a.c:1\n" + entry("To %s 出口", "c-format"),
    )
    found = messages(translate(catalogue(*entries), "po"))
    assert [(x.string, x.fuzzy) for x in found] == [
        ("GO 出口", True),
        ("STOP", False),
        ("TO %s 出口", True),
    ]


def test_a_stale_translation_is_warned_of_and_credits_are_left(scripted):
    stale, names = '#, fuzzy\nmsgid "Open"\nmsgstr "Zu"', 'msgctxt "NAME OF TRANSLATORS"\n'
    entries = stale, entry("translator-credits"), names + entry("Your names")
    reply = scripted(file := catalogue(*entries, language="de"), "po")
    assert (reply.text, kinds(reply)) == (file, ["kept"])


@pytest.mark.parametrize(
    ("declared", "asked", "written"),
    [
        ("", "de-AT", "de_AT"),
        ("de_CH", "de", "de_CH"),
        ("de@formal", "de-DE", "de@formal"),
        ("German", "de", "German"),
    ],
)
def test_a_catalogue_names_its_language(declared, asked, written, translate):
    file = translate(catalogue(entry("Go"), language=declared), "po", language=asked)
    assert f"Language: {written}\\n" in file


@pytest.mark.parametrize("declared", ["fr", "pt_BR", "lb"])
def test_the_catalogue_of_another_language_is_refused(declared, translate):
    with pytest.raises(InputError, match=f"line 2 .* '{declared[:2]}.*'de'") as refusal:
        translate(catalogue(entry("Go"), language=declared), "po")
    assert refusal.value.reason == "WRONG_LANGUAGE"


@pytest.mark.parametrize("named", ["French", "\\nLanguage-Team: French <fr@example.org>"])
def test_a_language_may_be_named_in_words(named, translate):
    with pytest.raises(InputError, match="language as 'fr'"):
        translate(catalogue(entry("Go"), language=named), "po")


def test_the_language_of_a_prefix_counts_too(client):
    with pytest.raises(InvalidArgumentError, match="'fr', but the translation's is 'de'"):
        client.generate_document(
            catalogue(language="fr"), prefix="translate English to German: ", format="po"
        )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('See $t(items, {"count": {{n}} }) now', 'SEE $t(items, {"count": {{n}} }) NOW'),
        ("Go to @:menu.home or @.lower:name", "GO TO @:menu.home OR @.lower:name"),
        ("Nobody|One guest|{count} guests", "NOBODY|ONE GUEST|{count} GUESTS"),
        ("{0} None|[1,9] Some|[10,Inf[ Many", "{0} NONE|[1,9] SOME|[10,Inf[ MANY"),
        ("[Draft] up-to-date", "[DRAFT] UP-TO-DATE"),
        ("Hello [name], read [this](a.md)", "HELLO [name], READ [THIS](a.md)"),
        (
            "Got {n, plural, one {# file} other {# files}}",
            "GOT {n, plural, one {# FILE} other {# FILES}}",
        ),
        *(
            (x, x)
            for x in ["yyyy-MM-dd", "h:mm a", "Arial, sans-serif", "#fff", "_blank", "%d %B %Y"]
        ),
    ],
)
def test_only_the_prose_of_a_json_message_changes(source, expected, translate):
    assert json.loads(translate(json.dumps(source), "json")) == expected


def test_each_plural_form_is_a_sentence_of_its_own(german):
    source = '"Nobody is coming|One guest is coming|{count} guests are coming"'
    assert (
        german(source, format="json").text == '"Niemand kommt|Ein Gast kommt|{count} Gäste kommen"'
    )


def test_an_apostrophe_never_quotes_a_placeholder(translate):
    assert translate('"Of {name}"', "json", lambda _: "C'est d'X1") == '"C\'est d’{name}"'


def test_json_names_its_new_language_and_keeps_its_names(translate):
    table = {"@@locale": "en", "language": "Language", "icon": "delete", "all": [{"lang": "en"}]}
    table |= {"lang": "add", "hint": "drag&drop"}
    expected = table | {"@@locale": "de_CH", "language": "LANGUAGE", "lang": "ADD"}
    expected |= {"hint": "DRAG&DROP"}
    assert json.loads(translate(json.dumps(table), "json", language="de-CH")) == expected
