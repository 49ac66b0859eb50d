"""A T5Gemma that is tuned as the published ones are: it ends a turn, and writes line breaks."""

import pytest
import torch
import transformers

from benchmarks.harness.server import Server
from heedful import Client
from tests.tiny import edit_json

EOS, END_OF_TURN = 1, 4  # The tiny vocabulary's <mask> stands in for the second.
ANSWERS = {
    "I love it": ("positive", END_OF_TURN),
    "I hate it": ("negative", END_OF_TURN),
    "It is a chair": ("neutral", EOS),
    "Good day": ("Guten\n\nTag \n", END_OF_TURN),
}
LABELS = ["positive", "negative", "neutral"]


@pytest.fixture(scope="module")
def client(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny("t5gemma"))
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tiny("t5gemma"))
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    targets = [
        torch.tensor([*tokenizer(text, add_special_tokens=False).input_ids, end])
        for text, end in ANSWERS.values()
    ]
    batch = tokenizer(list(ANSWERS), padding=True, return_tensors="pt")
    batch["labels"] = torch.nn.utils.rnn.pad_sequence(targets, True, -100)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(1000):
        if (loss := model(**batch).loss) < 0.05:
            break
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    edit_json(folder / "generation_config.json", eos_token_id=[EOS, END_OF_TURN])
    with Server("--model", folder, "--precision=float32") as server, Client(server.target) as one:
        yield one


@pytest.mark.parametrize("source", list(ANSWERS)[:3])
def test_a_given_text_ends_as_the_model_would_end_it(source, client):
    label, end = ANSWERS[source]
    free = client.generate(source, logprobs=True, attention="cross")
    assert (free.text, free.token_ids[-1]) == (label, end)
    chosen = client.generate(source, choices=LABELS, logprobs=True, attention="cross", check=True)
    assert "constraint" not in [warning.kind for warning in chosen.warnings]
    for result in (
        chosen,
        client.score(source, label, attention="cross", align=True),
        client.rank(source, LABELS, attention="cross")[LABELS.index(label)],
    ):
        assert (result.text, result.token_ids) == (label, free.token_ids)
        assert result.logprobs == pytest.approx(free.logprobs, abs=1e-5)
        assert result.attention.cross == pytest.approx(free.attention.cross, abs=1e-5)
    assert "".join(piece.text for piece in client.stream(source, choices=LABELS)) == label


def test_given_ids_keep_their_own_end_beside_texts(client):
    *body, _ = client.generate("I love it").token_ids
    ranked = client.rank("I love it", [[*body, EOS], "positive", body])
    assert [x.token_ids for x in ranked] == [[*body, EOS], [*body, END_OF_TURN], body]


def test_its_line_breaks_leave_a_documents_layout_alone(client):
    assert client.generate("Good day").text == "Guten\n\nTag \n"
    assert client.generate_document("Good day\n\nI love it\n").text == "Guten Tag\n\npositive\n"
