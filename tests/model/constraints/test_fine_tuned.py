"""t5-small, fine-tuned to write JSON. Its vocabulary has no braces, so it has never seen one."""

import json
import random

import pytest
import torch
import transformers

from tests.local import T5, Local

CITIES = ["Paris", "Rome", "Berlin", "London", "Madrid", "Boston", "Sydney", "Tokyo", "Dublin"]
GOODS = ["chairs", "books", "lamps", "apples", "shoes", "tables", "cups", "phones", "hats"]


def record_of(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMA = record_of(
    to={"type": "string"}, order=record_of(item={"type": "string"}, count={"type": "integer"})
)


def example(rng):
    city, item, count = rng.choice(CITIES), rng.choice(GOODS), rng.randrange(2, 90)
    return f"Send {count} {item} to {city}.", {"to": city, "order": {"item": item, "count": count}}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("json"), random.Random(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5).requires_grad_(False)
    optimizer = torch.optim.Adam(model.decoder.block.requires_grad_().parameters(), 1.5e-3)
    for _ in range(40):
        texts, records = zip(*(example(rng) for _ in range(4)), strict=True)
        targets = list(map(json.dumps, records))
        batch = tokenizer(list(texts), text_target=targets, padding=True, return_tensors="pt")
        batch.labels[batch.labels == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Local(folder, "int8")


@pytest.mark.parametrize("search", [{}, {"num_beams": 3}], ids=str)
def test_it_gives_the_right_records(search, tuned):
    rng = random.Random(1)
    texts, records = zip(*(example(rng) for _ in range(12)), strict=True)
    free = tuned.run_together(texts, **search)
    assert not any("{" in result.text for result in free)
    results = tuned.run_together(texts, json_schema=SCHEMA, **search)
    assert [result.text for result in results] == list(map(json.dumps, records))
    assert [result.token_ids for result in results] == [result.token_ids for result in free]
