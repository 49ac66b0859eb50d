"""Starting, falling back and stopping, on real server processes."""

import os
import signal
import subprocess
import sys

import pytest

from benchmarks.harness.server import COMMAND, Server, eventually
from heedful import Client
from heedful_model import _native
from tests.hub import COMMIT, Hub
from tests.local import DE
from tests.tiny import ENGLISH

WITHOUT_EXTENSION = [
    sys.executable,
    "-c",
    "import sys; sys.modules['heedful_model._native'] = None;"
    "from heedful_server.cli import main; main()",
    *COMMAND[3:],
]


def last_words(*flags, env=None, command=COMMAND):
    """The one line with which the server exits."""
    done = subprocess.run(
        [*command, *map(str, flags)], capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert done.returncode in (1, 2)
    *log, line = (done.stdout + done.stderr).splitlines()
    assert all("listening" in earlier for earlier in log)
    return line


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        (["--threads", "0"], {}, "--threads"),
        (["--precisoin", "int8"], {}, "--precisoin"),
        (["--model", "name="], {}, "--model"),
        (["--model", "a=x", "--model", "a=y"], {}, "two models are named a"),
        (["--precision", "bfloat16", "--isa", "avx2"], {}, "needs int8 or float32"),
        (["--device", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "the device is cuda, but"),
        (["--stall-seconds", "nan"], {}, "not a number of seconds"),
        (["--allow-origin", "example.com/page"], {}, "is not SCHEME://HOST[:PORT]"),
        (["--tls-key", "key.pem"], {}, "go together"),
        (["--tls-cert", __file__, "--tls-key", __file__], {}, "must be a PEM certificate"),
        (["--api-key-file", "no-such-file"], {}, "there is no such file"),
        (["--api-key-file", __file__], {}, "line 1 is not a key"),
        ([], {"HEEDFUL_MAX_QUEUE": "many"}, "--max-queue"),
        (["--model", "~no-such-user/model"], {}, "cannot load ~no-such-user/model"),
        ([], {"HEEDFUL_ISA": "mmx"}, "--isa"),
        (["--model", "./no/such/folder"], {}, "cannot load ./no/such/folder: there is no such"),
    ],
)
def test_a_bad_flag_ends_the_server_with_one_line(flags, env, message):
    assert message in last_words(*flags, env=env)


@pytest.mark.parametrize("flag", ["--port", "--metrics-port", "--http-port"])
def test_a_taken_port_ends_the_server_with_one_line(flag, server):
    taken = {"--port": server.target, "--metrics-port": server.http, "--http-port": server.url}
    port = taken[flag].rpartition(":")[2]
    line = last_words(flag, port)
    assert f"127.0.0.1:{port}: Address already in use" in line
    assert line.endswith(flag)


def test_without_the_extension_it_serves_on_torch_and_says_so(tiny):
    with Server("--model", tiny("t5"), command=WITHOUT_EXTENSION) as server:
        assert "serving on torch" in server.logged(level="warning")[0]["message"]
        assert server.metric("heedful_model_info", backend="torch", precision="float32") == 1
        with Client(server.target) as client:
            assert client.generate(ENGLISH[0], max_new_tokens=3).precision == "float32"
    line = last_words("--require-fast-backend", command=WITHOUT_EXTENSION)
    assert "the native extension did not load" in line


def test_a_model_from_the_hub_is_served_under_its_id_and_commit(tiny, tmp_path):
    with Hub({"us/tiny": tiny("marian")}) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
        env |= {"HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
        with Server("--model", "us/tiny@v2", env=env) as server, Client(server.target) as client:
            result = client.generate(ENGLISH[0], max_new_tokens=3)
    assert (result.model, result.revision) == ("us/tiny", COMMIT)


def test_several_models_a_tiny_cache_and_a_clean_stop(tiny, client):
    env = {"HEEDFUL_MODEL": f"google-t5/t5-small,small={tiny('t5')}", "HEEDFUL_CACHE_MIB": "4"}
    with Server(env=env) as server, Client(server.target) as cramped:
        assert [model.name for model in cramped.models()] == ["google-t5/t5-small", "small"]
        assert cramped.generate("x", model="small", max_new_tokens=2).model == "small"

        texts = [f"{DE}Room {number} is free." for number in range(8)]
        options = {"min_new_tokens": 40, "max_new_tokens": 40}
        expected = [result.token_ids for result in client.generate_many(texts, **options)]
        assert [result.token_ids for result in cramped.generate_many(texts, **options)] == expected
        assert server.metric("heedful_preemptions_total") > 0
        assert eventually(lambda: server.metric("heedful_cache_usage_ratio") == 0)

        stream = cramped.stream(texts[0], min_new_tokens=150, max_new_tokens=150)
        next(iter(stream))
        server.process.send_signal(signal.SIGTERM)
        list(stream)
        assert len(stream.result.token_ids) == 150
        assert server.wait() == 0


def test_an_instruction_set_can_be_chosen_for_float32(tiny):
    isa = _native.supported_isas()[-1]
    flags = "--model", tiny("t5"), "--isa", isa, "--precision=float32"
    with Server(*flags) as server, Client(server.target) as client:
        assert [(model.isa, model.precision) for model in client.models()] == [(isa, "float32")]
        assert client.generate("x", max_new_tokens=2).token_ids
