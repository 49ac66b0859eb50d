"""What must come through a translation unchanged, on t5-small."""

import re
from pathlib import Path

import pytest

from tests.server.documents.judges import markdown_frame, po_frame


@pytest.mark.parametrize(
    ("sentence", "kept"),
    [
        ("Welcome back, {}!", ["{user_name}"]),
        ("The file was saved in {}.", ["%(folder)s"]),
        ("You owe {} to {}.", ["$amount", "${creditor}"]),
        ("We have sent {} letters to {}.", ["%1$d", "%2$s"]),
        ("Thank you for your order, {}.", ["{{ customer.name }}"]),
        ("The price is {} today.", ["{price, number, currency}"]),
        ("See {} for details.", ["https://example.com/help/getting-started?lang=en"]),
        ("Please write to {} today.", ["first.last+news@example.org"]),
        ("Copy the file to {} or {}.", ["/home/shared/old-pictures", r"C:\Users\Public\Music"]),
        ("Great work {} see you soon {}", ["🎉", "🙂"]),
        ("Our family {} lives here {}.", ["👨‍👩‍👧", "🇩🇪"]),
        ("Enter the date as {} in the box.", ["DD.MM.YYYY"]),
        ("You must add {} to the list.", ["size=large"]),
        ("Please open {} first.", ["@string/settings"]),
        ("The sign on the door says {}.", ["出口"]),
    ],
)
def test_protected_text_comes_through_once_in_a_translated_sentence(sentence, kept, german):
    output = german(sentence.format(*kept)).text
    assert [output.count(x) for x in kept] == [1] * len(kept)
    assert sentence.split(" {")[0] not in output


@pytest.mark.parametrize(
    ("source", "figures"),
    [
        ("We counted %d and %d birds among 12250 animals.", "12250"),
        ("Page {count} has 2,870 words and 213 lines.", "2870213"),
        ("The X1 costs {price}, and the X2 costs more.", "12"),
        ("Agent 007 paid 1,234,567.50 dollars for 98765432109 shares.", "00712345675098765432109"),
    ],
)
@pytest.mark.parametrize("language", ["de", "fr"])
def test_every_digit_comes_through(source, figures, language, german):
    document = german(source, target_language=language)
    assert sorted(re.findall(r"\d", document.text)) == sorted(figures)
    assert (document.text != source, document.warnings) == (True, [])


@pytest.mark.parametrize("value", ["REST API", "IBAN / BIC", "MM/DD/YYYY", "MMMM D, YYYY", "12px"])
def test_a_value_that_is_not_prose_is_not_sent(value, german):
    document = german(value)
    assert (document.text, document.sentences, document.warnings) == (value, [], [])


def test_placeholders_with_no_name_keep_their_order(german):
    output = german("Yesterday %s gave %d books to %s.").text
    assert re.findall("%.", output) == ["%s", "%d", "%s"]


def test_a_terminals_colour_codes_are_kept(german):
    assert german("\x1b[1;32mThe car is old.\x1b[0m").text == "\x1b[1;32mDas Auto ist alt.\x1b[0m"


def test_soft_hyphens_change_nothing(german):
    text = "The inter\u00adnational com\u00admittee met today."
    assert german(text).text == german(text.replace("\u00ad", "")).text


def test_lists_keep_their_lines_and_tables_their_tabs(german):
    assert german("buy milk\ncall the bank\nwater the plants").text.count("\n") == 2
    table = german("name\tcolour\nred apple\tgreen leaf").text
    assert [len(row.split("\t")) for row in table.split("\n")] == [2, 2]
    assert "Farbe" in table


def test_a_time_of_day_ends_no_sentence(german):
    assert len(german("We leave at 6 p.m. Friday from the main station.").sentences) == 1


def test_each_tag_goes_around_the_words_that_its_own_became(german):
    page = 'Yesterday we <b>bought</b> a <a href="/cars?new=1">red car</a>.'
    output = german(page, format="html").text
    assert "<b>gekauft</b>" in output
    assert '<a href="/cars?new=1">rotes Auto</a>' in output


def test_our_readme_comes_out_in_german_with_its_code_and_links(german):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    output = german(readme, format="markdown").text
    assert markdown_frame(output) == markdown_frame(readme)
    links = set(re.findall(r"\]\(#(.*?)\)", output))
    assert links
    assert links <= set(re.findall('<a id="(.*?)">', output))
    assert output.count(" und ") > 10 * output.count(" and ")


def test_a_translated_catalogue_passes_msgfmt(german):
    file = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=CHARSET\\n"\n\n'
        '#, c-format\nmsgid "Could not open \\"%s\\" in line %d.\\n"\nmsgstr ""\n\n'
        '#, python-format\nmsgid "%(n)d file was deleted."\n'
        'msgid_plural "%(n)d files were deleted."\n'
        'msgstr[0] ""\nmsgstr[1] ""\n'
    )
    output = german(file, format="po").text
    assert po_frame(output)
    assert 'msgstr[1] "%(n)d Dateien' in output
