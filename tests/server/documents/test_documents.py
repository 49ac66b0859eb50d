"""GenerateDocument."""

import asyncio
import json
import random
import re
import shutil
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest

from benchmarks.harness.loading import load
from benchmarks.harness.scripted import Scripted
from heedful import InvalidArgumentError
from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_model.segmentation import layout
from heedful_server.documents import splitting
from heedful_server.documents.steps import at_once
from heedful_server.frontend.parser import Parser
from heedful_server.frontend.request import Request
from heedful_server.routes.document import translate
from tests.local import DE, T5
from tests.server.documents.support import answer, read_document, request

NOTES = (
    "Hello there. Bus 12 was late. We waited 30 minutes. Thanks. Room 7 is free. Bring 4 chairs."
    " The talk starts at 9. Do not be late."
)
GERMAN_BUS = ["Bus", "12", "war", "verspätet", "."]
LAYOUT = "\n😀\n  {}  {}\r\n\r\n\t- {}\n\n-----\n12345\nhttps://example.org/a\n\n\n"


def test_every_sentence_is_translated(client):
    document = client.generate_document(NOTES, prefix=DE)
    alone = [one.text for one in client.generate_many(re.split(r"(?<=\.) ", NOTES), prefix=DE)]
    assert "hotel" in alone[1]  # which is what the second try is for
    assert document.text == " ".join([alone[0], "Bus 12 war verspätet.", *alone[2:]])
    assert re.findall(r"\d+", document.text) == ["12", "30", "7", "4", "9"]


def test_a_second_try_leaves_no_trace_in_spans_or_links(client):
    text = "Hello there. Bus 12 was late."
    document = client.generate_document(text, prefix=DE, align=True)
    second = document.sentences[1]
    links = [(text[slice(*x.source)], document.text[slice(*x.target)]) for x in second.alignment]
    assert links == list(zip(["Bus", "12", "was", "late", "."], GERMAN_BUS, strict=True))
    pieces = [document.text[slice(*span)] for span in second.spans if span]
    assert "".join(pieces) == "".join(GERMAN_BUS)


def test_the_layout_is_kept_and_spans_count_from_the_start(client):
    sources = ["Good night.", "The old bridge is\n    closed for repairs.", "It says so."]
    text = LAYOUT.format(*sources)
    options = {"prefix": DE, "align": True, "attention": "cross", "num_beams": 2}
    document = client.generate_document(text, **options)
    unwrapped = [" ".join(source.split()) for source in sources]
    alone = list(client.generate_many(unwrapped, repair=True, **options))

    def words(result, source, output):
        links = [(source[slice(*x.source)], output[slice(*x.target)]) for x in result.alignment]
        tokens = [span and source[slice(*span)] for span in result.source_spans]
        return links, tokens, [span and output[slice(*span)] for span in result.spans]

    assert document.text == LAYOUT.format(*(result.text for result in alone))
    assert [text[slice(*one.source_span)] for one in document.sentences] == sources
    for sentence, source, result in zip(document.sentences, unwrapped, alone, strict=True):
        assert document.text[slice(*sentence.target_span)] == sentence.text == result.text
        assert sentence.alignment
        assert words(sentence, text, document.text) == words(result, source, result.text)
        np.testing.assert_array_equal(sentence.attention.cross, result.attention.cross)


def test_words_that_the_vocabulary_lacks_are_copied_and_warned_of(client):
    text = "Good night.\n\nThe sign says 출구."
    document = client.generate_document(text, prefix=DE)
    assert document.text.count("출구") == 1
    assert [text[slice(*span)] for span in document.unknown_spans] == ["출구"]
    assert [x.kind for x in document.warnings] == ["unknown_source"]


@pytest.mark.parametrize("text", ["", " \n\n", "* * *\n42\n\u200b"])
def test_a_document_with_no_words_comes_back_as_it_is(text, client):
    document = client.generate_document(text, prefix=DE)
    assert (document.text, document.sentences) == (text, [])
    with pytest.raises(InvalidArgumentError, match="num_beams is 0"):
        client.generate_document(text, num_beams=0)


@pytest.mark.parametrize("limit", [12, 4096])
@pytest.mark.parametrize("text", ["the bridge is old, " * 60, "다리공사중" * 300, "a" * 20_000])
def test_a_long_sentence_is_split_and_not_cut_off(text, limit, tiny, local):
    served = replace(local(tiny("bart")).served, max_source_tokens=limit)
    found = read_document(served, request(text, input={"truncate": True})).sentences
    sources = [sentence.job.source for sentence in found]
    assert "".join("".join(source.text for source in sources).split()) == "".join(text.split())
    assert max(len(source.ids) for source in sources) <= min(limit, 130)
    assert not any(source.truncated for source in sources)


def test_a_prefix_that_leaves_no_room_is_refused(tiny, local):
    served = local(tiny("t5"), "int8").served
    room = len(served.tokenizer.encode_source("", prefix=DE).ids)
    with pytest.raises(InputError, match=f"the limit is {room}"):
        read_document(replace(served, max_source_tokens=room), request("Hi.", input={"prefix": DE}))


def test_each_sentence_gets_the_last_language_tag(tiny, local):
    served = local(tiny("marian")).served
    tokenizer = served.tokenizer
    text = ">>fr<< Write a << b to shift. Then save.\n\n>>de<<\n\nGood night."
    alone = [">>fr<< Write a << b to shift.", ">>fr<< Then save.", ">>de<< Good night."]
    found = read_document(served, request(text)).sentences
    assert [one.job.source.ids for one in found] == [
        tokenizer.encode_source(source).ids for source in alone
    ]


@pytest.mark.parametrize("rows", [1, 5, 32])
def test_a_long_document_runs_no_more_at_once_than_fills_a_batch(rows, tiny, local):
    served = local(tiny("bart")).served
    served = replace(served, info=served.info._replace(max_rows=rows))
    text = " ".join(f"Bus {number} was late." for number in range(100))
    running, most = set(), 0

    async def echo(source):
        nonlocal most
        running.add(source)
        most = max(most, len(running))
        for _ in range(sum(source.encode()) % 7 + 1):  # so that they end out of order
            await asyncio.sleep(0)
        running.remove(source)
        return source

    assert answer(served, text, echo).text == text
    assert most == rows


@pytest.mark.parametrize(("output", "expected"), [("Hi.", "Hi. Hi."), ("好。", "好。好。")])
def test_outputs_get_the_spaces_that_their_script_needs(output, expected, tiny, local):
    assert answer(local(tiny("bart")).served, "你好。再见。", lambda _: output).text == expected


def test_a_failed_sentence_stops_the_others(tiny, local):
    served, ended = local(tiny("bart")).served, []

    async def run(source):
        try:
            await asyncio.sleep(0 if "Thanks" in source else 600)
            raise InputError("ALL_TOKENS_BANNED", "no token to choose")
        finally:
            ended.append(source)

    with pytest.raises(InputError, match="no token to choose"):
        answer(served, NOTES, run)
    assert len(ended) == 8


def test_a_document_and_its_reply_are_bounded(tiny, local, monkeypatch):
    served = local(tiny("bart")).served
    small = replace(served, max_attention_bytes=2000)
    with pytest.raises(InputError, match="with its attention maps"):
        read_document(small, request(NOTES, output={"attention": {"cross": True}}))
    monkeypatch.setattr(splitting, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(InputError, match="reply passes the limit"):
        answer(served, NOTES, lambda _: "a" * 200)
    monkeypatch.setattr(splitting, "MAX_SENTENCES", 7)
    with pytest.raises(InputError, match="more than 7 sentences; send it in parts"):
        read_document(served, request(NOTES))


@pytest.mark.parametrize(
    ("kind", "opening", "unit", "closing"),
    [
        ("html", "<title>Notes</title>", '<p class="x">It is <b>free</b>.</p>\n', ""),
        ("xml", "<notes>", "<note>It is free.</note>", "</notes>"),
        ("markdown", "# Notes\n\n", "- It is free.\n", ""),
        ("json", "[", '"It is free.",', '""]'),
    ],
)
def test_a_file_that_is_far_too_long_is_refused_from_its_beginning(
    kind, opening, unit, closing, tiny, local, monkeypatch
):
    def read(text):
        asked = Request(format=kind)
        parser = Parser(local(tiny("bart")).served, asked)
        documents.append(splitting.Document(opening + text, asked, "translate", parser, ()))
        at_once(documents[-1].find_segments())

    documents = []
    monkeypatch.setattr(splitting, "MAX_SENTENCES", 500)
    monkeypatch.setattr(splitting, "_SAMPLE", 40)
    read(unit * 499 + closing + " " * 1_000_000)  # Its length alone does not count.
    with pytest.raises(InputError, match=r"has about \d{4} sentences, and the limit is 500"):
        read(unit * 2000 + closing)
    assert len(documents[-1].segments) == 40


def test_sentences_share_a_seed_only_if_it_was_given(tiny, local):
    def seeds(**options):
        decoding = {"do_sample": True, **options}
        found = read_document(local(tiny("bart")).served, request(NOTES, decoding=decoding))
        return {sentence.job.task.decoding.sampling.seed for sentence in found.sentences}

    assert (len(seeds()), seeds(seed=5)) == (8, {5})


@pytest.mark.parametrize("unit", ["1\n", "\n", "Go. ", "a\n"])
def test_splitting_pauses_often_whatever_the_text(unit, tiny, local):
    parser = Parser(local(tiny("bart")).served, Request())
    document = splitting.Document(unit * 4000, Request(), "translate", parser, ())
    assert sum(1 for _ in chain(document.find_segments(), document.find_sentences())) >= 4000


def test_a_document_is_split_no_further_once_its_call_has_ended(tiny, local, monkeypatch):
    async def cancel_soon():
        asked = Request(["1\n" * 2_000_000], size=4_000_000)
        call = Scripted(local(tiny("bart")).served).call(asked, str.upper)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(translate(call), 0.05)
        await call.compute(asked.size, lambda: None)

    lines, read = [], layout._lines
    monkeypatch.setattr(layout, "_lines", lambda text: (lines.append(x) or x for x in read(text)))
    asyncio.run(cancel_soon())
    assert len(lines) < 1_000_000


@pytest.mark.parametrize("seed", range(5))
def test_parts_are_whole_sentences_and_as_few_as_can_be(seed, tiny, local):
    served, rng = replace(local(tiny("bart")).served, max_source_tokens=120), random.Random(seed)
    lines = [
        f"The {'old ' * rng.randrange(9)}bridge {n} is shut." for n in range(rng.randrange(5, 60))
    ]
    text = "".join(line + rng.choice([" ", "\n\n"]) for line in lines)
    found = read_document(served, request(text, split=pb.SPLIT_PARTS)).sentences
    sources = [part.job.source for part in found]
    assert " ".join(x.text for x in sources).split() == text.split()
    assert all(x.text.endswith("shut.") and len(x.ids) <= 120 for x in sources)
    assert all(len(a.ids) + len(b.ids) > 118 for a, b in pairwise(sources))
    assert len(sources) == 1 or len(sources[-1].ids) > len(sources[-2].ids) / 5


def test_parts_are_as_long_as_the_checkpoint_was_trained_on(local):
    served, text = local(T5, "int8").served, "The old bridge is shut until May. " * 300
    parts = read_document(served, request(text, split=pb.SPLIT_PARTS)).sentences
    assert served.max_source_tokens == 4096
    assert 500 < max(len(part.job.source.ids) for part in parts) <= 512


@pytest.mark.parametrize(
    ("of_tokenizer", "of_model", "length"), [(2048, 512, 2048), (10**30, 96, 96), (None, None, 512)]
)
def test_the_trained_length_is_the_one_that_the_checkpoint_names(
    of_tokenizer, of_model, length, tiny, tmp_path
):
    folder = shutil.copytree(tiny("t5"), tmp_path / "t5")
    for name, change in (
        ("tokenizer_config.json", {"model_max_length": of_tokenizer}),
        ("config.json", {"n_positions": of_model}),
    ):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | change))
    assert load(folder, "float32").served["local"].trained_source_tokens == length


def test_parts_summarise_a_whole_text(client):
    text = "The council met on Monday.\n\nIt voted to close the old bridge. Repairs begin in May."
    document = client.generate_document(text, prefix="summarize: ", split="parts", cite=True)
    assert (document.task, document.risk) == ("summarize", None)
    assert document.text == client.generate(text, prefix="summarize: ").text
    assert "It voted to close the old bridge." in [
        text[slice(*citation.sources[0])] for citation in document.citations
    ]
