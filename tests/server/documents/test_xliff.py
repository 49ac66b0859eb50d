"""XLIFF, as Translate Toolkit reads it."""

import re

import pytest

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from tests.server.documents.judges import xliff_frame, xliff_units
from tests.server.documents.support import kinds


def version_1(*units, languages='source-language="en"'):
    body = "".join(f'<trans-unit id="{n}">{unit}</trans-unit>' for n, unit in enumerate(units))
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file original="a" datatype="xml" {languages}><body>{body}</body></file></xliff>'
    )


def version_2(*segments, languages='srcLang="en"'):
    body = "".join(f'<unit id="u{n}"><segment>{x}</segment></unit>' for n, x in enumerate(segments))
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" {languages}>'
        f'<file id="f">{body}</file></xliff>'
    )


def targets(file):
    return re.findall(r"<target[^>]*(?<!/)>(.*?)</target>", file, re.DOTALL)


@pytest.mark.parametrize("version", [version_1, version_2])
@pytest.mark.parametrize("kind", ["xliff", "xml"])
def test_empty_targets_are_filled_and_all_else_stays(version, kind, scripted):
    source = "<source>Open the door.</source>"
    blanks = "", "<target></target>", "<target/>", "<target> </target>"
    reply = scripted(version(*(source + x for x in (*blanks, "<target>Auf!</target>"))), kind)
    units = xliff_units(reply.text)
    assert [x.source for x in units] == ["Open the door."] * 5
    assert [x.target for x in units] == ["OPEN THE DOOR."] * 4 + ["Auf!"]
    assert reply.format == pb.FORMAT_XLIFF
    assert re.search('(target-language|trgLang)="de"', reply.text)


def test_a_unit_with_a_warning_is_marked_for_review(translate):
    sources = "<source>Go 出口</source>", "<source>Stop</source>"
    assert [x.isreview() for x in xliff_units(translate(version_1(*sources), "xliff"))] == [1, 0]
    assert [x.isfuzzy() for x in xliff_units(translate(version_2(*sources), "xliff"))] == [1, 0]


def test_inline_codes_go_around_the_words_that_their_own_became(german):
    bold = '<bpt id="1">&lt;b&gt;</bpt>{}<ept id="1">&lt;/b&gt;</ept>'
    file = version_1(
        f'<source>Yesterday we {bold.format("bought")} a <g id="2">red</g> car.</source>'
    )
    output = german(file, format="xliff").text
    assert bold.format("gekauft") in output
    assert '<g id="2">rotes</g>' in output
    assert xliff_frame(output) == xliff_frame(file)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            'Use <mrk mtype="protected">the name</mrk> here',
            'USE <mrk mtype="protected">the name</mrk> HERE',
        ),
        (
            'Hi <ph id="1">{user}</ph> <it id="2" pos="open">bold</it>you',
            'HI <ph id="1">{user}</ph> <it id="2" pos="open">bold</it>YOU',
        ),
        ("<![CDATA[Read <b>this</b> & that]]>", "<![CDATA[READ <b>THIS</b> & THAT]]>"),
        (
            "{N, plural, =1 {one day} other {<x id='I'/> days}}",
            "{N, plural, =1 {ONE DAY} other {<x id='I'/> DAYS}}",
        ),
        (
            'Use <sm id="1" translate="no"/>the name<em startRef="1"/> here',
            'USE <sm id="1" translate="no"/>the name<em startRef="1"/> HERE',
        ),
        ("42", "42"),
    ],
)
def test_codes_keep_what_is_inside_them(source, expected, translate):
    assert targets(translate(version_1(f"<source>{source}</source>"), "xliff")) == [expected]


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ('<x id="START_BOLD_TEXT"/>', '<x id="CLOSE_BOLD_TEXT"/>'),
        ('<ph id="1">&lt;b&gt;</ph>', '<ph id="2">&lt;/b&gt;</ph>'),
        ('<bx id="1" rid="a"/>', '<ex id="2" rid="a"/>'),
    ],
)
def test_two_codes_that_are_a_pair_move_together(first, last, translate):
    def turns(_):
        return "two one", [((0, 3), (4, 7)), ((4, 7), (0, 3))]

    file = version_1(f"<source>{first}red{last} car</source>")
    assert targets(translate(file, "xliff", turns)) == [f"two {first}one{last}"]


def test_a_segmented_source_gives_the_target_its_segments(translate):
    parts = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    unit = (
        f"<source>Go on. Stop.</source><seg-source>{parts.format('Go on.', 'Stop.')}</seg-source>"
    )
    for blank in ("", f"<target>{parts.format('', '')}</target>"):
        assert targets(translate(version_1(unit + blank), "xliff")) == [
            parts.format("GO ON.", "STOP.")
        ]


def test_notes_matches_and_locked_units_are_not_translated(translate):
    unit = "<source>Go</source><note>A verb</note><alt-trans><source>Went</source></alt-trans>"
    file = version_1(unit, "<source>Own</source>").replace('id="1"', 'id="1" translate="no"')
    assert re.findall(">([A-Za-z ]+)<", translate(file, "xliff")) == [
        "Go",
        "GO",
        "A verb",
        "Went",
        "Own",
    ]


def test_an_unfinished_target_is_replaced_only_if_it_is_a_copy(scripted):
    unit = '<source>Go</source><target state="needs-translation">{}</target>'
    reply = scripted(version_1(unit.format("Go"), unit.format("Geh")), "xliff")
    assert (targets(reply.text), kinds(reply)) == (["GO", "Geh"], ["kept"])


@pytest.mark.parametrize(
    "file",
    [
        version_1(languages='source-language="en" target-language="fr-FR"'),
        version_1(languages='source-language="ja"'),
        version_1('<source>Go</source><target xml:lang="fr"/>'),
        version_2(languages='srcLang="en" trgLang="fr"'),
    ],
)
def test_a_file_of_other_languages_is_refused(file, translate):
    with pytest.raises(InputError, match=r"line \d gives the file's \w+ language as '(fr|ja)"):
        translate(file, "xliff")


def test_other_catalogues_in_xml_are_refused_and_not_overwritten(translate):
    with pytest.raises(InputError, match="lconvert"):
        translate("<!DOCTYPE TS><TS><message><source>Go</source></message></TS>", "xml")
