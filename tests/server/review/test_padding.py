"""The warning that a minimum length made a model go on, and its repair."""

import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from benchmarks.harness.server import Server
from heedful import Client
from tests.local import BART, DE, T5
from tests.server.review.test_warnings import marked

SHORT = "The council voted on Tuesday to close the old library."
ARTICLE = (
    "The town council voted on Tuesday to close the old bridge for repairs. Engineers found cracks"
    " in two of its arches during an inspection in March. Work will begin in May and is expected to"
    " last until October. A ferry will carry people across the river every twenty minutes, free of"
    " charge. Drivers must use the ring road, which adds about a quarter of an hour. Shopkeepers"
    " fear a quiet summer, and have asked the council to lower their rents. The repairs are"
    " expected to cost two million pounds, of which the county will pay half."
)


@pytest.mark.parametrize("prefix", ["summarize: ", DE])
def test_a_minimum_that_the_source_cannot_fill_is_warned_of_unasked(prefix, client):
    result = client.generate(SHORT, prefix=prefix, min_new_tokens=60, max_new_tokens=200)
    [warning] = [x for x in result.warnings if "at least 60 tokens" in x.message]
    assert warning.kind == "length"
    assert 20 < warning.target[0] < warning.target[1] == len(result.text)


def test_a_sentence_that_a_minimum_adds_to_a_translation_is_marked(client):
    result = client.generate("The shop is closed today and tomorrow.", prefix=DE, min_new_tokens=25)
    [(_, added)] = marked(result, "length")
    assert result.text.removesuffix(added).endswith("geschlossen. ")


def test_a_minimum_that_the_source_fills_is_not(client):
    assert client.generate(ARTICLE, prefix="summarize: ", min_new_tokens=30).warnings == []
    assert client.generate(SHORT, prefix=DE, min_new_tokens=5).warnings == []


def test_repair_drops_the_checkpoints_minimum_but_not_the_callers(tmp_path):
    for file in Path(hf_hub_download(T5, "config.json")).parent.iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    settings = {"decoder_start_token_id": 0, "eos_token_id": 1, "min_length": 50, "max_length": 99}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    with Server("--model", tmp_path) as server, Client(server.target) as client:
        mended = client.generate(SHORT, prefix=DE, repair=True)
        copied = client.generate(SHORT, prefix="summarize: ", repair=True)
        kept = client.generate(SHORT, prefix=DE, repair=True, min_new_tokens=50)
        assert mended.text == client.generate(SHORT, prefix=DE, min_new_tokens=0).text
    assert (mended.repair.method, marked(mended, "length")) == ("shorter", [])
    assert len(kept.token_ids) >= 50
    assert (copied.repair.method, marked(copied, "length")) == (
        "shorter",
        [],
    )  # A summary may copy.


@pytest.mark.large
def test_what_bart_invents_for_a_short_text_is_marked():
    with Server("--model", BART) as server, Client(server.target, timeout=600) as client:
        short, whole = client.generate_many([SHORT, ARTICLE])
        repaired = client.generate(SHORT, repair=True)
    [(_, invented)] = marked(short, "length")
    assert short.text == f"{SHORT} {invented}"
    assert whole.warnings == []
    assert (repaired.repair.method, repaired.text) == ("shorter", SHORT)
