"""`task="answer"`: its citations, its risk and its warning."""

import random

import pytest

from heedful_server.review.question import find_question
from tests.server.review.test_warnings import marked

SENTENCES = [
    "The lighthouse on Gull Point was built in 1902.",
    "Its keeper, Ada Brill, lived there for forty years.",
    "The lamp was made automatic in 1987.",
    "A museum opened beside it in 1987, and is run by the harbour trust.",
]
PASSAGE = " ".join(SENTENCES)
WHO = "Who was the keeper?"


def t5(question):
    return {"prefix": f"question: {question} context: ", "check": True, "cite": True}


def cited(result):
    [citation] = result.citations
    return [result.source_text[slice(*span)] for span in citation.sources]


@pytest.mark.parametrize(
    ("question", "answer", "sentence"),
    [
        ("When was the lighthouse built?", "1902", 0),
        (WHO, "Ada Brill", 1),
        ("When was the lamp made automatic?", "1987", 2),
        ("When did the museum open?", "1987", 3),
    ],
)
def test_an_answer_cites_the_sentence_that_it_came_from(question, answer, sentence, client):
    in_prefix = client.generate(PASSAGE, **t5(question))
    in_text = client.generate(t5(question)["prefix"] + PASSAGE, check=True, cite=True)
    for result in (in_prefix, in_text):
        assert (result.text, result.task, result.caveat) == (answer, "answer", None)
        assert (cited(result), result.warnings) == ([SENTENCES[sentence]], [])


def test_a_wrong_answer_has_more_risk_and_one_from_nowhere_the_most(client):
    right, wrong, invented = (
        client.score(PASSAGE, answer, **t5(WHO))
        for answer in ("Ada Brill", "the harbour trust", "Tom Marsh")
    )
    assert right.risk < wrong.risk < 0.5 < invented.risk
    assert (marked(invented, "addition"), cited(invented)) == ([(None, "Tom Marsh")], [])


@pytest.mark.parametrize(
    ("question", "answer", "unfounded"),
    [
        ("When was the lighthouse built?", "1920", "1920"),
        ("When was the lighthouse built?", "190", "190"),
        ("When was the lighthouse built?", "1902.5", "1902.5"),
        ("Did Tom Marsh live there?", "Tom Marsh", "Tom Marsh"),
        ("Is there a museum?", "Yes.", None),
        ("Is the lamp modern or antique?", "modern", None),
        (WHO, "The keeper was ADA BRILL.", None),
    ],
)
def test_only_words_that_the_passage_lacks_are_warned_of(question, answer, unfounded, client):
    text = t5(question)["prefix"] + PASSAGE
    warned = marked(client.score(text, answer, check=True), "addition")
    assert warned == [(None, unfounded)] * bool(unfounded)


@pytest.mark.parametrize(
    ("passage", "question", "answer", "origin"),
    [
        ("Total due\n\n$1,250.00\n\nThank you.", "What is the total?", "$1,250.00", "$1,250.00"),
        ("Write to\n\nhelp@example.com", "Where to?", "help@example.com", "help@example.com"),
        ("1987", "When?", "1987", "1987"),
        ("It was 3.5% in May. Then 5.3% came.", "What was it in May?", "5.3%", "Then 5.3% came."),
        (
            "The font of the text: Garamond.",
            "Which?",
            "Garamond",
            "The font of the text: Garamond.",
        ),
        ("A common question: how to pay. It is easy.", "What?", "how to pay", "A common question"),
    ],
)
def test_an_answer_is_found_in_figures_and_beside_words_like_labels(
    passage, question, answer, origin, client
):
    asked = t5(question)
    for result in (
        client.score(passage, answer, **asked),
        client.score(asked["prefix"] + passage, answer, check=True, cite=True),
    ):
        assert marked(result, "addition") == []
        assert cited(result)[0].startswith(origin)


def test_a_yes_cites_the_sentence_that_the_question_is_about(client):
    assert cited(client.score(PASSAGE, "yes", **t5("Is the lamp automatic?"))) == [SENTENCES[2]]


def test_citations_are_a_list_whenever_they_were_asked_for(client):
    assert client.score(PASSAGE, "", **t5(WHO)).citations == []
    figure = client.score(PASSAGE, "1902", prefix="summarize: ", cite=True)
    assert cited(figure) == [SENTENCES[0]]
    assert client.score(PASSAGE, "1902", check=True).citations is None


@pytest.mark.parametrize(
    ("prefix", "text"),
    [
        (f"question: {WHO} context: ", PASSAGE),
        (f"{WHO} ", PASSAGE),
        ("Read this and answer the question.\n\n", f"{PASSAGE}\n\n{WHO}"),
        ("", f"Answer based on context:\n\n{PASSAGE}\n\n{WHO}"),
        ("", f"Context: {PASSAGE}\nQuestion: {WHO}\nAnswer:"),
        ("", f"Article: {PASSAGE}\n\nNow answer this question: {WHO}"),
        ("", f"Please answer the following question. {WHO} {PASSAGE}"),
        ("", f"{PASSAGE}\nQ: {WHO}\nA:"),
        ("", f"{PASSAGE}\n{WHO}"),
        ("", f"{WHO} {PASSAGE}"),
    ],
)
def test_the_question_is_told_from_its_passage_however_it_is_asked(prefix, text):
    question = find_question(prefix, text, "en")
    assert (question.text, question.is_asked) == (WHO, True)
    assert [text[slice(*span)] for span in question.passage] == SENTENCES


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("question: How do you translate it? context: It is a summary.", "answer"),
        ("Answer the question: what is the capital of France?", "answer"),
        ("translate English to German: Question: who is there?", "translate"),
        ("summarize: It rained. Will it stop?", "summarize"),
        ("qnli question: Who sang? sentence: Ada sang.", "other"),
        ("Fix the grammar: He gone home. Where he live?", "other"),
        ("Where does he live?", "other"),
        ("Hi there! How are you today?", "other"),
        ("Translate this into French. The shop is shut today. Where can I buy milk?", "other"),
        ("Name: Ann Lee\nAge: 34\nCity: Leeds\nJob: nurse\n\nWhat is her job?", "answer"),
        (f"{PASSAGE}\n{WHO}\nOptions:\n- Ada Brill\n- Tom Marsh", "answer"),
    ],
)
def test_not_every_question_mark_asks_for_an_answer(text, task, client):
    result = client.generate(text, check=True, max_new_tokens=2)
    assert result.task == task


def test_an_answer_needs_no_passage_where_there_is_none(client):
    result = client.score(
        "Answer the question: what is the capital of France?", "Paris", check=True
    )
    assert result.warnings == []


def test_any_text_has_its_passage_in_order_and_inside_it():
    rng = random.Random(0)
    parts = ["question:", "Q:", "context:", "A:", "?", ".", "\n", " ", "Who", "ran", "12", "\n\n"]
    for _ in range(500):
        prefix, text = ("".join(rng.choices(parts, k=rng.randrange(k))) for k in (4, 14))
        ends = [at for span in find_question(prefix, text, "").passage for at in span]
        assert [0, *ends, len(text)] == sorted([0, *ends, len(text)])
