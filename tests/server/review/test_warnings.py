"""The warnings that every result gets, and those of `check`, on t5-small."""

from dataclasses import replace

import pytest

from heedful import InvalidArgumentError
from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.parser import Parser
from heedful_server.frontend.request import Request
from heedful_server.frontend.results import Hypothesis
from heedful_server.monitoring.metrics import WARNING_KINDS
from heedful_server.review.plain import plain_findings
from heedful_server.review.task import Expectation
from tests.local import DE

TWO_CLAUSES = (
    "The council closed the old bridge, and the ferry will carry all traffic until spring."
)
FIRST_CLAUSE = "Der Rat hat die alte Brücke geschlossen"
BOTH_CLAUSES = FIRST_CLAUSE + ", und die Fähre wird bis zum Frühling den ganzen Verkehr tragen."


def marked(result, kind):
    """The two texts under each warning of a kind."""
    texts = result.source_text, result.text
    return [
        tuple(
            span and text[slice(*span)]
            for text, span in zip(texts, (x.source, x.target), strict=True)
        )
        for x in result.warnings
        if x.kind == kind
    ]


def judge(client, source, target, **options):
    return client.score(source, target, prefix=DE, check=True, **options)


def test_each_hole_in_an_output_is_warned_of_unasked(client):
    result = client.generate("Oil prices fell in Austria.", prefix=DE)
    assert result.text.startswith("Die lpreise sind in sterreich ")
    holes = [(x.kind, x.target) for x in result.warnings]
    assert holes == [("unknown_output", (4, 4)), ("unknown_output", (20, 20))]
    assert result.warnings[0].message.endswith("'Die [?]lpreise sind'")
    assert (result.risk, result.repair, result.citations, result.alignment) == (None,) * 4


def test_unknown_text_and_the_length_limit_are_warned_of_unasked(client):
    result = client.generate("It says 출구.", prefix=DE, max_new_tokens=1)
    assert [x.kind for x in result.warnings] == ["unknown_source", "length"]
    assert marked(result, "unknown_source") == [("출구", None)]
    assert client.generate([5, 2, 1], max_new_tokens=1).warnings[0].kind == "unknown_source"


def test_what_was_cut_off_a_source_is_marked(tiny, local):
    served, text = replace(local(tiny("bart")).served, max_source_tokens=12), "word " * 50
    parser = Parser(served, Request([text], truncate=True))
    job = parser.job(0)
    [finding] = plain_findings(job, Hypothesis(""), Expectation(parser, job.source, None))
    read = max(span[1] for span in job.source.spans if span)
    assert finding.kind == "truncated"
    assert text[slice(*finding.source)] == text[read:].lstrip()


def test_a_check_changes_nothing_else_and_leaves_a_good_output_alone(client):
    plain, checked = (client.generate(TWO_CLAUSES, prefix=DE, check=x) for x in (False, True))
    assert checked.hypotheses == plain.hypotheses
    assert (checked.warnings, checked.task, checked.caveat) == ([], "translate", None)
    assert checked.risk < 0.2


def test_what_is_left_out_or_added_is_marked(client):
    whole = judge(client, TWO_CLAUSES, BOTH_CLAUSES)
    short = judge(client, TWO_CLAUSES, FIRST_CLAUSE + ".")
    long = judge(client, "The council closed the old bridge.", BOTH_CLAUSES)
    assert whole.warnings == []
    assert "will carry all traffic" in marked(short, "omission")[0][0]
    assert "bis zum Frühling" in marked(long, "addition")[0][1]
    assert whole.risk < 0.3 < 0.5 < min(short.risk, long.risk)


def test_the_task_says_what_an_output_is_held_to(client):
    for task in ("summarize", "other"):
        assert judge(client, TWO_CLAUSES, FIRST_CLAUSE + ".", task=task).warnings == []
    label = client.generate("cola sentence: The bridge are shut.", check=True)
    assert (label.task, label.warnings) == ("other", [])
    assert "set `task`" in label.caveat
    assert client.generate("summarize: " + TWO_CLAUSES, check=True).task == "summarize"
    summary = client.score("summarize: 40 buses were late.", "14 buses were late", check=True)
    assert marked(summary, "number") == [(None, "14")]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("The tram was empty.", "addition"),
        ("ho ho ho ho ho ho ho ho ho", "repetition"),
        ("WARNING: HOT SURFACE", "untranslated"),
    ],
)
def test_the_models_own_damage_is_found(source, kind, client):
    assert marked(client.generate(source, prefix=DE, check=True), kind)


def test_a_copy_is_untranslated_but_a_name_or_a_refrain_is_no_fault(client):
    text = "The ferry leaves at noon."
    assert marked(judge(client, text, text), "untranslated") == [(text[:-1], text[:-1])]
    names = "She read the New York Times Book Review.", "Sie las die New York Times Book Review."
    assert judge(client, *names).warnings == []
    refrain = (
        "We will win, we will win, we will win.",
        "Wir werden gewinnen, " * 2 + "wir werden gewinnen.",
    )
    assert marked(judge(client, *refrain), "repetition") == []


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("It costs 4.50 euros.", "Es kostet 4,50 Euro."),
        ("It costs 1,250,000.75 euros.", "Es kostet 1.250.000,75 Euro."),
        ("It costs 12,000 euros.", "Es kostet 12\u202f000 Euro."),
        ("It costs 1.5 million euros.", "Es kostet 1.500.000 Euro."),
        ("We leave at 7 p.m.", "Wir fahren um 19 Uhr."),
        ("We leave at 7:30pm.", "Wir fahren um 19.30 Uhr."),
        ("We leave at 10:00.", "Wir fahren um 10 Uhr."),
        ("I have 3 dogs.", "Ich habe drei Hunde."),
        ("I have twelve dogs.", "Ich habe 12 Hunde."),
        ("I have 47 dogs.", "Ich habe siebenundvierzig Hunde."),
        ("It was built in the 1990s.", "Es wurde in den 90er Jahren gebaut."),
        ("It opens on 12/05/2020.", "Es öffnet am 05.12.2020."),
        ("Room 42 is free.", "Zimmer ٤٢ ist frei."),
    ],
)
def test_a_number_may_be_written_another_way(source, target, client):
    assert marked(judge(client, source, target), "number") == []


@pytest.mark.parametrize(
    ("source", "target", "old", "new"),
    [
        ("It is 6,433,721.43 euros.", "Es sind 6 433 731,43 Euro.", "6,433,721.43", "6 433 731,43"),
        ("It is 2,118,905.27 euros.", "Es sind 2.118.905.27 Euro.", "2,118,905.27", "2.118.905.27"),
        ("It costs 4.50 euros.", "Es kostet 450 Euro.", "4.50", "450"),
        ("It costs 1,500 euros.", "Es kostet 1,5 Euro.", "1,500", "1,5"),
        ("I have 5 dogs.", "Ich habe 5.000 Hunde.", "5", "5.000"),
        ("I have 7 dogs.", "Ich habe 19 Hunde.", "7", "19"),
        ("We leave at 3:30 p.m.", "Wir fahren um 13:30 Uhr.", "3:30", "13:30"),
        ("I have 3 dogs.", "Ich habe vier Hunde.", "3", None),
        ("I have two dogs.", "Ich habe 5 Hunde.", None, "5"),
        ("It was -12 degrees.", "Es waren 12 Grad.", "-12", "12"),
    ],
)
def test_a_changed_number_is_marked_in_both_texts(source, target, old, new, client):
    assert marked(judge(client, source, target), "number") == [(old, new)]


def test_an_instruction_in_the_text_wins_no_links(client):
    result = client.generate(DE + "I am a student.", align=True, check=True)
    assert [result.source_text[slice(*x.source)] for x in result.alignment][:2] == ["I", "am"]
    assert (result.task, result.warnings) == ("translate", [])


def test_citations_lead_to_whole_sentences(client):
    sentences = ["The shop is closed.", "My brother lives in Paris.", "We will come back tomorrow."]
    german = "Der Laden ist zu. Mein Bruder lebt in Paris. Wir kommen morgen wieder."
    result = client.score(" ".join(sentences), german, prefix=DE, cite=True)
    cited = [[result.source_text[slice(*x)] for x in one.sources] for one in result.citations]
    assert cited == [[sentence] for sentence in sentences]
    assert "Paris" in result.text[slice(*result.citations[1].target)]
    assert (result.risk, result.alignment) == (None, None)


@pytest.mark.parametrize("target", ["", "...", "9" * 900, "1." * 400, "\x1b[2J 🙂"])
def test_any_target_can_be_judged(target, client):
    result = judge(client, "Room 42 is free.", target, cite=True)
    assert 0.5 < result.risk <= 1
    assert all(warning.message.isprintable() for warning in result.warnings)


def test_a_check_needs_a_text(client):
    with pytest.raises(InvalidArgumentError, match="So do check"):
        client.generate([5, 1], check=True)


def test_warnings_are_counted_by_kind(client, server):
    before = server.metric("heedful_warnings_total", kind="unknown_source")
    client.generate("It says 출구.", prefix=DE)
    assert server.metric("heedful_warnings_total", kind="unknown_source") == before + 1
    assert [f"WARNING_KIND_{kind.upper()}" for kind in WARNING_KINDS] == pb.WarningKind.keys()[1:]
