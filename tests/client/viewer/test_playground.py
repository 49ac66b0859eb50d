"""The playground, in real Chromium, against a real server."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.harness.server import Server, eventually
from heedful import Client
from tests.client.support import DE, GERMAN, SENTENCES, STUDENT, is_busy
from tests.client.viewer.browsing import STRANGE, press, shown, with_script
from tests.client.viewer.playing import KEY, PATIENCE, answered, copied, drop, output_of, run, saved
from tests.programs import program

BRIDGE = SENTENCES[1]


@pytest.fixture(scope="module")
def locked(tiny, tmp_path_factory):
    """A server with a key, and two models that read little."""
    keys = tmp_path_factory.mktemp("locked") / "keys"
    keys.write_text(KEY)
    models = [f"--model={family}={tiny(family)}" for family in ("mbart", "bart")]
    flags = ["--http-port=0", "--max-source-tokens=48", f"--api-key-file={keys}"]
    with Server(*models, *flags) as server:
        yield server


def test_the_keyboard_alone_translates_and_reaches_links_maps_and_saving(page):
    expect(page.locator("#to").locator("option")).to_have_text(["French", "German", "Romanian"])
    page.keyboard.type(STUDENT)
    press(page, "Shift+Tab", "Shift+Tab", "F", "Control+Enter")
    expect(answered(page)).to_contain_text("Je suis")
    press(page, "Home", "ArrowDown", "Tab", "Tab", "Tab", "Enter")
    expect(page.locator("#output")).to_have_text(GERMAN)
    answered(page)
    press(page, "Tab", "Tab", "Tab", "Tab", "End", "ArrowLeft")
    expect(page.locator("#source .linked")).to_contain_text(["student"])
    press(page, "Tab", "Enter")
    expect(page.locator("#grid button")).to_have_count(6 * (8 + 1))
    press(page, *["Tab"] * 6, "ArrowDown")
    expect(page.locator("#cell-readout")).to_have_text(re.compile("Ich gives .* to translate"))
    assert saved(page) == ("output.de.txt", GERMAN)


def test_the_output_streams_and_stopping_ends_the_work(page, server):
    held = []
    page.route("**/api/generate-document", lambda route: held.append(route))
    page.get_by_label("Text", exact=True).fill(f"{STUDENT}\n\nGood night.")
    page.get_by_role("button", name="Translate").click()
    expect(page.locator("#output")).to_have_text(f"{GERMAN} Gute Nacht.", timeout=PATIENCE)
    expect(page.get_by_role("button", name="Save")).to_be_hidden()
    held[0].continue_()
    expect(answered(page).locator(".word")).to_have_count(7)

    def never_ending(route):
        lengths = {"min_new_tokens": 1000, "max_new_tokens": 1000}
        route.continue_(post_data=route.request.post_data_json | {"decoding": lengths})

    before = server.metric("heedful_generated_tokens_total")
    page.route("**/api/stream-generate", never_ending)
    page.get_by_text("Generate", exact=True).click()
    page.get_by_label("Prefix").fill(DE)
    press(page, "Enter")
    expect(page.locator("[aria-busy=true] #output")).to_contain_text("Ich bin")
    press(page, "Escape")
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(page.locator("#output")).to_have_text(f"{GERMAN} Gute Nacht.")
    assert eventually(lambda: not is_busy(server))
    assert server.metric("heedful_generated_tokens_total") - before < 1000


def test_warnings_are_marked_and_repairs_are_told(page):
    text = "Good night 😀\n\nOil prices fell in Austria.\n\nThe tram was empty."
    page.get_by_role("checkbox", name="Repair").uncheck()
    assert re.search(r"Die \[\]lpreise .*in \[\]sterreich", shown(run(page, text)))
    expect(page.locator("#findings")).to_contain_text("unknown output")
    expect(page.locator("#risk")).to_contain_text("Risk")
    page.get_by_role("checkbox", name="Repair").check()
    expect(run(page, text)).to_contain_text(re.compile("leer"))
    expect(page.locator("#findings")).to_contain_text("The first output was")
    expect(page.locator("#findings")).not_to_contain_text(re.compile("method|dash|beams", re.I))


def test_the_maps_are_those_of_the_clicked_sentence_and_agree_with_the_viewers(page, client, show):
    run(page, f"Good night. {BRIDGE}")
    page.get_by_role("button", name="Attention maps").click()
    page.locator("#output .word", has_text="Brücke").click()
    saved_page = show(client.generate(BRIDGE, prefix=DE, attention="all", align=True))

    def reading(page, kind):
        page.get_by_text(kind, exact=True).click()
        expect(page.locator("#maps")).to_have_attribute("aria-busy", "false")
        page.locator("#viewport").focus()
        expect(page.locator("#cell-readout")).to_contain_text("Point at")
        press(page, "PageDown", "ArrowUp", "ArrowRight")
        pictures = page.locator("#grid canvas").evaluate_all("all => all.map(x => x.toDataURL())")
        means = range(8, len(pictures), 9)  # These are rounded differently.
        words = page.locator("#head-title, #cell-readout, #peak").all_text_contents()
        return words, [picture for i, picture in enumerate(pictures) if i not in means]

    for kind in ("Cross", "Encoder", "Decoder"):
        assert reading(page, kind) == reading(saved_page, kind)


def test_a_summary_streams_and_cites_its_sources(page):
    page.get_by_text("Summarise", exact=True).click()
    page.get_by_role("button", name="Try an example").click()
    answered(page).locator(".citation").first.click()
    expect(page.locator("#source .lit")).to_have_count(1)
    assert "stream-generate" in copied(page, "curl")


def test_a_question_is_answered_with_the_sentence_that_holds_the_answer(page):
    page.get_by_text("Answer a question").click()
    page.get_by_label("Text", exact=True).fill(
        "The bridge is old. It was built in 1887 by Ada Moor."
    )
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("there is no question")
    page.get_by_label("Question", exact=True).fill("Who built the bridge?")
    press(page, "Enter")
    expect(answered(page)).to_have_text("Ada Moor")
    page.locator(".citation").first.click()
    expect(page.locator("#source .lit")).to_have_text(["It was built in 1887 by Ada Moor."])
    expect(page.locator("#caption")).to_have_text("Question: Who built the bridge?")
    assert 'task="answer"' in copied(page, "Python")


def test_errors_warnings_and_caveats_name_no_option(page):
    def run_with(decoding):
        def change(route):
            route.continue_(post_data=route.request.post_data_json | {"decoding": decoding})

        page.route("**/api/stream-generate", change, times=1)
        page.get_by_label("Text", exact=True).fill(f"cola sentence: {STUDENT}")
        press(page, "Control+Enter")

    alert = page.get_by_role("alert")
    page.get_by_label("Text", exact=True).fill(f"summarize: {STUDENT}")
    press(page, "Control+Enter")
    expect(alert).to_contain_text("take that out, or choose Generate")
    drop(page, "a.po", b'msgid ""\nmsgstr "Language: fr\\n"\n\nmsgid "Hi"\nmsgstr ""\n')
    expect(alert).to_have_text(
        re.compile("line 2 .* 'fr'.*; choose the file's languages above[^_]*$")
    )

    page.get_by_text("Generate", exact=True).click()
    run_with({"num_beams": 999})  # The page has no words of its own for this one.
    expect(alert).to_have_text(re.compile(r"^Error: the server could not [^_]* \(request \w+\)$"))
    run_with({"max_new_tokens": 1})
    expect(page.locator("#findings")).to_contain_text("the output was cut off")
    expect(page.locator("#word-notes")).to_have_text(re.compile("^Only repetition [^`]*$"))


def test_a_warning_keeps_what_it_quotes_and_loses_the_options_that_it_names(page):
    cases = {
        ("omission", "the model's output lacks 'max_size; a=b'", None): "lacks 'max_size; a=b'",
        ("new_kind", "the output is odd; raise num_beams", None): "the output is odd",
        ("new_kind", "top_k made it odd", None): "compare it with the source",
        ("length", "min_new_tokens forced 'more'", (3, 7)): "so it may be invented",
    }
    say = "(all) => all.map(([kind, message, target]) => warningInWords({kind, message, target}))"
    said = with_script(page, ("shared.js", "../playground/wording.js"), say, list(map(list, cases)))
    assert [x[-len(end) :] for x, end in zip(said, cases.values(), strict=True)] == [
        *cases.values()
    ]


def test_strange_text_stays_text_and_the_copied_calls_repeat_the_answer(page, server):
    text = f"{STRANGE} `id` $(id) \\ \x1b[2J\x9b\u202e\nEND\n\n{STUDENT}"
    run(page, text)
    expect(page.locator("#source")).to_contain_text(STRANGE)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    answer, curl, python = saved(page)[1], copied(page, "curl"), copied(page, "Python")
    assert answer.endswith(GERMAN)
    assert (curl + python).replace("\n", "").isprintable()

    program("curl", "install it with apt")
    assert json.loads(output_of("sh", "-c", curl))["text"] == answer
    assert server.target in python
    assert output_of(sys.executable, "-c", python) == answer + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dropped_file_is_translated_and_saved_with_its_line_ends(page, encoding):
    drop(page, "My notes.TXT", f"{STUDENT}\r\n\r\nGood night.\r\n".encode(encoding))
    answered(page)
    assert saved(page) == ("My notes.de.TXT", f"{GERMAN}\r\n\r\nGute Nacht.\r\n")


@pytest.mark.parametrize(
    ("name", "saved_as", "kind", "layout"),
    [
        ("notes.MD", "notes.de.MD", "markdown", "> {}\n\n```\nGood night.\n```\n"),
        ("a.page.htm", "a.page.de.htm", "html", "<p>{}</p><script>window.ran = 1</script>"),
        (
            "strings.xml",
            "strings.de.xml",
            "xml",
            '<string name="Good night">{}</string>',
        ),
        ("film.srt", "film.de.srt", "srt", "1\r\n00:00:01,000 --> 00:00:02,000\r\n{}\r\n"),
        ("film.vtt", "film.de.vtt", "vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n{}\n"),
        ("en.json", "en.de.json", "json", '{{"Good night": "{}"}}\n'),
        ("page.mdx", "page.de.mdx", "markdown", "import A from './a';\n\n{}\n"),
        ("README", "README.de.txt", "text", "{}\n"),
    ],
)
def test_a_dropped_files_extension_chooses_its_format(page, name, saved_as, kind, layout):
    drop(page, name, layout.format(STUDENT).encode())
    answered(page)
    expect(page.get_by_label("Format")).to_have_value(kind)
    assert saved(page) == (saved_as, layout.format(GERMAN))
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("name", "layout", "mark"),
    [
        ("a.xml", '<?xml version="1.0" encoding="{}"?><a b="\ufffd">{}</a>', ""),
        ("a.html", "<meta charset={}><p>{}</p>", "\ufeff"),
    ],
)
def test_a_saved_file_declares_no_encoding_that_it_has_left(page, name, layout, mark):
    drop(page, name, layout.format("UTF-16", "The house is green.").encode("utf-16"))
    answered(page)
    assert saved(page)[1] == mark + layout.format("UTF-8", "Das Haus ist grün.")


def test_a_template_is_saved_as_a_catalogue_and_the_copied_call_names_its_format(page):
    drop(page, "app.pot", f'msgid "{STUDENT}"\nmsgstr ""\n'.encode())
    answered(page)
    name, catalogue = saved(page)
    assert (name, f'msgstr "{GERMAN}"' in catalogue) == ("app.de.po", True)
    assert output_of(sys.executable, "-c", copied(page, "Python")) == catalogue + "\n"

    page.get_by_label("Format").select_option("html")
    page.get_by_role("status").evaluate("node => node.replaceChildren()")
    run(page, f"<p>{STUDENT}</p>")
    assert saved(page) == ("output.de.html", f"<p>{GERMAN}</p>")


@pytest.mark.parametrize(("name", "advice"), [("en.YAML", "yaml2po"), ("shop.csv", "a column")])
def test_a_format_that_we_lack_is_refused_and_the_text_stays(page, name, advice):
    text = page.get_by_label("Text", exact=True)
    text.fill(STUDENT)
    drop(page, name, b"title: Good night")
    expect(page.get_by_role("alert")).to_contain_text(advice)
    expect(text).to_have_value(STUDENT)


def test_a_failure_says_why_and_keeps_the_text(page, tmp_path):
    text, alert = page.get_by_label("Text", exact=True), page.get_by_role("alert")
    press(page, "Control+Enter")
    expect(alert).to_contain_text("there is no text")
    text.fill(STUDENT)
    for data, why in [
        ("café".encode("cp1252"), "not UTF-8"),
        (b"a" * 5_000_000, "5,000,000 bytes"),
    ]:
        (tmp_path / "file.txt").write_bytes(data)
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Open a file").click()
        chooser.value.set_files(tmp_path / "file.txt")
        expect(alert).to_contain_text(why)
    for answer, why in [
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), "HTTP 502"),
    ]:
        page.route("**/api/generate-document", answer, times=1)
        text.press("Control+Enter")
        expect(alert).to_contain_text(why)
        expect(page.locator("#answer")).to_be_hidden()
    expect(text).to_have_value(STUDENT)

    page.get_by_text("Generate", exact=True).click()
    text.fill("word " * 5000)
    press(page, "Control+Enter")
    expect(alert).to_contain_text("this model reads 4,096 tokens at most")
    expect(alert).not_to_contain_text("truncate")
    expect(text).to_have_value("word " * 5000)
    expect(run(page, DE + STUDENT)).to_have_text(GERMAN)
    expect(alert).to_be_hidden()


def test_it_all_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 640})
    run(page, f"{BRIDGE} {'x' * 60}.\n\n{STUDENT}")
    copied(page, "curl")
    page.get_by_role("button", name="Attention maps").click()
    expect(page.locator("#head-title")).not_to_be_empty()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_paragraphs_output_arrives_in_sight_on_a_phone(page):
    page.set_viewport_size({"width": 400, "height": 640})
    expect(run(page, " ".join(SENTENCES * 4))).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("status")).to_be_in_viewport()


def test_a_long_file_shows_its_progress_and_goes_on_from_where_it_was_cut_short(page, client):
    # Lines of figures make the text long, and give the model nothing to do.
    figures = "1234567890 " * 1000
    text = "".join(f"Room {n} 😀 is in Austria.\n\n{figures}\n\n" for n in range(4))
    held = []
    page.route("**/api/generate-document", lambda route: held.append(route))
    page.get_by_role("checkbox", name="Repair").uncheck()
    drop(page, "long.txt", text.encode())
    expect(page.locator("#progress")).to_have_text(re.compile(r"^\s*\d+ s$"))
    held[0].continue_()
    expect(page.locator("#progress")).to_have_text(re.compile(r"2[45]% · about \d+ s left"))
    expect(page.locator("#output")).to_contain_text("sterreich")
    press(page, "Escape")
    expect(page.get_by_role("status")).to_have_text("Stopped.")

    sent = []
    page.unroute("**/api/generate-document")
    page.on("request", lambda x: x.url.endswith("document") and sent.append(x))
    press(page, "Control+Enter")
    assert shown(answered(page)).count("[]sterreich") == 4
    whole = client.generate_document(text, target_language="de", repair=False)
    assert (len(sent), saved(page)[1]) == (3, whole.text)
    expect(page.locator("#progress")).to_be_hidden()


def test_it_asks_for_a_key_and_offers_a_multilingual_models_languages(visit, locked):
    page = visit(locked)
    for key, why in [("wrong", "key"), ("kéy", "ASCII")]:
        expect(page.get_by_label("This server needs an API key.")).to_be_focused()
        page.keyboard.type(f"{key}\n")
        expect(page.get_by_role("alert")).to_contain_text(why)
    page.keyboard.type(f"{KEY}\n")
    expect(page.locator("#key-form")).to_be_hidden()
    expect(page.get_by_label("From")).to_have_value("en_XX")
    page.locator("#to").select_option(label="German (de_DE)")
    page.get_by_role("checkbox", name="Repair").uncheck()
    run(page, STUDENT)
    answer, curl = saved(page)[1], copied(page, "curl")
    python = copied(page, "Python")
    assert KEY not in curl + python
    assert output_of(sys.executable, "-c", python) == answer + "\n"
    assert json.loads(output_of("sh", "-c", curl))["text"] == answer

    page.get_by_role("button", name="Attention maps").click()
    page.get_by_role("button", name="Layer 0, head 0").click()
    page.locator("#viewport").press("ArrowDown")
    languages = {"source_language": "en_XX", "target_language": "de_DE"}
    with Client(locked.target, api_key=KEY) as client:
        own = client.generate(STUDENT, **languages, attention="cross").attention.cross
    expect(page.locator("#peak")).to_have_text(f"{own[0, 0].max():.2f}")


def test_a_summarisers_long_text_goes_in_parts(visit, locked):
    page = visit(locked)
    page.get_by_label("This server needs an API key.").fill(KEY)
    press(page, "Enter")
    page.get_by_label("Model").select_option("bart")
    expect(page.get_by_role("button", name="Summarise")).to_be_visible()
    expect(page.locator("#to")).to_be_hidden()
    expect(page.get_by_text("Answer a question")).to_be_hidden()
    run(page, " ".join(SENTENCES * 4))
    assert 'split="parts"' in copied(page, "Python")
    assert page.locator("#sentence option").count() > 1
    expect(page.locator("#word-notes")).to_have_text(re.compile("^The links .* are rough [^`]*$"))
