"""`heedful generate --format`, and the format of a file's extension."""

from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

import pytest

from heedful._shared.file_types import CONVERTERS
from heedful.v1 import inference_pb2 as pb
from tests.client.support import GERMAN, STUDENT


@pytest.mark.parametrize(
    ("name", "flags", "format"),
    [
        ("README.MD", (), pb.FORMAT_MARKDOWN),
        ("index.htm", (), pb.FORMAT_HTML),
        ("app.pot", (), pb.FORMAT_PO),
        ("app.XLF", (), pb.FORMAT_XLIFF),
        ("page.mdx", (), pb.FORMAT_MARKDOWN),
        ("app_en.arb", (), pb.FORMAT_JSON),
        ("news.pl", (), pb.FORMAT_UNSPECIFIED),
        ("app.yml", ("--format", "text"), pb.FORMAT_TEXT),
        ("notes.txt", (), pb.FORMAT_UNSPECIFIED),
        ("notes.txt", ("--format", "srt"), pb.FORMAT_SRT),
        ("a.md", ("--format", "text"), pb.FORMAT_TEXT),
        ("a.md", ("--split", "parts"), pb.FORMAT_UNSPECIFIED),
    ],
)
def test_the_flag_or_else_the_extension_gives_the_format(shout, shouting, name, flags, format):
    shout("--document", *flags, lines="a", name=name)
    assert shouting.requests[0].format == format


@pytest.mark.parametrize("flags", [["--document"], []])
@pytest.mark.parametrize(
    ("name", "tool"), [("a.properties", "prop2po"), ("a.YML", "yaml2po"), ("a.rst", "Sphinx")]
)
def test_a_format_that_we_lack_is_not_taken_for_plain_text(shout, shouting, name, tool, flags):
    run = shout(*flags, "--output=out", lines="a", name=name)
    assert (run.status, shouting.requests, [*Path().glob("out*")]) == (1, [], [])
    assert tool in run.err
    assert shout(*flags, "--format=text", lines="a", name=name).out.strip() == "A"


def test_a_table_is_no_document(shout):
    run = shout("--document", lines="id,text\n", name="a.csv")
    assert (run.status, "--field" in run.err) == (1, True)


def test_each_converter_of_translate_toolkits_exists():
    names = [x.split()[-1] for x in set(CONVERTERS.values()) if x.startswith("Translate Toolkit")]
    assert names
    assert set(names) <= distribution("translate-toolkit").entry_points.names


def test_only_the_prose_of_a_file_changes(heedful):
    text = f"# {STUDENT}\r\n\r\n```\r\nopen the door\r\n```\r\n"
    run = heedful("generate", "--document", "--target-language=de", lines=text, name="a.md")
    heading = f'{GERMAN}<a id="i-am-a-student"></a>'
    assert (run.status, run.out) == (0, text.replace(STUDENT, heading))


@pytest.mark.parametrize(("format", "cell"), [("html", "<p>{}</p>"), ("json", '"[""{}""]"')])
def test_cells_may_have_a_format(generate, format, cell):
    table = f"id,text\n1,{cell.format(STUDENT)}\n"
    run = generate("--field=text", "--format", format, lines=table)
    assert (run.status, run.out) == (0, table.replace(STUDENT, GERMAN))


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1"])
def test_xml_declares_the_encoding_that_it_comes_out_in(generate, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><a id="café">{STUDENT}</a>'
    flags = "--document", "--encoding=latin-1", "--output=out"
    generate(*flags, lines=text.encode(encoding), name="a.xml")
    root = ElementTree.fromstring(Path("out").read_bytes())
    assert (root.get("id"), root.text) == ("café", GERMAN)


@pytest.mark.parametrize(
    ("name", "mark"), [("a.html", "\ufeff"), ("a.srt", "\ufeff"), ("a.json", ""), ("a.po", "")]
)
def test_a_byte_order_mark_stays_where_readers_need_it(shout, name, mark):
    assert shout("--document", lines="\ufeffé", name=name).out == f"{mark}É"


def test_markup_that_is_read_as_lines_gets_a_hint(shout):
    assert "add --document" in shout(lines="a\n", name="a.srt").err
    assert "needs --document" in shout("--format=srt", lines="a\n").err
