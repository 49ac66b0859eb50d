"""The page, in real Chromium."""

import re
import shutil
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

from heedful import Client
from heedful.cli import main
from heedful.viewer import maps, words
from tests.client.made import made_result
from tests.client.support import DE, GERMAN, SENTENCES, STUDENT
from tests.programs import program

QUIET = ["--disable-gpu", "--disable-quic"]  # Playwright turns off the background traffic.
DESKTOP = {"width": 1280, "height": 900}
STRANGE = (
    "</script><script>window.ran=1</script> <img/src=x/onerror=window.ran=1> <!--<script> "
    "\"quoted\" 'too' &amp; $script ${data} \\u003c 😀 출구"
)


# Not for the session: while Playwright runs, this thread can start no event loop of its own.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("google-chrome") or program("chromium", "install it with apt")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport=DESKTOP, offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a result, or else page.html as it is. The page must load nothing and log nothing."""
    path, requests, complaints = tmp_path / "page.html", [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error),
    }

    def open_page(result=None):
        if result:
            result.save_html(path)
        tab.mouse.move(0, 0)
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (set(requests), complaints) == ({path.as_uri()}, [])


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def brightest_cell(page):
    """Moves the pointer to the first bright pixel of the heatmap, and gives the readout."""
    x, y = page.evaluate("""() => {
        const canvas = document.getElementById("heatmap");
        const {width, height} = canvas;
        const copy = new OffscreenCanvas(width, height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const {data} = copy.getImageData(0, 0, width, height);
        const pixel = data.findIndex((red, i) => i % 4 == 0 && red > 240 && data[i + 1] > 180) / 4;
        return [pixel % width, Math.floor(pixel / width)];
    }""")
    page.locator("#heatmap").hover(position={"x": x + 3, "y": y + 3})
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
    expect(page.locator("#word-readout")).to_have_text("b became v (0.50)")
    press(page, "Tab", "End", "ArrowLeft")
    expect(page.locator("#word-readout")).to_have_text("w came from c (0.50) · confidence 33%")
    expect(page.locator(".word.linked")).to_have_text(["c"])
    press(page, "Tab", "ArrowRight", "ArrowRight")
    expect(page.get_by_role("radio", name="Decoder")).to_be_checked()
    press(page, "Tab", "ArrowDown", "End")
    expect(page.locator("#head-title")).to_have_text("Layer 1, mean of the heads")
    press(page, "Tab", "ArrowDown", "ArrowRight")
    expect(page.locator("#cell-readout")).to_have_text("u gives 0.25 to u")


def test_strange_text_is_shown_and_not_run_on_a_page_or_in_a_notebook(show, tmp_path):
    text = f"{STRANGE} \x1b[2J \u202eab\r\nend"
    result = made_result(text, text, model=STRANGE)

    def check(page):
        for side in ("#source", "#output"):
            shown = page.locator(side).text_content()
            assert shown == STRANGE + " \\x1b[2J \\u202eab\nend </s>"
        expect(page.locator("#origin")).to_contain_text(STRANGE)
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
    expect(page.locator(".unknown")).to_have_text(["{sign}"])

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


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text("ab 출\n", max_size=12), st.data())
def test_no_spans_can_lose_or_repeat_any_text(text, data):
    place = st.integers(0, len(text))
    span = st.tuples(place, place).map(lambda ends: tuple(sorted(ends)))
    result = made_result(text, text)
    count = len(result.tokens)
    spans = data.draw(st.none() | st.lists(st.none() | span, min_size=count, max_size=count))
    links = [replace(link, target=data.draw(span)) for link in result.alignment]
    alignment = data.draw(st.sampled_from([None, links]))
    output = words.describe(replace(result, spans=spans, alignment=alignment)._content())["output"]
    parts = [part["text"] for word in output if not word["special"] for part in word["parts"]]
    assert "".join("".join(parts).replace("\\n", "").split()) == "".join(text.split())
