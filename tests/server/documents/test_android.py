"""Android's string resources, as aapt compiles them."""

import pytest

from heedful.v1 import inference_pb2 as pb
from tests.server.documents.judges import android_values

NAMESPACE = 'xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2"'


def resources(*values, more=""):
    strings = "".join(f'<string name="s{n}">{value}</string>' for n, value in enumerate(values))
    return f"<resources {NAMESPACE}>{strings}{more}</resources>"


@pytest.mark.parametrize(
    ("value", "read", "said", "shown"),
    [
        (r"Your name:\u0020", "Your name:", "Ton nom :", "Ton nom : "),
        (r"Please wait\u2026", "Please wait…", "Patientez...", "Patientez…"),
        ('"It\'s a small house"', "It's a small house", "C'est petit", "C'est petit"),
        (r"Say \"yes\"", 'Say "yes"', 'Dis "oui"', r"Dis \"oui\""),
        ("%1$s is 50 per cent done", "X1 is 50 per cent done", "X1 à 50 %", "%1$s à 50 %%"),
        ("Up 2 or 3 per cent", "Up 2 or 3 per cent", "De 2 % ou 3 % ici", "De 2 % ou 3 % ici"),
        ("Why not", "Why not", "?Por qué no", "?Por qué no"),
        ('Hi <xliff:g id="a">Bob</xliff:g>', "Hi X1", "X1, salut", "Bob, salut"),
        (r"<![CDATA[It\'s old]]>", "It's old", "C'est vieux", "C'est vieux"),
    ],
)
def test_an_app_shows_what_the_model_said(value, read, said, shown, translate):
    output = translate(resources(value), "android", {read: said}.get)
    assert android_values(output) == {"s0": shown}


def test_references_and_other_resources_stay(scripted):
    more = '<color name="c">@android:color/white</color><item name="i" type="id"/>'
    more += '<style name="t"><item name="android:gravity">center</item></style>'
    more += '<string name="own" translatable="false">Our name</string>'
    file = resources(
        "Settings", "@string/s0", " @android:string/ok", "?android:attr/text", more=more
    )
    reply = scripted(file, "xml")
    assert (reply.text, reply.format) == (file.replace("Settings", "SETTINGS"), pb.FORMAT_ANDROID)
    assert android_values(reply.text) == android_values(file) | {"s0": "SETTINGS"}


def test_each_form_of_a_plural_is_formatted_if_any_is(translate):
    forms = (
        '<plurals name="p"><item quantity="one">{}</item><item quantity="other">{}</item></plurals>'
    )
    file = resources(more=forms.format("One per cent off", "%d per cent off"))
    output = translate(file, "android", lambda x: x.replace("per cent", "%"))
    assert output == resources(more=forms.format("One %% off", "%d %% off"))


def test_an_array_that_gains_percent_signs_compiles(translate):
    file = resources(
        more='<string-array name="a"><item>2 per cent or 3 per cent off</item></string-array>'
    )
    output = translate(file, "android", lambda x: x.replace("per cent", "%"))
    assert (android_values(output), output.count(" % ")) == ({}, 2)


def test_other_xml_with_this_root_is_not_taken_for_android(translate):
    assert "GO ON" in translate("<resources><link><title>Go on</title></link></resources>", "xml")


def test_a_file_in_french_compiles(german):
    file = resources("%1$s is 50 per cent complete", "The user has <b>no access</b>.\\nTry again.")
    values = android_values(german(file, format="android", target_language="fr").text)
    assert "50 %%" in values["s0"]
    assert values["s1"].startswith("L'utilisateur n'a pas accès.\\n")
