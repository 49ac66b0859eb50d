"""Finding a document's sentences."""

import textwrap
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful_model.segmentation.layout import has_words, passages
from heedful_model.segmentation.sentences import halves, sentences


def split(document, language="en"):
    return [
        (passage.text[start:end], passage.locate(start, end))
        for passage in passages(document)
        for start, end in sentences(passage.text, language)
    ]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            "Dr. Kim met J. Smith in the U.S. Senate, e.g. here. It cost $3.50. Why?",
            "Dr. Kim met J. Smith in the U.S. Senate, e.g. here.|It cost $3.50.|Why?",
        ),
        (
            'He said: "Go home. It is late." "Why?" she asked. (It\'s 5" long. Yes.) No.',
            'He said: "Go home.|It is late."|"Why?" she asked.|(It\'s 5" long.|Yes.)|No.',
        ),
        (
            "We go at 6 p.m. Friday or 9 A.M. CET. It ends at 7 p.m. Police say so.",
            "We go at 6 p.m. Friday or 9 A.M. CET.|It ends at 7 p.m.|Police say so.",
        ),
        ("It weighs approx. 5 tons. Go.", "It weighs approx. 5 tons.|Go."),
        ("buy milk\ncall the bank\nwater the plants", "buy milk|call the bank|water the plants"),
        ("To do:\nbuy milk\ncall the bank", "To do:|buy milk|call the bank"),
        (
            "Ask the bank about the transfer from last March\nWater the plants in the hall",
            "Ask the bank about the transfer from last March|Water the plants in the hall",
        ),
        (
            "a title that has no full stop and that was wrapped\nat the usual width",
            "a title that has no full stop and that was wrapped at the usual width",
        ),
        ("name\tcolour\nred apple\t\tgreen leaf", "name|colour|red apple|green leaf"),
        ("1.\tThe bridge is\n\tclosed.", "The bridge is closed."),
        ("« Oui. » Non.", "« Oui. »|Non."),
        (
            "안녕하세요. 어디 가요? 오래된 다리는\n수리 중입니다!",
            "안녕하세요.|어디 가요?|오래된 다리는 수리 중입니다!",
        ),
        (
            "今日は晴れ\nです。「行こう。」と言った。你好！“好吗？”",
            "今日は晴れです。|「行こう。」と言った。|你好！|“好吗？”",
        ),
        ("नमस्ते। ठीक है। مرحبا؟ نعم.", "नमस्ते।|ठीक है।|مرحبا؟|نعم."),
        ("  The bridge is\r\n  closed. So is\rthe road.", "The bridge is closed.|So is the road."),
        (
            "Yesterday I visited\nBerlin with Mr.\nSmith.",
            "Yesterday I visited Berlin with Mr. Smith.",
        ),
        ("It was built in\n1932. It fell in\n2014.", "It was built in 1932.|It fell in 2014."),
        ("It was late\n- too late.", "It was late - too late."),
        ("> > The bridge is\n> > closed.\n>\n> Thanks.", "The bridge is closed.|Thanks."),
        ("Repairs\nThe old bridge is closed now.", "Repairs|The old bridge is closed now."),
        ("## The old bridge is closed\nwe hear.", "The old bridge is closed|we hear."),
        ("Best regards,\nAnna Kim", "Best regards,|Anna Kim"),
        ("Please bring\n- a chair\n- a pen that\n  works", "Please bring|a chair|a pen that works"),
        (
            "We go at six. Please bring\n- a chair\n- a pen.",
            "We go at six.|Please bring|a chair|a pen.",
        ),
        ("1. Open it\n2. Close it\n10) Go", "Open it|Close it|Go"),
        ("Title\n=====\nHello.\n12345\nhttps://a.org/b\nme@a.org\n😀\nBye.", "Title|Hello.|Bye."),
        ("\ufeffNo stop here\n \nnor here", "No stop here|nor here"),
    ],
)
def test_sentences_are_found(document, expected):
    assert [text for text, _ in split(document)] == expected.split("|")


@pytest.mark.parametrize(
    ("codes", "sentence"),
    [
        (["de", "de_DE", "deu_Latn", "ltz_Latn"], "Er kam am 3. Oktober bzw. Anfang November."),
        (["ru", "ru_RU", "rus_Cyrl"], "Он живёт на ул. Ленина."),
        (["ar", "ar_AR", "arb_Arab"], "طوله سم. عشرة هنا."),
    ],
)
def test_any_familys_language_code_picks_the_abbreviations(codes, sentence):
    assert [len(split(sentence, code)) for code in codes] == [1] * len(codes)
    assert len(split(sentence, "en")) > 1


@pytest.mark.parametrize("code", ["", "eng_Latn", "en_XX", "und", "zzz", "English", "🙂_", "_"])
def test_no_language_or_an_unknown_one_has_english_abbreviations(code):
    assert len(split("Mrs. Kim came. She left.", code)) == 2


@pytest.mark.parametrize("width", [30, 72, 100_000])
def test_neither_wrapping_nor_length_changes_the_sentences(width):
    expected = [f"Dr. Kim took bus {n} to New York on Monday." for n in range(300)]
    document = textwrap.fill(" ".join(expected), width)
    assert [text for text, _ in split(document)] == expected


PARTS = [*"\n\n\r \t.?\"')(»。-#>\0é́가漢😀1", "word", "Word", ". ", "Dr. ", "1. ", "\r\n"]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=40).map("".join)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TEXTS)
def test_sentences_are_in_order_and_leave_no_word_out(document):
    found = split(document)
    bounds = [0, *(at for _, span in found for at in span), len(document)]
    assert bounds == sorted(bounds)
    for text, (start, end) in found:
        assert text == text.strip() != ""
        assert [*filter(str.isalnum, text)] == [*filter(str.isalnum, document[start:end])]
    assert not any(has_words(document[a:b]) for a, b in list(pairwise(bounds))[::2])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS.map(str.strip).filter(lambda text: len(text) > 1))
def test_halves_are_shorter_and_lose_nothing(text):
    parts = [text[start:end] for start, end in halves(text, 0, len(text))]
    assert len(parts) == 2
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_a_sentence_is_cut_at_its_strongest_pause():
    text = "We came early; we saw it, and then we left again"
    assert [text[a:b] for a, b in halves(text, 0, len(text))] == [text[:14], text[15:]]
