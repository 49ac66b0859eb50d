"""A front end that is replaced serves the same, whatever has become of the files or of the last."""

import json
import shutil
import signal
from contextlib import suppress

import psutil
import pytest

from benchmarks.harness.server import Server, eventually
from heedful import Client, UnauthenticatedError
from tests.server.lifecycle.test_processes import are_gone, front_ends
from tests.server.lifecycle.test_reload import Reloading
from tests.server.rpc.test_access import AUTHORITY, issue


def answer(server, **settings):
    with Client(server.target, **settings) as client:
        result = client.generate("The room is free.", max_new_tokens=8, align=True, logprobs=True)
    return result.revision, result.source_token_ids, result.text, result.logprobs, result.alignment


def next_front_end(server, *known):
    """As soon as it is a front end, and so long before it serves."""
    found = []

    def look():
        with suppress(psutil.Error):
            found.extend(x for x in front_ends(server) if x not in known and "-P" in x.cmdline())
        return found

    assert eventually(look)
    return found[0]


def replace(server):
    [old] = front_ends(server)
    old.kill()
    next_front_end(server, old)
    assert eventually(lambda: server.probe("/readyz") == 200)


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])  # The second is served by torch.
def test_the_answers_stay_when_the_files_are_overwritten_or_deleted(precision, tiny, tmp_path):
    folder = shutil.copytree(tiny("marian"), tmp_path / "model")
    with Server("--model", folder, "--precision", precision, "--threads=1") as server:
        first, vocabulary = answer(server), json.loads((folder / "vocab.json").read_text())
        shuffled = dict(zip(vocabulary, reversed(vocabulary.values()), strict=True))
        (folder / "vocab.json").write_text(json.dumps(shuffled))
        with (folder / "model.safetensors").open("r+b") as weights:
            weights.write(bytes((folder / "model.safetensors").stat().st_size))
        replace(server)
        assert answer(server) == first
        shutil.rmtree(folder)
        replace(server)
        assert answer(server) == first
        assert server.metric("heedful_front_end_restarts_total") == 2


def test_it_is_replaced_while_the_key_file_and_the_tls_files_are_broken(tiny, tmp_path):
    (keys := tmp_path / "keys").write_text("secret")
    (cert, key), authority = issue(tmp_path, "server"), tmp_path / "ca"
    AUTHORITY.cert_pem.write_to_path(authority)
    flags = "--api-key-file", keys, "--tls-cert", cert, "--tls-key", key, "--http-port=0"
    with Server("--model", tiny("t5"), *flags) as server:
        first = answer(server, api_key="secret", tls_ca=authority)
        keys.write_text("secret limt=3")
        key.unlink()
        replace(server)
        with pytest.raises(UnauthenticatedError):
            answer(server, api_key="secret", tls_ca=authority)
        keys.write_text("secret limit=3")
        assert answer(server, api_key="secret", tls_ca=authority) == first


def test_one_that_dies_or_freezes_while_it_starts_is_replaced_and_reloads_go_on(tiny, tmp_path):
    with Reloading(tmp_path, f"a={tiny('t5')}", "--stall-seconds=3", "--threads=1") as server:
        known = front_ends(server)
        for ending in (signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP):
            known[-1].send_signal(ending)
            if ending == signal.SIGKILL:
                known.append(next_front_end(server, *known))
        assert eventually(lambda: server.probe("/healthz") == 503)
        assert server.reload(f"b={tiny('bart')}")
        assert are_gone(known)
        assert eventually(lambda: server.probe("/healthz") == server.probe("/readyz") == 200)
        with Client(server.target) as client:
            assert client.generate("x", max_new_tokens=1).model == "b"
