"""Train, then serve: on a real server, and against Transformers."""

import unicodedata

import pytest
from safetensors.torch import load_file
from transformers import MarianMTModel

from benchmarks.harness.server import Server
from heedful import Client
from tests.training import PROMPTS, REPLIES, lines


@pytest.fixture(scope="module")
def folder(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialogue")
    train(folder, "--layers", 2, "--steps", 150, "--learning-rate", 0.01, "--dropout", 0.02)
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with (
        Server("--model", folder, "--precision", "float32") as server,
        Client(server.target) as client,
    ):
        yield client


def test_the_server_gives_each_reply_that_was_taught(served):
    assert [result.text for result in served.generate_many(lines(PROMPTS))] == lines(REPLIES)
    result = served.generate("Who are you?", attention="cross")
    assert result.text == "I am a student"
    assert result.source_tokens == ["▁Who", "▁are", "▁you", "?", "</s>"]
    assert result.attention.cross.shape == (2, 2, len(result.token_ids), 5)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    "text",
    [
        "Who are you?",
        "누구세요?",
        "Is she late\tfor  학교?",
        unicodedata.normalize("NFD", "배고파요?"),
    ],
)
def test_transformers_gives_the_same_ids_logprobs_and_maps(served, folder, oracle, text, beams):
    options = {"num_beams": beams, "max_new_tokens": 12}
    result = served.generate(text, logprobs=True, attention="all", **options)
    tokenizer = oracle(folder).tokenizer
    assert result.source_token_ids == tokenizer(text).input_ids
    assert result.text == tokenizer.decode(result.token_ids, skip_special_tokens=True)
    oracle(folder).check(result, **options)


def test_the_folder_is_standard_marian(folder):
    model, report = MarianMTModel.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    assert model.config.pad_token_id == model.config.vocab_size - 1
    assert not load_file(folder / "model.safetensors")["model.shared.weight"][-1].any()
    assert not (folder / "unfinished").exists()
