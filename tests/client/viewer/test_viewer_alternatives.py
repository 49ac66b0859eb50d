"""A token's alternatives, and what a constraint leaves on a page, in real Chromium."""

import math
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from heedful import Alternative, ResultWarning
from heedful.cli.page import Page
from tests.client.made import made_result
from tests.client.support import DE, SENTENCES
from tests.client.viewer.browsing import STRANGE, least_contrast, press
from tests.client.viewer.playing import copied, run


def with_steps(text, steps, **more):
    """A step is the token written, its probability, and the likeliest tokens with theirs."""
    ids = {}

    def id_of(token):
        return ids.setdefault(token, len(ids))

    def log(p):
        return math.log(p) if p else -math.inf

    fields = {
        "tokens": [token for token, _, _ in steps],
        "token_ids": [id_of(token) for token, _, _ in steps],
        "logprobs": [log(p) for _, p, _ in steps],
        "top_logprobs": [
            [Alternative(id_of(token), token, log(p)) for token, p in likeliest.items()]
            for _, _, likeliest in steps
        ],
    }
    return made_result("A bridge", text, kinds=(), alignment=None, spans=None, **fields | more)


def bridge(**more):
    steps = [
        ("▁Die", 0.9, {"▁Die": 0.9, "▁Eine": 0.05}),
        ("▁Brü", 0.3, {"▁Steg": 0.6, "▁Brü": 0.3}),
        ("cke", 0.02, {"ä": 0.7, STRANGE: 0.0}),
        ("</s>", 0.5, {"</s>": 0.5, ".": 0.4}),
    ]
    return with_steps("Die Brücke", steps, **more)


def expect_rows(page, *rows):
    expect(page.get_by_role("tooltip").get_by_role("listitem")).to_have_text(list(rows))


def test_pointing_at_a_token_shows_its_alternatives_and_which_was_written(show):
    page = show(bridge())
    expect(page.get_by_role("tooltip")).to_be_hidden()
    page.locator(".token", has_text="Brü").hover()
    expect_rows(page, "▁Steg60%", "▁Brüwritten30%")
    page.locator(".token", has_text="cke").hover()
    expect_rows(page, "ä70%", STRANGE.replace(" ", "▁") + "<0.1%", "ckewritten2.0%")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert least_contrast(page) >= 4.5
    page.locator("#source .word").first.hover()
    expect(page.get_by_role("tooltip")).to_be_hidden()


def test_the_keys_stop_at_each_token_in_a_notebook_with_nothing_else_to_show(show):
    page = show('<meta charset="utf-8">' + bridge(logprobs=None)._repr_html_())
    frame = page.frames[1]
    frame.locator(".token").first.focus()
    press(page, "ArrowRight", "ArrowRight")
    expect(frame.locator(".unlisted")).to_have_text("ckewrittenunknown")
    expect(frame.locator("#word-readout")).to_have_text("Brücke · confidence Brü 30%, cke unknown")
    press(page, "End")
    expect_rows(frame, "</s>written50%", ".40%")
    press(page, "Escape")
    expect(frame.get_by_role("tooltip")).to_be_hidden()


def test_a_tap_shows_twenty_alternatives_on_a_phone(browser, tmp_path):
    likeliest = {f"▁alternative{i}": 0.04 for i in range(20)}
    steps = [(f"▁{word}", 0.1, likeliest) for word in "x" * 12 + "y"]
    with_steps("x " * 12 + "y", steps).save_html(tmp_path / "page.html")
    with browser.new_page(viewport={"width": 340, "height": 640}, has_touch=True) as page:
        page.goto((tmp_path / "page.html").as_uri())
        page.locator(".token", has_text="y").tap()
        expect(page.locator(".written")).to_have_text("▁ywritten10%")
        for part in (page.get_by_role("tooltip"), page.locator(".written")):
            expect(part).to_be_in_viewport(ratio=1)


def test_a_character_cut_into_bytes_shows_the_step_of_each(show):
    steps = [("Ġì¶", 0.5, {"Ġì¶": 0.5, "ĠÃ©": 0.2}), ("ľ", 0.7, {"ľ": 0.7, "Ċ": 0.2})]
    page = show(replace(with_steps("출", steps), spans=[(0, 1), (0, 1)]))
    page.locator(".token").hover()
    expect_rows(page, r"▁\xec\xb6written50%", "▁é20%", r"\x9cwritten70%", r"\n20%")


def test_a_hole_shows_what_the_model_had_in_its_place(show, client):
    text = "I love 😀 a lot."
    page = show(client.generate(text, prefix=DE, align=True, top_logprobs=2))
    page.locator("#output .word:has(> mark:empty)").focus()
    expect(page.locator(".written").last).to_contain_text("<unk>")


def test_a_brace_that_the_server_wrote_shows_the_step_of_its_unknown_token(show, client):
    page = show(client.generate(SENTENCES[1], prefix=DE, regex=r"\{\{Die\}", top_logprobs=2))
    expect(page.locator("#output")).to_have_text("{{Die} </s>")
    page.locator(".token", has_text="}").hover()
    expect(page.locator(".written")).to_contain_text("<unk>")


@pytest.mark.parametrize("is_report", [False, True])
def test_the_extracted_span_and_a_constraints_warning_are_marked(show, is_report):
    warning = ResultWarning("constraint", "the model wanted 'ten'", None, (0, 2))
    source = "😀 Item.\n" * 40 + "It is 12 euros."
    result = made_result(source, "12 euros", kinds=(), extracted=(326, 334), warnings=[warning])
    report = Page()
    report.add(result, 1)
    page = show(report.html() if is_report else result)
    marks = page.locator("mark[data-kind=extracted]")
    assert "".join(marks.all_text_contents()) == "12 euros"
    expect(page.locator("mark[data-kind=constraint]")).to_have_text("12")
    expect(page.locator(".findings b")).to_have_text(["extracted", "constraint"])
    if is_report:
        expect(page.locator("#filters")).to_contain_text("constraint 1")
        page.locator(".findings li").first.hover()
    expect(marks.first).to_be_in_viewport()


def test_the_playground_shows_alternatives_and_copies_the_option(page):
    run(page, f"Good night. {SENTENCES[1]}").locator(".token", has_text="Brü").hover()
    expect(page.get_by_role("tooltip").get_by_role("listitem")).to_have_count(5)
    expect(page.locator(".written")).to_have_text(re.compile(r"^▁Brüwritten\d+%$"))
    assert "top_logprobs=5," in copied(page, "Python")
