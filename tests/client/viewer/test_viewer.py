"""The page, in real Chromium."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from heedful import Client
from heedful._display import spelling
from heedful.cli import main
from heedful.cli.view import _examine
from heedful.results import Citation, Repair, ResultWarning
from heedful.viewer import bundle, maps, texts
from tests.client.made import made_result
from tests.client.support import DE, GERMAN, SENTENCES, STUDENT
from tests.client.viewer.browsing import DESKTOP, STRANGE, press, shown, with_script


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


def test_the_command_shows_a_real_result(show, server, tmp_path):
    command = ["view", "--prefix", DE, SENTENCES[1], "--output", str(tmp_path / "page.html")]
    with pytest.raises(SystemExit, match="0"):
        main(["--target", server.target, *command])
    page = show()
    expect(page.locator("#source")).to_have_text(f"{DE}{SENTENCES[1]} </s>")
    page.locator("#output .word", has_text="Brücke").hover()
    expect(page.locator("#source .linked")).to_have_text(["bridge"])
    expect(page.locator("#links .linked")).to_have_count(1)
    expect(page.locator("#word-readout")).to_contain_text(
        re.compile(r"confidence Brü \d+%, cke \d+%")
    )
    for kind in ("Encoder", "Decoder", "Cross"):
        page.get_by_text(kind, exact=True).click()
        expect(page.locator("#grid button")).to_have_count(6 * (8 + 1))
        expect(page.locator("#map-note")).to_be_empty()


def test_the_command_checks_and_cites(show, server, tmp_path):
    text = "The total is 6,433,721.43 euros."
    flags = ["--check", "--cite", "--task=translate", f"--output={tmp_path}/page.html"]
    main(["--target", server.target, "view", "--prefix", DE, text, *flags], standalone_mode=False)
    page = show()
    expect(page.locator("#risk")).to_contain_text("Risk")
    expect(page.locator("#source [data-kind=number]")).to_have_text("6,433,721.43")
    expect(page.locator("mark:empty")).to_have_count(0)  # The number is marked token by token.
    page.locator(".citation").last.hover()
    expect(page.locator("#source .cited.lit")).to_contain_text("The total is")


@pytest.mark.parametrize("text", ["The tram was empty.", "THE OLD BRIDGE IS CLOSED FOR REPAIRS."])
def test_the_encoders_map_is_of_the_attempt_that_repair_kept(client, text):
    options = dict.fromkeys(["request_id", "priority"]) | {"target_language": "de", "repair": True}
    kept = client.generate(text, **options, attention="all")
    assert kept.source_token_ids != client.tokenize(text, target_language="de")
    attention = _examine(client, text, options).attention
    assert attention.encoder_axes.keys == attention.cross_axes.keys == kept.source_tokens
    np.testing.assert_allclose(attention.encoder, kept.attention.encoder, atol=1e-3)


def test_the_command_warns_of_an_uncalibrated_model(server, tmp_path, monkeypatch, capsys):
    command = ["--target", server.target, "view", DE + STUDENT, f"--output={tmp_path}/page.html"]
    main(command, standalone_mode=False)
    assert capsys.readouterr().err == ""
    models = Client.models
    monkeypatch.setattr(Client, "models", lambda c: [replace(models(c)[0], calibrated=False)])
    main(command, standalone_mode=False)
    assert "see `heedful calibrate`" in capsys.readouterr().err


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


def test_strange_text_is_shown_and_not_run_on_a_page_or_in_a_notebook(show, tmp_path):
    text = f"{STRANGE} \x1b[2J \u202eab\r\nend"
    warning = ResultWarning("number", STRANGE, (1, 30), (5, 60))
    result = made_result(text, text, model=STRANGE, warnings=[warning], repair=Repair("x", STRANGE))

    def check(page):
        for side in ("#source", "#output"):
            assert page.locator(side).text_content() == STRANGE + " \\x1b[2J \\u202eab\nend </s>"
        expect(page.locator("#origin")).to_contain_text(STRANGE)
        expect(page.locator("#findings li")).to_contain_text([STRANGE, STRANGE])
        page.locator("#output .word", has_text="출구").hover()
        expect(page.locator("#source .linked")).to_have_text(["출구"])
        page.locator("#viewport").press("ArrowDown")
        expect(page.locator("#cell-readout")).to_contain_text(STRANGE.split()[0])
        assert page.evaluate("[window.ran, document.images.length]") == [None, 0]

    check(show(result))
    (tmp_path / "page.html").write_text('<meta charset="utf-8">' + result._repr_html_() * 2)
    notebook = show()
    assert len(notebook.frames) == 3
    check(notebook.frames[2])


def test_a_result_shows_what_it_has_and_says_what_it_lacks(show, client):
    page = show(client.generate(client.tokenize(DE + STUDENT), attention="cross"))
    expect(page.locator("#output")).to_have_text(f"{GERMAN} </s>")
    expect(page.locator("#word-notes")).to_contain_text("align=True")
    expect(page.get_by_role("radio")).to_have_count(1)

    bare = client.generate("A {sign}", prefix=DE)
    assert bare._repr_html_() is None
    page = show(bare)
    expect(page.locator("#attention")).to_be_hidden()
    expect(page.locator("#source [data-kind=unknown_source]")).to_have_text(["{", "}"])

    document = client.generate_document(f"Good night.\n\n{STUDENT}", prefix=DE, align=True)
    page = show(document.sentences[1])
    page.locator("#source .word", has_text="student").hover()
    expect(page.locator("#output .linked")).to_have_text(["Student"])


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


def test_an_unknown_token_in_the_output_shows_as_a_hole(show, client):
    page = show(client.generate("Oil prices fell in Austria.", prefix=DE, align=True))
    assert re.match(r"Die \[\]lpreise .*in \[\]sterreich", shown(page.locator("#output")))
    expect(page.locator("#output mark").first).to_be_visible()
    expect(page.locator("#findings b")).to_contain_text(["unknown output"])


def test_a_word_that_the_model_cannot_write_leads_to_its_hole(show, client):
    page = show(
        client.generate("I love 😀 and the word 출구.", prefix=DE, align=True, logprobs=True)
    )
    for index, word in enumerate(["😀", "출구"]):
        hole = page.locator("#output .word:has(> mark:empty)").nth(index)
        page.locator("#source .word", has_text=word).hover()
        expect(page.locator("#output .linked")).to_have_text([""])
        expect(hole).to_have_class("word linked")
        hole.focus()
        expect(page.locator("#word-readout")).to_contain_text(f"[?] came from {word}")


def test_a_repair_is_told_in_words_even_if_its_method_is_new(show):
    page = show(made_result("a", "b", repair=Repair("dash+sorcery+letters", "c")))
    told = "line of dialogue. The model tried again in another way. Letters that"
    expect(page.locator("#findings")).to_contain_text(told)


def test_warnings_and_citations_lead_to_their_text(show):
    result = made_result(
        "😀 One is 12. Two.",
        "😀😀 Eins ist 13.",
        warnings=[ResultWarning("number", "12 became 13", (9, 11), (12, 14))],
        citations=[Citation((0, 15), [(13, 17), (0, 12)])],
        risk=0.625,
        repair=Repair("beams", "Nein."),
        caveat="Trust this less.",
    )
    page = show(result)
    page.get_by_text("12 became 13").hover()
    expect(page.locator(".lit")).to_have_text(["12", "13"])
    page.get_by_role("button", name="Source 2").hover()
    expect(page.locator(".lit")).to_have_text(["Two."])
    for text in ("Risk0.63", "best was kept. The first output was: Nein.", "Trust this less."):
        expect(page.locator("#words")).to_contain_text(text)


def test_no_spans_can_lose_or_repeat_any_text(show):
    rng, cases = random.Random(0), []
    for _ in range(300):
        text = "".join(rng.choices(["a", "b", " ", "출", "😀", "\n", "\r\n"], k=rng.randrange(12)))

        def span(text=text):
            return tuple(sorted(rng.choices(range(len(text) + 1), k=2)))

        result = made_result(text, text)
        links = [replace(link, target=span()) for link in result.alignment]
        result = replace(
            result,
            spans=[*(rng.choice([None, span()]) for _ in result.tokens[:-1]), None],
            alignment=rng.choice([None, links]),
            warnings=[ResultWarning("number", "", span(), span()) for _ in range(3)],
            citations=[Citation(span(), [span(), span()])],
        )
        described = texts.in_full(result._content())[0]
        assert text in described["output"]
        cases.append(described)
    draw = """(cases) => cases.map((texts) => {
        new Words(texts);
        return [byId("source").textContent, byId("output").textContent];
    })"""
    drawn = with_script(show(result), bundle.TEXTS + bundle.WORDS, draw, cases)
    assert drawn == [[x[side].replace("\r", "") for side in ("source", "output")] for x in cases]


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
    page = show(made_result("a", "b"))
    labels = with_script(page, ("shared.js", "labels.js"), "(cases) => cases.map(labels)", cases)
    assert labels == [spelling.labels(case) for case in cases]
