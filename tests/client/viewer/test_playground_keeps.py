"""The playground keeps a person's texts and results, whatever they or the server do next."""

import re
import sys

from playwright.sync_api import expect

from benchmarks.harness.server import Server
from tests.client.support import GERMAN, STUDENT
from tests.client.viewer.browsing import press
from tests.client.viewer.playing import PATIENCE, answered, copied, drop, output_of, run, saved

NIGHT = "Good night."


def box(page):
    return page.get_by_label("Text", exact=True)


def test_what_a_file_takes_the_place_of_can_be_had_back(page):
    run(page, STUDENT)
    box(page).fill("Typed, and never run.")
    drop(page, "a.md", b"> Good night.")
    answered(page)
    page.get_by_role("button", name="Undo").click()
    expect(box(page)).to_have_value("Typed, and never run.")
    expect(page.get_by_label("Format")).to_have_value("text")
    assert saved(page) == ("output.de.txt", GERMAN)

    for name in ("b.txt", "c.txt"):
        drop(page, name, f"{NIGHT} {name}".encode())
        answered(page)
    press(page, "Control+z")
    expect(box(page)).to_have_value(f"{NIGHT} b.txt")
    page.get_by_text("Earlier texts and results").click()
    page.get_by_role("button", name="Typed, and never run.").click()
    expect(box(page)).to_have_value("Typed, and never run.")
    page.get_by_role("button", name="a.md").click()
    assert saved(page) == ("a.de.md", "> Gute Nacht.")
    expect(page.locator("#works bdi:first-child")).to_have_text(
        ["Typed, and never run.", "b.txt", "c.txt", STUDENT]
    )


def test_a_failed_run_leaves_the_last_result_and_the_error_goes_when_the_server_is_back(page):
    run(page, STUDENT)
    page.context.set_offline(True)
    box(page).fill(NIGHT)
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("#caption")).to_contain_text("your last finished result")
    assert saved(page)[1] == GERMAN
    page.context.set_offline(False)
    expect(page.locator("#notice")).to_contain_text("is back")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(box(page)).to_have_value(NIGHT)


def test_the_texts_settings_and_results_outlast_other_tasks_and_a_reload(page):
    run(page, NIGHT)
    page.locator("#to").select_option("fr")
    drop(page, "notes.md", f"> {STUDENT}\r\n".encode())
    answered(page)
    before = saved(page)
    page.get_by_text("Generate", exact=True).click()
    page.get_by_label("Prefix").fill("my own: ")
    page.get_by_text("Answer a question").click()
    page.get_by_label("Question", exact=True).fill("Who?")
    page.get_by_role("radiogroup").get_by_text("Generate").click()

    page.reload()
    expect(page.get_by_label("Prefix")).to_have_value("my own: ")
    expect(page.locator("#question")).to_have_value("Who?")
    assert saved(page) == before
    page.get_by_text("Translate", exact=True).click()
    expect(page.locator("#to")).to_have_value("fr")
    press(page, "Control+Enter")
    answered(page)
    assert saved(page) == before
    expect(page.locator("#works bdi")).to_have_text([NIGHT, "Gute Nacht."])


def test_the_browser_asks_before_it_drops_a_text_that_it_has_no_room_for(page):
    box(page).click()
    page.evaluate("""() => {
        try { for (let i = 0; ; i++) sessionStorage.setItem(i, "x".repeat(50_000)); } catch {}
    }""")
    box(page).fill("word " * 20_000)
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    assert (asked.value.type, len(box(page).input_value())) == ("beforeunload", 100_000)


def test_a_files_name_and_format_go_with_its_text_and_stay_through_an_edit(page):
    drop(page, "page.html", f"<p>{NIGHT}</p>\r\n".encode())
    answered(page)
    box(page).press_sequentially("<hr>")
    press(page, "Control+Enter")
    answered(page)
    assert saved(page) == ("page.de.html", "<p>Gute Nacht.</p>\r\n<hr>")

    drop(page, "page.html", f"<p>{NIGHT}</p>\r\n".encode())
    answered(page)
    box(page).focus()
    press(page, "Control+a", "I")
    expect(page.get_by_label("Format")).to_have_value("text")
    press(page, "Control+z")
    expect(page.get_by_label("Format")).to_have_value("html")
    expect(page.locator("#file-name")).to_have_text("page.html")
    run(page, f"{NIGHT}\n")
    assert saved(page) == ("output.de.txt", "Gute Nacht.\n")
    expect(page.locator("#file-name")).to_be_hidden()


def test_a_page_that_is_opened_while_the_server_loads_goes_on_by_itself(page):
    error = {"code": "UNAVAILABLE", "reason": "LOADING", "message": "not yet"}
    page.route("**/api/list-models", lambda x: x.fulfill(status=503, json={"error": error}))
    page.reload()
    expect(page.locator("#loading")).to_be_visible()
    box(page).fill(STUDENT)
    press(page, "Control+Enter")
    page.unroute("**/api/list-models")
    expect(answered(page)).to_have_text(GERMAN)
    expect(page.locator("#loading")).to_be_hidden()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_page_follows_a_server_that_restarts_with_another_model_and_port(visit, tiny):
    flags = ["--max-new-tokens=8", "--front-ends=1"]
    with Server(f"--model=old={tiny('t5')}", "--http-port=0", *flags) as first:
        page = visit(first)
        run(page, STUDENT)
    port = first.url.rpartition(":")[2]
    model = f"--model=new={tiny('bart')}"
    with Server(model, f"--http-port={port}", *flags, until="listening") as second:
        press(page, "Control+Enter")
        expect(page.locator("#notice")).to_have_text(re.compile("old.*new"), timeout=PATIENCE)
        answered(page)
        python = copied(page, "Python")
        assert (second.target in python, 'model="new"' in python) == (True, True)
        assert output_of(sys.executable, "-c", python) == saved(page)[1] + "\n"
