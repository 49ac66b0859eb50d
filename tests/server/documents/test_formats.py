"""Each format, around stand-ins for the model."""

import re

import pytest

from heedful_model.errors import InputError
from tests.local import T5
from tests.server.documents.judges import po_frame
from tests.server.documents.support import answer


@pytest.mark.parametrize(
    ("kind", "file", "expected"),
    [
        ("html", "<p>Press <b>save</b> now.</p>", "<p>PRESS <b>SAVE</b> NOW.</p>"),
        ("html", '<img src="a b" alt="An old map">', '<img src="a b" alt="AN OLD MAP">'),
        ("html", "<a title='Go there'>here</a>", "<a title='GO THERE'>HERE</a>"),
        (
            "html",
            'Use <i translate="no">the tool</i> now',
            'USE <i translate="no">the tool</i> NOW',
        ),
        (
            "html",
            '<div translate="no">one <p translate="yes">two</p></div>',
            '<div translate="no">one <p translate="yes">TWO</p></div>',
        ),
        ("html", "Run <code>make all</code> now", "RUN <code>make all</code> NOW"),
        (
            "html",
            "<style>p {color: red}</style>Fish &amp; chips",
            "<style>p {color: red}</style>FISH &amp; CHIPS",
        ),
        ("xml", "<a><b>one thing</b><c>true</c></a>", "<a><b>ONE THING</b><c>true</c></a>"),
        ("xml", "<a><![CDATA[Save all]]></a>", "<a><![CDATA[SAVE ALL]]></a>"),
        (
            "xml",
            '<resources><string translatable="false">Own</string>'
            "<string>It\\'s %d</string></resources>",
            '<resources><string translatable="false">Own</string>'
            "<string>IT\\'S %d</string></resources>",
        ),
        ("markdown", "---\ntitle: Old\n---\n# New\n", "---\ntitle: Old\n---\n# NEW\n"),
        ("xml", "<p>Set <b>maxWidth</b> here.</p>", "<p>SET <b>maxWidth</b> HERE.</p>"),
        (
            "xml",
            '<a xml:lang="en"><b xml:lang="fr">oui</b><c>yes</c></a>',
            '<a xml:lang="de"><b xml:lang="fr">oui</b><c>YES</c></a>',
        ),
        ("markdown", "Run `make`:\n\n```\nmake all\n```\n", "RUN `make`:\n\n```\nmake all\n```\n"),
        ("markdown", "See [the guide](a.md) *now*.", "SEE [THE GUIDE](a.md) *NOW*."),
        ("markdown", "See [guide].\n\n[guide]: a.md", "SEE [GUIDE][guide].\n\n[guide]: a.md"),
        ("markdown", "|one|two|\n|-|-|\n|red|`x`|", "|ONE|TWO|\n|-|-|\n|RED|`x`|"),
        ("markdown", "- [x] done\n  and dusted", "- [x] DONE\n  AND DUSTED"),
        (
            "srt",
            "1\n00:00:01,000 --> 00:00:02,000\n<i>We go\nat dawn.</i>\n",
            "1\n00:00:01,000 --> 00:00:02,000\n<i>WE GO\nAT DAWN.</i>\n",
        ),
        (
            "vtt",
            "WEBVTT\n\nNOTE own\n\nfirst\n00:01.000 --> 00:02.000 align:start\n<v Guide>we go\n",
            "WEBVTT\n\nNOTE own\n\nfirst\n00:01.000 --> 00:02.000 align:start\n<v Guide>WE GO\n",
        ),
        (
            "po",
            'msgid "Open"\nmsgstr "Auf"\n\n#, c-format\nmsgid "Save %s\\n"\nmsgstr ""\n',
            'msgid "Open"\nmsgstr "Auf"\n\n#, c-format\nmsgid "Save %s\\n"\nmsgstr "SAVE %s\\n"\n',
        ),
        ("json", '{"old key": ["Hi {name}", 1.50]}', '{"old key": ["HI {name}", 1.50]}'),
        (
            "json",
            '"{n, plural, one {# file} other {# files}}"',
            '"{n, plural, one {# FILE} other {# FILES}}"',
        ),
        (
            "json",
            '\ufeff{"@a": {"about": "Own"}, "a": "Go"}',
            '\ufeff{"@a": {"about": "Own"}, "a": "GO"}',
        ),
    ],
)
def test_only_prose_changes(kind, file, expected, translate):
    assert translate(file, kind) == expected


@pytest.mark.parametrize(("language", "forms"), [("ja", 1), ("de", 2), ("pl", 3), ("ar", 6)])
def test_a_template_gets_its_languages_plural_forms(language, forms, local):
    file = (
        f'msgid ""\nmsgstr "Language: {language}\\n'
        'Content-Type: text/plain; charset=CHARSET\\n"\n\n'
        '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    )

    filled = answer(local(T5, "int8").served, file, str, format="FORMAT_PO").text
    assert po_frame(filled)
    assert len(re.findall(r'msgstr\[\d\] "%d files?"', filled)) == forms


@pytest.mark.parametrize(
    ("kind", "file", "line"),
    [
        ("html", '<p>One</p>\n<a href="x>Two', 2),
        ("xml", "<a>\n<b>One</c>\n</a>", 2),
        ("xml", "<a>\r\n\r\nFish & chips</a>", 3),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\nOne\n\n2\n00:00:03 to 00:00:04\nTwo", 6),
        ("vtt", "1\n00:00:01,000 --> 00:00:02,000\nOne", 1),
        ("po", 'msgid "One"\nmsgstr ""\n\nmsgid "Two\nmsgstr ""', 4),
        ("json", '{\n"a": "One",\n}', 3),
        ("xliff", "<resources/>", 1),
        ("android", "<resources>\n<string>a</resources>", 2),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(kind, file, line, translate):
    with pytest.raises(InputError, match=f"^line {line} is not valid") as refusal:
        translate(file, kind)
    assert refusal.value.reason == "MALFORMED_DOCUMENT"


@pytest.mark.parametrize(
    ("kind", "start", "end"),
    [("html", "<div>", ""), ("xml", "<a>", "</a>"), ("markdown", "> ", ""), ("json", "[", "]")],
)
def test_depth_has_a_limit(kind, start, end, translate):
    assert '"WORDS"' in translate(f'{start * 250}"words"{end * 250}', kind)
    with pytest.raises(InputError, match="line 1 is nested more than 256 deep"):
        translate(f'{start * 20_000}"words"{end * 20_000}', kind)


def test_no_entity_is_read_or_expanded(translate, tmp_path):
    (own := tmp_path / "own.txt").write_text("private words")
    doubling = "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(60))
    head = f'<!DOCTYPE a [<!ENTITY own SYSTEM "{own.as_uri()}"><!ENTITY e0 "ha">{doubling}]>'
    file = f'{head}<a id="&e60;">See &own; and &e60; here</a>'
    assert translate(file, "xml") == f'{head}<a id="&e60;">SEE &own; AND &e60; HERE</a>'
