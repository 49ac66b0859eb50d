"""Adapters on a real server: what they share with their base, and their coming and going."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from click.testing import CliRunner
from transformers import AutoTokenizer

from benchmarks.harness.adapters import write_adapters
from benchmarks.harness.server import Server, eventually
from heedful import Client, NotFoundError
from heedful.cli import main
from tests.adapters import EVERY, write_adapter
from tests.local import T5, Local
from tests.server.lifecycle.test_reload import SHORT, Reloading
from tests.tiny import ENGLISH

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEXT = ENGLISH[0]


@pytest.fixture(scope="module")
def adapters(tiny, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("adapter") for _ in range(3)]
    write_adapters(tiny("marian"), folders, 0.1, r=4, **EVERY)
    return folders


@pytest.fixture(scope="module")
def shared(adapters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    heads = {"version": 1, "family": "marian", "decoder_layers": 3, "decoder_heads": 4}
    (folder / "heads").write_text(json.dumps(heads | {"producing": [[1, 2]], "reading": []}))
    flags = "--front-ends=2", "--threads=1", "--cache-mib=8", f"--alignment=tuned={folder}/heads"
    with Reloading(folder, f"first={adapters[0]}", *flags) as server:
        yield server
        assert len(server.said("loaded")) == 1  # whatever the tests have added and removed
        assert not server.said("a pass of")


@pytest.fixture
def client(shared):
    with Client(shared.target, retry=False) as client:
        yield client


def test_they_share_their_bases_cache_and_name_it(shared, client, adapters, tiny):
    [alone] = client.models()
    assert alone.base == str(tiny("marian"))
    assert shared.reload(f"a={adapters[0]}", f"base={tiny('marian')}", f"b={adapters[1]}")
    assert [(x.name, x.base) for x in client.models()] == [
        ("a", "base"),
        ("base", ""),
        ("b", "base"),
    ]
    assert {x.limits.cache_tokens for x in client.models()} == {alone.limits.cache_tokens}
    assert len({x.revision for x in client.models()}) == 3
    listed = CliRunner().invoke(main, ["--target", shared.target, "models"]).output
    assert listed.count("adapter of base") == 2


def test_a_translation_goes_to_the_base_and_anything_else_to_the_first(
    shared, client, adapters, tiny
):
    assert shared.reload(f"c={adapters[0]}", f"base={tiny('marian')}")
    assert client.generate(TEXT, target_language="fr", **SHORT).model == "base"
    assert client.generate(TEXT, **SHORT).model == "c"
    assert shared.reload(f"c={adapters[0]}", f"d={adapters[1]}")
    assert client.generate(TEXT, target_language="fr", **SHORT).model == "c"


def test_an_adapter_takes_its_bases_heads_unless_it_has_its_own(shared, client, adapters, tiny):
    for lines, calibrated in [
        ([f"e={adapters[0]}", f"tuned={tiny('marian')}"], [True, True]),
        ([f"tuned={adapters[0]}", f"f={adapters[1]}", f"g={tiny('marian')}"], [True, False, False]),
    ]:
        assert shared.reload(*lines)
        assert [model.calibrated for model in client.models()] == calibrated


def test_requests_count_under_the_name_that_was_called(shared, client, adapters, tiny):
    assert shared.reload(f"host={tiny('marian')}", f"called={adapters[0]}", f"idle={adapters[1]}")
    sent = len(client.generate(TEXT, model="called", **SHORT).source_token_ids)
    for name, value in {
        "source_tokens_total": sent,
        "generated_tokens_total": 8,
        "time_to_first_token_seconds_count": 1,
        "queue_duration_seconds_count": 1,
    }.items():
        found = [shared.metric(f"heedful_{name}", model=x) for x in ("called", "idle", "host")]
        assert found == [value, 0, 0]
    assert shared.metric("heedful_batch_rows_count", model="host") > 0

    def running(model):
        names = "heedful_requests_running", "heedful_priority_requests_running"
        return all(shared.metric(name, model=model) for name in names)

    with ThreadPoolExecutor() as pool, Client(shared.target, timeout=None) as waiting:
        endless = {"min_new_tokens": 128, "num_beams": 16, "model": "called"}
        pool.submit(waiting.generate_document, "One more. " * 5000, **endless)
        assert eventually(
            lambda: running("called") and shared.metric("heedful_requests_waiting", model="called")
        )
        assert not running("host")
        assert shared.metric("heedful_low_priority_ratio") == 0
        assert not shared.metric("heedful_requests_waiting", model="host")


def test_an_adapters_low_priority_work_shows_beside_its_bases_cache(shared, adapters, tiny):
    assert shared.reload(f"under={tiny('marian')}", f"bulk={adapters[0]}")
    with ThreadPoolExecutor() as pool, Client(shared.target, timeout=None) as waiting:
        endless = {"min_new_tokens": 128, "model": "bulk", "priority": "low"}
        pool.submit(waiting.generate_document, "One more. " * 5000, **endless)
        assert eventually(lambda: shared.metric("heedful_low_priority_ratio", model="under") == 1)


def test_a_names_series_go_with_it_and_start_afresh_if_it_returns(shared, client, adapters):
    def is_listed():
        with urlopen(shared.metrics_url) as page:
            return b'model="passing"' in page.read()

    for _ in range(2):
        assert shared.reload(f"staying={adapters[0]}", f"passing={adapters[1]}")
        sent = len(client.generate(TEXT, model="passing", **SHORT).source_token_ids)
        assert shared.metric("heedful_source_tokens_total", model="passing") == sent
        assert shared.metric("heedful_generated_tokens_total", model="passing") == 8
        assert is_listed()
        assert shared.reload(f"staying={adapters[0]}")
        assert eventually(lambda: not is_listed())


def test_an_adapter_stays_on_its_runner_when_its_base_has_two(adapters, tiny, tmp_path):
    others = f"twin={tiny('marian')}", f"a={adapters[0]}"
    lines = "\n".join([f"old={tiny('marian')}", *others])
    with Reloading(tmp_path, lines) as server, Client(server.target) as client:
        assert server.reload(f"new={tiny('marian')}", *others)
        assert [x.base for x in client.models()] == ["", "", "new"]
        assert len(server.said("added a")) == 1
        assert server.reload(others[0], f"new={tiny('marian')}", others[1])
        assert [x.base for x in client.models()] == ["", "", "new"]


def test_every_request_of_a_call_runs_on_its_adapter(tmp_path):
    """A glossary makes requests of its own, to choose the article before a term."""
    write_adapters(T5, [tmp_path], 0.06, r=8, **EVERY)
    terms = {"car": "Fahrzeug", "dog": "Hündin", "bridge": "Steg", "house": "Villa"}
    texts = [x.format(noun) for noun in terms for x in ("The {} is old.", "I saw a {} there.")]
    options = {"model": "a", "target_language": "de", "glossary": terms, "max_new_tokens": 16}
    models = f"--model=a={tmp_path}", f"--model={T5}"
    found = []
    for flags in (models[:1], models):  # merged, and then shared
        with Server(*flags, "--precision=float32") as server, Client(server.target) as client:
            found.append([result.text for result in client.generate_many(texts, **options)])
    assert found[0] == found[1]


def test_changes_under_load_fail_no_call_and_mix_no_answer(shared, client, adapters, tiny):
    done, answers = threading.Event(), set()

    def keep_calling(name):
        with Client(shared.target, retry=False) as own:
            while not done.is_set():
                document = own.generate_document(
                    f"{TEXT}\n\n{TEXT}", model=name, logprobs=True, **SHORT
                )
                answers.update((x.revision, x.logprobs[0]) for x in document.sentences)

    assert shared.reload(f"steady={adapters[2]}", f"moving={adapters[0]}")
    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_calling, name) for name in ("steady", "moving") * 2]
        try:
            for source in (adapters[1], tiny("marian"), adapters[0]):
                assert shared.reload(
                    f"steady={adapters[2]}", f"moving={source}", f"extra={adapters[1]}"
                )
                revision = client.models()[1].revision
                assert eventually(lambda new=revision: new in dict(answers.copy()))
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(answers) == len(dict(answers)) == len({score for _, score in answers}) == 4
    assert len(shared.said("added steady")) == 1
    assert shared.reload(f"steady={adapters[2]}")
    assert eventually(lambda: shared.said("freed extra"))
    with pytest.raises(NotFoundError):
        client.generate(TEXT, model="extra")


def test_a_bad_adapter_leaves_all_as_it_was(shared, client, adapters, tmp_path):
    assert shared.reload(f"good={adapters[0]}")
    expected = client.generate(TEXT, logprobs=True, **SHORT).logprobs
    broken = shutil.copytree(adapters[1], tmp_path / "broken")
    (broken / "adapter_model.safetensors").write_bytes(b"cut off")
    assert not shared.reload(f"good={adapters[2]}", f"bad={broken}")
    assert "adapter_model.safetensors is damaged" in shared.said("reload failed")[-1]
    assert client.generate(TEXT, logprobs=True, **SHORT).logprobs == expected


def test_an_adapters_own_tokenizer_spells_its_constraints(tiny, tmp_path):
    """It has a token of its own in one of the spare rows."""
    write_adapter(tiny("t5"), tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tiny("t5"))
    tokenizer.add_tokens(["qxq"])
    tokenizer.save_pretrained(tmp_path)
    letters = [[x] for token, x in tokenizer.get_vocab().items() if token.strip("▁") in ("q", "x")]
    options = {"regex": "qxq", "bad_words_ids": letters, "max_new_tokens": 8}
    models = f"--model=base={tiny('t5')}", f"--model=own={tmp_path}"
    with Server(*models) as server, Client(server.target) as client:
        assert re.fullmatch("[a-e]{2}", client.generate(TEXT, regex="[a-e]{2}").text)
        assert len(tokenizer) - 1 in client.generate(TEXT, model="own", **options).token_ids


@pytest.mark.parametrize("is_alone", [True, False])
def test_an_adapter_of_t5_small_keeps_its_heads_and_its_languages(is_alone, tmp_path):
    write_adapter(T5, tmp_path)
    AutoTokenizer.from_pretrained(T5).save_pretrained(tmp_path)  # as a trainer leaves it
    first, *others = Local(
        tmp_path, "int8", adapters={} if is_alone else {"b": tmp_path}
    ).catalog.values()
    assert (first.info.base, bool(first.info.adapter)) == (T5, not is_alone)
    assert first.info.calibration.calibrated
    assert ("en", "de") in first.tokenizer.pairs
    assert all(other.tokenizer is first.tokenizer for other in others)
