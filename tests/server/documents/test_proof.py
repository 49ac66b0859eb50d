"""What becomes of a sentence whose first output cannot be written."""

import re

import pytest

from benchmarks.harness.scripted import swap_case
from heedful.v1 import inference_pb2 as pb
from tests.server.documents.support import kinds


def recording(model):
    def record(source):
        record.sources.append(source)
        return model(source)

    record.sources = []
    return record


@pytest.mark.parametrize("figure", ["12250", "12 213", "2,87", "213", "1213"])
def test_a_stand_in_is_never_a_run_of_the_texts_own_digits(figure, scripted):
    def regroups(source):
        return source.upper().replace("12250", "12 250").replace("1213", "1 213")

    reply = scripted(f"We saw %d birds and %d cats among {figure} animals.", model=regroups)
    assert reply.text == regroups(f"We saw %d birds and %d cats among {figure} animals.").replace(
        "%D", "%d"
    )
    assert kinds(reply) == []


@pytest.mark.parametrize(
    ("source", "wrong", "right"),
    [("It cost 560,000 euros.", "560,000", "56,000"), ("Agent 007 left.", "007", "7")],
)
def test_a_figure_that_was_miscopied_gets_a_stand_in(source, wrong, right, scripted):
    model = recording(lambda text: text.upper().replace(wrong, right))
    reply = scripted(source, model=model)
    assert (reply.text, kinds(reply)) == (source.upper(), [])
    assert [wrong in text for text in model.sources] == [True, False]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("It is 1,500.25 long.", "Es ist 1.500,25 lang."),
        ("We meet at 7 p.m. today.", "Wir treffen uns um 19 Uhr."),
        ("It cost 2 million.", "Es kostete 2.000.000."),
        ("It ends on 03/04/2024.", "Es endet am 4.3.2024."),
    ],
)
def test_a_figure_may_be_written_as_its_language_does(source, output, scripted):
    reply = scripted(source, model=lambda _: output)
    assert (reply.text, kinds(reply)) == (output, [])


@pytest.mark.parametrize("lost", ["=", "maxWidth", "SKU-12"])
def test_a_symbol_or_a_code_that_was_lost_gets_a_stand_in(lost, translate):
    source = "Set maxWidth = 4 for SKU-12."
    assert lost in translate(
        source, model=lambda text: text.replace(lost, "so").replace("Set", "Do")
    )


def test_placeholders_that_would_swap_go_in_pieces(scripted):
    def swaps(source):
        return re.sub(r"(X1)(.*)(X2)", r"\3\2\1", source.upper()).replace("213", "9")

    reply = scripted("Move %s to the folder %s now.", model=swaps)
    assert (reply.text, kinds(reply)) == ("MOVE %s TO THE FOLDER %s NOW.", ["markup"])
    assert len(reply.sentences) == 3


@pytest.mark.parametrize(
    ("kind", "file", "invented", "reason"),
    [
        ("text", "Save the file.", " 42", "would change a figure"),
        ("text", "Save the file.", " {name}", "would change the placeholders"),
        ("json", '"Save the file."', "|", "would change the placeholders"),
        ("html", "<p>Save the file.</p>", " <%= run %>", "would change the placeholders"),
    ],
)
def test_with_no_safe_way_the_source_is_kept_and_its_place_named(
    kind, file, invented, reason, scripted
):
    reply = scripted(file, kind, lambda x: x.upper() + invented, output={"check": True})
    [warning], [sentence] = reply.warnings, reply.sentences
    assert (reply.text, warning.kind, sentence.result.risk) == (file, pb.WARNING_KIND_KEPT, 1)
    assert file[warning.source.start : warning.source.end] == "Save the file."
    assert reason in warning.message


def test_an_output_that_is_only_its_placeholder_is_not_written(german):
    output = german("Starting %s", target_language="fr").text
    assert re.fullmatch(r"\w[\w ]+ %s", output)
    assert "Starting" not in output


def test_a_neighbour_of_a_kept_sentence_is_still_translated(translate):
    def fails_once(source):
        return "" if "second" in source else swap_case(source)

    assert translate("One is here. The second is. So is three.", model=fails_once) == (
        "oNE IS HERE. The second is. sO IS THREE."
    )


def test_only_the_warnings_that_are_sent_are_counted(german, server):
    def counts():
        return [server.metric("heedful_warnings_total", kind=x) for x in ("kept", "unknown_source")]

    before = counts()
    german(
        '#, fuzzy\nmsgid "Go"\nmsgstr "Geh"\nmsgid "The sign says 出口."\nmsgstr ""', format="po"
    )
    assert [now - was for now, was in zip(counts(), before, strict=True)] == [1, 1]
