"""The page that --report writes, in real Chromium."""

import gc
import re
import weakref

import pytest
from playwright.sync_api import expect

from heedful import InvalidArgumentError
from heedful.cli.page import Page
from heedful.results import Citation, Repair, ResultWarning
from tests.client.made import made_result
from tests.client.support import DE
from tests.client.viewer.browsing import DESKTOP, STRANGE, least_contrast, press, shown


def made(source, output, **more):
    return made_result(source, output, kinds=(), **more)


def report_on(*results):
    report = Page()
    for line, result in enumerate(results, 1):
        report.add(result, line)
    return report


def mixed():
    number = ResultWarning("number", "12 became 13", (8, 10), (12, 14))
    omission = ResultWarning("omission", "nothing comes from this", (11, 17), None)
    hole = ResultWarning("unknown_output", "a hole", None, (0, 0))
    report = report_on(
        made("Fine.", "Gut.", risk=0.0),
        made("😀 It is 12 or so.", "😀😀😀 Es sind 13.", risk=0.9, warnings=[number, omission]),
        made("Oil in 2 tins.", "l.", risk=0.3, warnings=[hole]),
        made("The tram.", "Die Bahn.", risk=0.1, repair=Repair("beams", "The hotel was fine.")),
    )
    report.add_warning(ResultWarning("markup", "a tag was lost", (900, 905), None), 5)
    report.add_failure(InvalidArgumentError("the source is too long"), 6)
    return report.html()


def expect_lines(page, *lines):
    expect(page.locator(".place")).to_contain_text([f"Line {line}" for line in lines])
    expect(page.locator("article")).to_have_count(len(lines))


def test_the_riskiest_come_first_with_each_fault_marked_in_both_texts(show):
    page = show(mixed())
    expect(page.locator("#totals")).to_have_text(
        "4 outputs · 3 with warnings · 1 repaired · 1 failed"
    )
    expect_lines(page, 6, 5, 2, 3, 4, 1)
    expect(page.locator(".risk")).to_have_text(["0.90", "0.30", "0.10", "0.00"])
    assert [shown(text) for text in page.locator(".text").all()[:4]] == [
        "😀 It is [12] [or so.]",
        "😀😀😀 Es sind [13].",
        "Oil in 2 tins.",
        "[]l.",
    ]
    expect(page.locator("mark:empty")).to_be_visible()
    messages = ["too long", "tag was lost", "became", "nothing", "hole", "The hotel was fine."]
    expect(page.locator(".findings li")).to_contain_text(messages)
    expect(page.locator("#caveats")).to_be_empty()


def test_the_keyboard_filters_orders_and_searches(show):
    page = show(mixed())
    press(page, "Tab", "ArrowRight")
    expect_lines(page, 5, 2, 3)
    press(page, "Tab", "ArrowRight")
    expect_lines(page, 2, 3, 5)
    press(page, "Tab", *"OIL")
    expect_lines(page, 3)
    page.get_by_role("searchbox").fill("2")
    expect_lines(page, 2, 3)
    press(page, "Tab")
    expect(page.locator(".lit")).to_have_text(["12", "13"])
    page.get_by_role("searchbox").fill("")
    page.locator("#filters").get_by_text("repaired").click()
    expect_lines(page, 4)


def test_a_citation_leads_to_its_sentence_on_a_phone_too(show):
    sentences = [f"This is sentence {i:03} of the article." for i in range(200)]
    size = len(sentences[0]) + 1
    spans = [(i * size, (i + 1) * size - 1) for i in (190, 3)]
    citations = [Citation((0, 5), spans), Citation((6, 12), spans[1:])]
    page = show(report_on(made(" ".join(sentences), "Late. Early.", citations=citations)).html())
    try:
        for viewport in (DESKTOP, {"width": 360, "height": 500}):
            page.set_viewport_size(viewport)
            for button, sentence in [(0, 190), (2, 3)]:
                page.locator(".citation").nth(button).click()
                expect(page.locator(".lit")).to_have_text([sentences[sentence]])
                expect(page.locator(".lit")).to_be_in_viewport(ratio=0.9)
            assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    finally:
        page.set_viewport_size(DESKTOP)


def test_a_documents_sentences_are_marked_from_their_own_starts(show, client):
    text = "Good night. 😀\n\nOil prices fell in Austria."
    document = client.generate_document(text, prefix=DE, repair=False)
    page = show(report_on(*document.sentences).html())
    row = page.locator("article", has_text="Austria")
    assert shown(row.locator(".source")) == "Oil prices fell in Austria."
    assert re.match(r"Die \[\]lpreise .*in \[\]sterreich", shown(row.locator(".output")))
    expect(page.locator("#caveats")).to_contain_text("not checked")


def test_strange_text_stays_text(show):
    text = f"{STRANGE} \x1b[2J \u202e"
    warning = ResultWarning("addition", text, (3, 20), (10, 90))
    report = Page()
    more = {"model": text, "caveat": text, "repair": Repair(text, text), "warnings": [warning]}
    report.add(made(text, text, **more), None)
    report.add_failure(InvalidArgumentError(text), 1)
    page = show(report.html())
    for part in page.locator("#origin, #caveats, .text, .findings li").all():
        assert f"{STRANGE} \\x1b[2J \\u202e" in part.text_content()
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_an_empty_file_has_a_report(show):
    expect(show(Page().html()).locator("#totals")).to_have_text("0 outputs · no warnings")


def test_of_many_lines_few_are_drawn_and_all_can_be_reached(show):
    page = show(report_on(*(made(f"in{i}", f"out{i}", risk=i / 1000) for i in range(1000))).html())
    expect(page.locator("article")).to_have_count(50)
    page.locator("article").last.scroll_into_view_if_needed()
    expect(page.locator("article")).to_have_count(100)
    page.get_by_role("searchbox").fill("in0")
    expect_lines(page, 1)


def thousand():
    number = ResultWarning("number", "a number changed", (0, 2), (0, 3))
    results = (
        made(f"in{i}", f"out{i}", risk=0.9 - i / 2000, warnings=[number] * (i <= 800))
        for i in range(1000)
    )
    return report_on(*results).html()


def test_tab_skips_no_row(show):
    page, line = show(thousand()), "document.activeElement.closest('article').firstChild.innerText"
    page.locator("#more").evaluate("node => { node.focus({preventScroll: true}); node.click(); }")
    press(page, "Tab")
    assert page.evaluate(line).startswith("Line 51\n")
    page.locator("article li").last.evaluate("node => node.focus({preventScroll: true})")
    press(page, "Tab")
    assert page.evaluate(line).startswith("Line 101\n")

    page.get_by_role("searchbox").fill("out99")  # All but the first have nothing to point at.
    press(page, "Tab", "Tab", "Tab")
    assert page.evaluate(line).startswith("Line 992\n")


def test_a_line_is_found_as_the_page_names_it_and_by_the_browser(show):
    page = show(thousand())
    for wanted, line in [("Line 101", 101), (" line  7 ", 7), ("#1,000", 1000), ("LINE900", 900)]:
        page.get_by_role("searchbox").fill(wanted)
        expect_lines(page, line)
    page.locator("#filters").get_by_text("number").click()
    expect(page.locator("#matches")).to_have_text("0 rows found, and 1 more under “all”")
    page.get_by_role("searchbox").fill("number changed")
    expect(page.locator("#matches")).to_have_text("801 rows found")
    press(page, "Control+f")
    expect(page.locator("article")).to_have_count(801)


def test_back_and_reload_return_to_the_filter_order_search_and_row(show):
    page = show(thousand())
    page.locator("#filters").get_by_text("number").click()
    page.get_by_text("File order").click()
    page.get_by_role("searchbox").fill("out3")
    page.locator("article").last.scroll_into_view_if_needed()
    row = page.locator("article").nth(70)
    row.scroll_into_view_if_needed()
    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("input:checked")).to_have_count(2)
        for name in ("number", "File order"):
            expect(page.get_by_role("radio", name=name)).to_be_checked()
        expect(page.get_by_role("searchbox")).to_have_value("out3")
        expect(page.locator("#matches")).to_have_text("111 rows found")
        expect(row).to_be_in_viewport()


def test_rows_with_warnings_lead_and_those_without_say_why_they_come_next(show):
    omission = ResultWarning("omission", "this is lost", (2, 3), (1, 1))
    unknown = ResultWarning("unknown_source", "it lacks this", (0, 1), (0, 0))
    hole = ResultWarning("unknown_output", "a hole", (0, 1), (0, 0))
    rows = [(0.01, []), (None, []), (0.4999, []), (None, [omission]), (0.5, [unknown, hole])]
    page = show(report_on(*(made("a b", "c", risk=x, warnings=all) for x, all in rows)).html())
    expect_lines(page, 5, 4, 3, 1, 2)
    expect(page.locator(".risk")).to_have_text(["0.50", "0.49", "0.01"])
    expect(page.locator("#unwarned + article")).to_contain_text("no fault was found, but")
    expect(page.locator("article").nth(3).locator("li")).to_have_count(0)
    assert [shown(text) for text in page.locator(".text").all()[2:4]] == ["a [b]", "c[]"]
    signs = "all => all.map(x => getComputedStyle(x, '::before').content)"
    assert page.locator("mark:empty").evaluate_all(signs) == ['"?"', '"…"']


def test_a_phone_labels_the_two_texts_and_has_citations_large_enough_to_tap(show):
    page = show(report_on(made("One.", "Eins.", citations=[Citation((0, 5), [(0, 4)])])).html())
    labels = "all => all.map(x => getComputedStyle(x, '::before').content)"
    try:
        page.set_viewport_size({"width": 400, "height": 700})
        assert page.locator(".text").evaluate_all(labels) == ['"source"', '"output"']
        button = page.locator(".citation").bounding_box()
        assert min(button["width"], button["height"]) >= 24
    finally:
        page.set_viewport_size(DESKTOP)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_text_has_the_contrast_that_wcag_asks_for(show, scheme):
    kinds = ["omission", "addition", "number", "language", "length"]
    warnings = [ResultWarning(x, x, (i, i + 1), (i, i + 1)) for i, x in enumerate(kinds)]
    around = ResultWarning("language", "all of it", None, (0, 5))
    result = made("abcde", "fghij", warnings=[*warnings, around], repair=Repair("beams", "k"))
    page = show(report_on(result, made("a", "b", risk=0.4)).html())
    try:
        page.emulate_media(color_scheme=scheme)
        page.locator(".findings li").first.focus()
        assert least_contrast(page) >= 4.5
    finally:
        page.emulate_media(color_scheme="light")


def test_the_results_are_not_kept():
    result = made_result("a b", "c d")
    report, watched = report_on(result), [weakref.ref(result), weakref.ref(result.attention)]
    del result
    gc.collect()
    assert [one() for one in watched] == [None, None]
    assert '"output":"c d"' in report.html()
