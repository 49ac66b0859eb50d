"""A front end frees what it has finished with, even with its garbage collector turned off."""

import json
import signal
from contextlib import suppress

import pytest

from benchmarks.harness.server import Server, eventually
from heedful import Client, HeedfulError
from tests.server.http.web import send

# On a signal, the front end writes down what it holds.
SPY = """
import gc, json, os, signal, sys

def report(*_):
    everything = gc.get_objects()
    held = (y for x in everything for y in gc.get_referents(x))
    texts = {id(x) for x in held if isinstance(x, str) and x.endswith("the end.") and len(x) > 9999}
    kinds = [f"{type(x).__module__}.{type(x).__name__}" for x in everything]
    found = {
        "texts": len(texts),
        "calls": kinds.count("heedful_server.frontend.call.Call"),
        "tokenizers": kinds.count("heedful_model.tokenizer.tokenizer.Tokenizer"),
        "glossaries": kinds.count("heedful_server.review.terms.Glossary"),
    }
    with open(os.environ["REPORT"], "w") as file:
        json.dump(found, file)

if "heedful_server.lifecycle.front_end" in sys.orig_argv:
    gc.disable()
    gc.collect = lambda *_: 0
    signal.signal(signal.SIGUSR1, report)
"""
LONG = "The room is free. " * 2000 + "It is the end."
SHORT = {"max_new_tokens": 4}


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spy")
    (folder / "sitecustomize.py").write_text(SPY)
    (folder / "models").write_text(f"a={tiny('t5')}")
    env = {"PYTHONPATH": str(folder), "REPORT": str(folder / "report")}
    flags = "--models-file", folder / "models", "--http-port=0", "--max-attention-mib=8"
    with Server(*flags, env=env) as running:
        running.folder = folder
        yield running


def held(server):
    (report := server.folder / "report").write_text("")
    server.processes()[1].send_signal(signal.SIGUSR1)
    assert eventually(report.read_text)
    return json.loads(report.read_text())


def test_calls_that_fail_or_are_cut_short_leave_nothing_behind(server):
    endless = {"min_new_tokens": 1000, "truncate": True}
    with Client(server.target, retry=False) as client:
        for call in (
            lambda: client.generate(LONG),
            lambda: client.generate(LONG, num_beams=16, timeout=0.3, **endless),
            lambda: client.generate_document(LONG, timeout=0.2, **endless),
            lambda: client.generate_document(f"<a>{LONG}", format="xml"),
            lambda: client.generate_document(LONG, attention="all", min_new_tokens=30),
            lambda: next(client.generate_many([LONG, "x", LONG], **SHORT)),
            lambda: client.rank("x", ["y", LONG]),
            lambda: send(server, "/v1/completions", {"prompt": ["x", LONG]}),
            lambda: send(server, "/api/generate", {"txet": LONG}),
        ):
            with suppress(HeedfulError):
                call()
        assert server.metric("heedful_requests_total", code="OK") <= 1
    assert eventually(lambda: (now := held(server))["texts"] == now["calls"] == 0)


def test_calls_that_bring_the_same_glossary_share_one_compiled_copy(server):
    terms = {f"term{number}": f"word{number}" for number in range(5000)}
    with Client(server.target) as client:
        for seed in range(5):
            client.generate_document("It is free.", glossary=terms, seed=seed, **SHORT)
        assert held(server)["glossaries"] == 1
        client.generate("It is free.", glossary=terms | {"term0": "other"}, **SHORT)
        assert held(server)["glossaries"] == 2


def test_a_reload_frees_the_old_tokenizer(server, tiny):
    for count, family in enumerate(["mt5", "t5"], 1):
        with Client(server.target) as client:
            client.generate_document("Dvořák is ∑ here.", task="translate", **SHORT)
        (server.folder / "models").write_text(f"a={tiny(family)}")
        assert eventually(lambda: server.metric("heedful_reloads_total") == count)  # noqa: B023
    assert eventually(lambda: held(server)["tokenizers"] == 1)
