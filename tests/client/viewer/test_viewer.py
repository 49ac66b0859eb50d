"""The viewer's command and its texts, in real Chromium."""

import random
import re
from dataclasses import replace

import click
import numpy as np
import pytest
from playwright.sync_api import expect

from heedful import Client
from heedful.cli import main
from heedful.cli.view import _examine
from heedful.results import Citation, Repair, ResultWarning
from heedful.viewer import bundle, texts
from tests.client.made import made_result
from tests.client.support import DE, GERMAN, SENTENCES, STUDENT
from tests.client.viewer.browsing import STRANGE, shown, with_script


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
    expect(page.locator("#alternatives li")).to_have_count(5)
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


def test_the_encoders_map_is_made_without_the_masked_heads(client):
    options = dict.fromkeys(["request_id", "priority"]) | {"target_language": "de"}
    options["mask_heads"] = {"encoder": [(0, head) for head in range(8)]}
    masked = client.generate(STUDENT, **options, attention="all").attention.encoder
    shown = _examine(client, STUDENT, options).attention.encoder
    np.testing.assert_allclose(shown, masked, atol=1e-3)


@pytest.mark.parametrize("kind", ["cross", "decoder", "encoder"])
def test_the_command_shows_saved_maps_with_their_confidence(show, tmp_path, kind):
    result = made_result("a b c", "u v", kinds=[kind])
    replace(result.attention, logprobs=result.logprobs).save_npz(tmp_path / "maps")
    command = ["view", f"--maps={tmp_path}/maps", f"--output={tmp_path}/page.html"]
    main(command, standalone_mode=False)
    page = show()
    expect(page.locator("#grid button")).to_have_count(2 * (3 + 1))
    if kind != "encoder":
        page.locator("#output .word", has_text="v").hover()
        expect(page.locator("#word-readout")).to_contain_text("confidence 50%")


@pytest.mark.parametrize(
    ("more", "message"),
    [("text", "takes no TEXT"), ("--output=maps", "is the input"), ("--output=x", "not a zip")],
)
def test_the_command_refuses_maps_that_it_cannot_show(tmp_path, monkeypatch, more, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maps").write_text("mine")
    with pytest.raises(click.ClickException, match=message):
        main(["view", "--maps=maps", more], standalone_mode=False)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_command_warns_of_an_uncalibrated_model(server, tmp_path, monkeypatch, capsys):
    command = ["--target", server.target, "view", DE + STUDENT, f"--output={tmp_path}/page.html"]
    main(command, standalone_mode=False)
    assert capsys.readouterr().err == ""
    models = Client.models
    monkeypatch.setattr(Client, "models", lambda c: [replace(models(c)[0], calibrated=False)])
    main(command, standalone_mode=False)
    assert "see `heedful calibrate`" in capsys.readouterr().err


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
