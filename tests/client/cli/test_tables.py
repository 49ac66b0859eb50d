"""`heedful generate --field`."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from heedful.cli.tables.columns import Columns
from heedful.cli.tables.jsonl import JsonLines
from tests.client.cli.support import files
from tests.client.support import GERMAN, STUDENT

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
cells = st.text('ab ,;|\t"\r\n\\é{}:', max_size=6)


def filled(table, output):
    return "".join(x.fill(output(x.source) if isinstance(x.source, str) else None) for x in table)


def saved(rows, **dialect):
    """The `csv` module quotes only the line ends that it writes, so it writes both."""
    csv.writer(file := io.StringIO(), lineterminator="\r\n", **dialect).writerows(rows)
    return file.getvalue()


@quick
@given(
    rows=st.lists(st.tuples(cells, cells, cells), max_size=5),
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    output=cells,
)
def test_a_copy_gives_the_file_back_and_any_output_stays_in_its_cell(
    rows, separator, quoting, output
):
    text = saved([("id", "text", "note"), *rows], delimiter=separator, quoting=quoting)
    assert filled(Columns(text, "text", None), str) == text

    # TSV with as many tabs on each line has a row on each, whatever its quotation marks say.
    lines = [line for line in re.split("[\r\n]", text) if line.strip(" ")]
    looks_unquoted = separator == "\t" and all(line.count("\t") == 2 for line in lines)
    assume(not looks_unquoted or len(lines) == len(rows) + 1)
    written = filled(Columns(text, "text", "new"), lambda _: output)
    header, *read = csv.reader(io.StringIO(written, newline=""), delimiter=separator)
    assert header == ["id", "text", "note", "new"]
    assert [tuple(row[:3]) for row in read] == rows
    expected = {output, re.sub("[\t\r\n]", " ", output)} if separator == "\t" else {output}
    for _, source, _, new in read:
        before, after = re.fullmatch("( *).*?( *)", source, re.DOTALL).groups()
        padded = {before + one + after for one in expected}
        assert new in (expected | padded if source.strip() else {""})


values = st.recursive(
    st.none() | st.integers() | cells,
    lambda x: st.lists(x) | st.dictionaries(cells, x),
    max_leaves=4,
)


@quick
@given(
    rows=st.lists(st.tuples(st.dictionaries(cells, values), cells, values), min_size=1, max_size=3),
    style=st.sampled_from([{}, {"separators": ",:"}, {"separators": (" , ", " : ")}]),
    output=st.text(),
)
def test_a_copy_gives_json_lines_back_and_any_output_stays_in_its_field(rows, style, output):
    assume(all(text.strip() for _, text, _ in rows))
    objects = [before | {"text": text, "after": after} for before, text, after in rows]
    text = "".join(json.dumps(x, **style) + "\n" for x in objects)
    assert filled(JsonLines(text, "text", None), str) == text
    for field in ("text", "new"):
        written = filled(JsonLines(text, "text", field), lambda _: output)
        assert list(map(json.loads, written.splitlines())) == [x | {field: output} for x in objects]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('id;text\r\n007;"a, b"\r\n"2";c;;\n', 'id;text;de\r\n007;"a, b";"A, B"\r\n"2";c;C;;\n'),
        ("id,text\r1,a\r\r,\r  \r2,b", "id,text,de\r1,a,A\r\r,,\r  \r2,b,B"),
        ('id, Text \n1, "a, b"\n2, c\n', 'id, Text , de \n1, "a, b", "A, B"\n2, c, C\n'),
        ("sep=;\n# by me\nSales;\nid;text\n1;a\n", "sep=;\n# by me\nSales;\nid;text;de\n1;a;A\n"),
        ("text,id,note\na\n", "text,id,note,de\na,,,A\n"),
        ("de,text\nold,a\nkept,\n", "de,text\nA,a\nkept,\n"),
        ("DE,text\nold,a\n", "DE,text,de\nold,a,A\n"),
        ("Text,,\nid,text,n\nk,a,3\n", "Text,,\nid,text,n,de\nk,a,3,A\n"),
        ("text\nid;text\nk;a\n", "text\nid;text;de\nk;a;A\n"),
        ("Text,2024,\nid,text,n\nk,a,3\n", "Text,2024,\nid,text,n,de\nk,a,3,A\n"),
        ("kind,text\ntext,a\n", "kind,text,de\ntext,a,A\n"),
        (",text\n0,a\n1,text\n", ",text,de\n0,a,A\n1,text,TEXT\n"),
        ("text,\na,1\ntext,2\n", "text,,de\na,1,A\ntext,2,TEXT\n"),
        ('text\na\n\n"b,\nc"\n', 'text,de\na,A\n\n"b,\nc","B,\nC"\n'),
        ("text\nyes, sir\n", "text\tde\nyes, sir\tYES, SIR\n"),
        ('id\ttext\n1\t"a\n2\tb"\n', 'id\ttext\tde\n1\t"a\t"A\n2\tb"\tB"\n'),
        ('id\ttext\n1\t"c" d\n', 'id\ttext\tde\n1\t"c" d\t"C" D\n'),
        ('id\ttext\n1\t"a\nb"\n', 'id\ttext\tde\n1\t"a\nb"\t"A\nB"\n'),
        ("id,text\n1,=sum(a1)\n2,a\n", "id,text,de\n1,=sum(a1),\n2,a,A\n"),
        ('{"n":1.50,"text":"a"}\r\n\r\n', '{"n":1.50,"text":"a","de":"A"}\r\n\r\n'),
        (
            '{"text": "\\u00e9"}\n{"text": null}',
            '{"text": "\\u00e9", "de": "\\u00c9"}\n{"text": null, "de": null}',
        ),
    ],
)
def test_a_table_stays_as_it_was_saved(shout, table, expected):
    run = shout("--field", "text", "--output-field", "de", lines=table)
    assert vars(run) == {"status": 0, "out": expected, "err": ""}


@pytest.mark.parametrize(
    ("table", "expected"), [("text,id\n", "text,id,de\n"), ("text,id\n,1\n", "text,id,de\n,1,\n")]
)
def test_a_column_with_no_text_is_warned_of(shout, table, expected):
    run = shout("--field", "text", "--output-field", "de", lines=table)
    assert (run.status, run.out) == (0, expected)
    assert "no row has any text" in run.err


def test_an_output_field_that_differs_only_in_case_is_a_new_column(shout):
    run = shout("--field", "title", "--output-field", "Title", lines="id,title\n1,a\n")
    assert run.out == "id,title,Title\n1,a,A\n"


@pytest.mark.parametrize(
    ("table", "flags", "cause"),
    [
        ("id,Text\n1,a\n", ["--output-field=Text"], "is the column that --field reads"),
        ("Text,,\nid,body,n\nk,a,3\n", [], "line 1 looks like a title"),
        ("Text\nid;body\nk;a\n", [], "line 1 looks like a title"),
        ("kind,Text\ntext,a\n", [], "lines 1 and 2 could each be the header"),
        ("field,text\nid,text,n\nk,a,3\n", [], "lines 1 and 2 could each be the header"),
        ('{"a": {"b": "c"}}\n', ["--field=a.b", "--output-field=a"], "would replace the object"),
    ],
)
def test_a_column_in_doubt_is_refused(shout, table, flags, cause):
    run = shout("--field=text", *flags, lines=table)
    assert (run.status, run.out) == (1, "")
    assert cause in run.err


def test_a_nested_field_gets_its_output_beside_it(shout):
    line = '{"pair": {"en": "a"}, "en": "b"}\n'
    run = shout("--field", "pair.en", "--output-field", "pair.de", lines=line)
    assert run.out == '{"pair": {"en": "a", "de": "A"}, "en": "b"}\n'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheet_is_told_that_the_output_is_utf_8(shout, encoding):
    table = "text;id\r\ncafé;é\r\n".encode(encoding)
    shout("--field", "text", "--encoding", "cp1252", "--output", "out", lines=table)
    assert Path("out").read_bytes() == "text;id\r\nCAFÉ;é\r\n".encode("utf-8-sig")


@pytest.mark.parametrize(
    ("source", "output", "cell"),
    [
        ("sum", "=SUM(A1)", "'=SUM(A1)"),
        ("=> next", "=> weiter", "'=> weiter"),
        ("plus", " +A1", "' +A1"),
        ("yes", "- Ja", "'- Ja"),
        ("at", "@A1", "'@A1"),
        ("- run", "- cmd|' /C calc'!A0", "'- cmd|' /C calc'!A0"),
        ("@anna", "@SUM(A1)", "'@SUM(A1)"),
        ("- milk (fresh)", "- SUM (A1)", "'- SUM (A1)"),
        ("- milk", "-A1+B1", "'-A1+B1"),
        ("wide", "＝A1", "'＝A1"),
        ("+SUM(A1)", "+SUM(A1)", "+SUM(A1)"),
        ("+49 30 1234", "+49 30 1234", "+49 30 1234"),
        ("minus five", "-5.0", "-5.0"),
    ],
)
def test_an_output_never_becomes_a_formula(source, output, cell):
    table = Columns(f"id,text\n1,{source}\n", "text", None)
    assert filled(table, lambda _: output) == f"id,text\n1,{cell}\n"


@pytest.mark.parametrize(
    ("source", "output"), [('"a" b', '"=A1"'), ("a", "\t=A1"), ("+SUM(A1)", "+SUM(A1)")]
)
def test_nor_does_one_in_a_new_column_of_tsv(source, output):
    written = filled(Columns(f"id\ttext\n1\t{source}\n", "text", "new"), lambda _: output)
    _, row = csv.reader(io.StringIO(written), delimiter="\t")
    assert row[2].startswith("'")


@pytest.mark.parametrize(
    ("rows", "errors"),
    [
        (["id,text", '1,"bad\nnews"', "2,a,b", "3,fine"], {2: "BAD", 4: "has 3 cells"}),
        (
            [
                "{",
                "[1]",
                '{"id": 1}',
                '{"text": 5}',
                "[" * 10**5,
                '{"text": "\\ud800"}',
                '{"text": "fine"}',
            ],
            {1: "column", 2: "object", 3: "only 'id'", 4: "string", 5: "deeply", 6: "surrogate"},
        ),
    ],
)
def test_a_row_that_fails_is_kept_as_it_was(shout, rows, errors):
    run = shout("--field", "text", lines=rows, name="in.jsonl" if "{" in rows else "in.csv")
    assert (run.status, run.out) == (1, "\n".join(rows).replace("fine", "FINE") + "\n")
    *said, count = run.err.splitlines()
    for message, (line, cause) in zip(said, errors.items(), strict=True):
        assert re.match(f"Error: line {line}: .*{cause}", message)
    assert count == f"Error: {len(errors)} of {len(errors) + 1} lines failed."


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id;body\n1;a\n", "no column named 'text'. .* 'id', 'body'"),
        ("", "no column named 'text'. It is empty"),
        ("text,text\na,b\n", "line 1 has 2 columns named 'text'"),
        ('id,text\n1,"a\nb"\n2,"c\n3,d\n', "line 4 has a cell that starts with a quotation mark"),
        ('{"body": "a"}\n', "Line 1: there is no field 'text', only 'body'"),
        ('[\n {"text": "a"},\n {"text": "b"},\n]\n', "use --document"),
        (b"PK\x03\x04\x14\x00", r"\.xlsx"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_before_any_work(shout, shouting, table, cause):
    run = shout("--field", "text", "--output", "out", lines=table)
    assert (run.status, shouting.requests, set(files())) == (1, [], {"in"})
    assert re.search(cause, run.err)


def test_a_cell_is_translated_as_a_document(generate):
    table = saved([("id", "text"), (1, f"{STUDENT} {STUDENT}\n\n- {STUDENT}"), (2, "12.50")])
    assert generate("--field", "text", lines=table).out == table.replace(STUDENT, GERMAN)
    first, second = map(
        json.loads, generate("--field", "text", "--json", lines=table).out.splitlines()
    )
    assert (first["line"], len(first["sentences"]), second["line"]) == (2, 3, 5)


def test_a_cell_is_summarised_whole(heedful, client):
    text = "The bridge was closed on Monday. It will open again in May. Drivers are angry."
    summary = client.generate(text, prefix="summarize: ", max_new_tokens=8).text
    flags = "--prefix", "summarize: ", "--max-new-tokens=8", "--field=text", "--output-field=short"
    run = heedful("generate", *flags, lines=json.dumps({"text": text}))
    assert json.loads(run.out) == {"text": text, "short": summary}


def test_a_bad_option_is_one_error_and_not_one_for_each_row(generate):
    run = generate("--field=text", "--num-beams=99", lines=["text", "a", "b"])
    assert (run.status, run.out, len(run.err.splitlines())) == (1, "", 1)


def test_a_table_that_is_read_as_lines_gets_a_hint(shout):
    assert "--field" in shout(lines="id,text\n", name="in.CSV").err
