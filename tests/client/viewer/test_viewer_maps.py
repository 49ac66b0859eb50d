"""The viewer's attention maps, in real Chromium."""

import random
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from heedful._display import spelling
from heedful.cli import main
from heedful.viewer import maps
from tests.client.made import made_result
from tests.client.support import DE, STUDENT
from tests.client.viewer.browsing import DESKTOP, press, with_script


def brightest_pixel(page):
    x, y = page.evaluate("""() => {
        const canvas = document.getElementById("heatmap");
        const {width, height} = canvas;
        const copy = new OffscreenCanvas(width, height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const {data} = copy.getImageData(0, 0, width, height);
        const pixel = data.findIndex((red, i) => i % 4 == 0 && red > 240 && data[i + 1] > 180) / 4;
        return [pixel % width, Math.floor(pixel / width)];
    }""")
    return {"x": x + 3, "y": y + 3}


def brightest_cell(page):
    """Moves the pointer to the first bright pixel of the heatmap, and gives the readout."""
    page.locator("#heatmap").hover(position=brightest_pixel(page))
    return page.locator("#cell-readout")


def test_a_head_opens_into_a_heatmap_whose_colours_and_labels_agree(show):
    page = show(made_result("a b c d e f", "u v w"))
    page.get_by_role("button", name="Layer 1, head 2").click()
    expect(page.locator("#head-title")).to_have_text("Layer 1, head 2")
    expect(brightest_cell(page)).to_have_text("u gives 0.75 to d")
    page.get_by_text("Encoder", exact=True).click()
    page.get_by_role("button", name="Layer 0, head 1").click()
    expect(page.locator("#head-title")).to_have_text("Layer 0, head 1")
    expect(brightest_cell(page)).to_have_text("a gives 0.75 to b")


def test_the_page_opens_on_the_head_that_shows_the_links(show):
    result = made_result("a b c d e f", "u v w")
    links = zip(result.alignment, result.source_spans[3:], strict=False)
    page = show(replace(result, alignment=[replace(link, source=span) for link, span in links]))
    expect(page.locator("#head-title")).to_have_text("Layer 1, head 2")
    expect(page.locator("#source .used")).to_have_text(["d", "e", "f"])


def test_the_page_fits_a_phone_and_outlives_being_collapsed(show):
    page = show(made_result("the quick brown fox " * 9, "der schnelle Fuchs " * 9, heads=16))
    expect(page.locator("#head-title")).to_have_text("Layer 0, head 0")
    try:
        for width in (1, 360):
            page.set_viewport_size({"width": width, "height": 700})
            page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(brightest_cell(page)).to_have_text("der gives 0.75 to the")
    finally:
        page.set_viewport_size(DESKTOP)


def test_the_keyboard_reaches_everything(show):
    page = show(made_result("a b c d e f", "u v w"))
    press(page, "Tab", "ArrowRight")
    expect(page.locator("#word-readout")).to_have_text("b became v (link strength 0.50)")
    press(page, "Tab", "End", "ArrowLeft")
    expect(page.locator("#word-readout")).to_have_text(
        "w came from c (link strength 0.50) · confidence 33%"
    )
    expect(page.locator(".word.linked")).to_have_text(["c"])
    press(page, "Tab", "ArrowRight", "ArrowRight")
    expect(page.get_by_role("radio", name="Decoder")).to_be_checked()
    press(page, "Tab", "ArrowDown", "End")
    expect(page.locator("#head-title")).to_have_text("Layer 1, mean of the heads")
    press(page, "Tab", "ArrowDown", "ArrowRight")
    expect(page.locator("#cell-readout")).to_have_text("u gives 0.25 to u")


def test_an_article_with_192_heads(show):
    source, output = (" ".join(f"{c}{i}" for i in range(n)) for c, n in [("s", 1023), ("t", 141)])
    page = show(made_result(source, output, layers=12, heads=16, kinds=["cross"]))
    expect(page.locator("#grid button")).to_have_count(12 * (16 + 1))
    page.get_by_role("button", name="Layer 11, head 15").click()
    expect(page.locator("#head-title")).to_have_text("Layer 11, head 15")
    page.locator("#viewport").focus()
    press(page, "ArrowDown", "Enter", "PageDown", "PageDown", "End")
    expect(page.get_by_label("Whole map")).not_to_be_checked()
    expect(page.locator("#cell-readout")).to_have_text("t40 gives 0.25 to </s>")
    assert page.locator("#viewport").evaluate("node => node.scrollLeft") > 10_000
    page.locator("#output .word").nth(140).focus()
    expect(page.locator("#source .linked")).to_have_text(["s140"])


@pytest.mark.parametrize(
    ("room", "tiles", "note"), [(100, 2, "3 heads"), (50, 1, "2 layers and 3 heads")]
)
def test_a_map_too_large_for_the_page_is_averaged(show, monkeypatch, room, tiles, note):
    monkeypatch.setattr(maps, "MOST_WEIGHTS", room)
    page = show(made_result("a b c d e f", "u"))
    page.get_by_text("Encoder", exact=True).click()
    expect(page.locator("#grid button")).to_have_count(tiles)
    expect(page.locator("#map-note")).to_have_text(f"Averaged over {note}, as the text is long.")


def test_a_long_sources_map_is_averaged_before_it_travels(show, server, tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "MOST_WEIGHTS", 6 * 8 * 5 * 12)  # The cross-attention just fits.
    before = server.metric("heedful_attention_bytes_total")
    with pytest.raises(SystemExit, match="0"):
        main(["--target", server.target, "view", DE + STUDENT, f"--output={tmp_path}/page.html"])
    sent = server.metric("heedful_attention_bytes_total") - before
    assert sent == 2 * 6 * (8 * 5 * 12 + 8 * 5 * 5 + 12 * 12)
    page = show()
    page.get_by_text("Encoder", exact=True).click()
    expect(page.locator("#map-note")).to_have_text("Averaged over 8 heads, as the text is long.")


def test_back_and_reload_return_to_the_map_that_was_left(show):
    page = show(made_result("a b c d e f", "u v w"))
    page.get_by_text("Encoder", exact=True).click()
    page.get_by_role("button", name="Layer 1, head 1").click()
    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#head-title")).to_have_text("Layer 1, head 1")
        expect(page.get_by_role("radio", name="Encoder")).to_be_checked()
        expect(brightest_cell(page)).to_have_text("a gives 0.75 to c")


def test_the_chosen_head_outlasts_a_change_of_kind_and_a_map_that_lacks_it(show, monkeypatch):
    monkeypatch.setattr(maps, "MOST_WEIGHTS", 200)  # Only the encoder's heads are averaged.
    page = show(made_result("a b c d e f", "u v w"))
    page.get_by_role("button", name="Layer 1, head 2").click()
    for kind, head in [
        ("Decoder", "head 2"),
        ("Encoder", "mean of the heads"),
        ("Cross", "head 2"),
    ]:
        page.get_by_text(kind, exact=True).click()
        expect(page.locator("#head-title")).to_have_text(f"Layer 1, {head}")
        expect(page.get_by_role("button", pressed=True)).to_have_accessible_name(f"Layer 1, {head}")


def test_a_tap_shows_a_cells_weight_and_a_words_link(browser, tmp_path):
    made_result("a b c d e f", "u v w").save_html(tmp_path / "page.html")
    with browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True) as page:
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator("#head-title")).not_to_be_empty()
        page.locator("#heatmap").tap(position=brightest_pixel(page))
        expect(page.locator("#cell-readout")).to_have_text("u gives 0.75 to a")
        page.locator("#output .word", has_text="v").tap()
        expect(page.locator("#word-readout")).to_contain_text("v came from b")


def test_the_keys_move_from_the_cell_under_the_mouse_until_the_focus_goes_elsewhere(show):
    page = show(made_result("a b c d e f", "u v w"))
    page.get_by_role("button", name="Layer 0, head 1").click()
    expect(page.locator("#head-title")).to_have_text("Layer 0, head 1")
    readout = brightest_cell(page)
    for key, row in [("ArrowDown", "v"), ("PageDown", "</s>"), ("ArrowUp", "w"), ("PageUp", "u")]:
        press(page, key)
        expect(readout).to_have_text(re.compile(f"^{row} gives .* to b$"))
    expect(page.locator("#head-title")).to_have_text("Layer 0, head 1")
    press(page, "Shift+Tab", "ArrowDown")
    expect(page.locator("#head-title")).to_have_text("Layer 1, head 1")


@pytest.mark.parametrize("length", [3, 17, 40, 200])
def test_a_laptop_shows_the_readout_with_the_whole_map(show, length):
    text = " ".join("abcdefgh"[i % 8] for i in range(length))
    page = show(made_result(text, text, layers=6, heads=8))
    expect(page.locator("#head-title")).not_to_be_empty()
    for part in ("#word-readout", "#cell-readout"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    if length > 20:
        page.locator("#viewport").evaluate("node => node.scrollIntoView({block: 'end'})")
    for part in ("#cell-readout", "#viewport"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("zoomed", [False, True])
@pytest.mark.parametrize("height", [640, 300])
def test_the_keys_never_take_the_cursor_off_the_screen(show, zoomed, height):
    text = " ".join("abcdefgh"[i % 8] for i in range(110))
    page = show(made_result(text, text, layers=1, heads=1, kinds=["cross"]))
    expect(page.locator("#head-title")).not_to_be_empty()
    # Only the cursor's frame is near white.
    frame = """() => {
        const canvas = document.getElementById("heatmap");
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const {data} = copy.getImageData(0, 0, canvas.width, canvas.height);
        const at = data.findIndex((blue, i) => i % 4 == 2 && blue > 185 && data[i - 1] > 185);
        return at < 0 ? null : canvas.getBoundingClientRect().top + at / 4 / canvas.width;
    }"""
    try:
        page.set_viewport_size({"width": 700, "height": height})
        page.locator("#viewport").evaluate("node => node.focus({preventScroll: true})")
        press(page, "ArrowDown", "ArrowRight", *["Enter"] * zoomed)
        for key, times in [("PageDown", 6), ("PageUp", 5)]:
            press(page, *[key] * times)
            assert 0 <= page.evaluate(frame) < height
    finally:
        page.set_viewport_size(DESKTOP)


def test_the_axes_the_special_tokens_and_a_links_number_are_explained(show):
    page = show(made_result("a b c", "u v"))
    expect(page.locator("#word-readout")).to_contain_text("A link's strength, from 0 to 1")
    for kind, titles in [
        ("Encoder", ["Source", "Source"]),
        ("Cross", ["Source", "Output"]),
        ("Decoder", ["Earlier output", "Output"]),
    ]:
        page.get_by_text(kind, exact=True).click()
        expect(page.locator(".axis")).to_contain_text(titles)
    expect(page.locator("#glossary")).to_contain_text("<pad> in the first column is the token")


def test_a_page_labels_tokens_as_the_terminal_does(show):
    rng = random.Random(0)
    tokens = [
        "Ġthe",
        "ì¶",
        "ľ",
        "ì",
        "Ċ",
        "ĉ",
        "Ġ",
        "Ã©",
        "ðŁĺ",
        "Ģ",
        "<s>",
        "▁a",
        "▁",
        "é",
        "\u202e",
    ]
    cases = [rng.choices(tokens[: rng.choice([11, 15])], k=rng.randrange(5)) for _ in range(2000)]
    gemma = ["<0xC3>", "<0xA9>", "▁a", "▁", "é", "\n"]
    cases += [rng.choices(gemma, k=rng.randrange(5)) for _ in range(500)]
    assert spelling.labels(["▁a", "<0xC3>", "<0xA9>", "東"]) == ["a", "é", "é", "東"]
    page = show(made_result("a", "b"))
    labels = with_script(page, ("shared.js", "labels.js"), "(cases) => cases.map(labels)", cases)
    assert labels == [spelling.labels(case) for case in cases]
