"""Private servers, as real child processes."""

import asyncio
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from benchmarks.harness.server import eventually
from heedful import AsyncClient, Client, InvalidArgumentError, UnavailableError
from heedful._transport import launch
from tests.hub import Hub
from tests.server.lifecycle.test_processes import are_gone

HEEDFUL = [sys.executable, "-m", "heedful"]
# The stand-in hub does not speak Xet, as the real one does, so this drives the library's own bars.
XET = """
import logging
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

with XetDownloadProgressReporter(
    reconstruction_desc="model.safetensors: reconstructing file",
    transfer_desc="model.safetensors: downloading bytes",
    total=242_000_000,
    log_level=logging.WARNING,
) as bars:
    bars.reconstruction_bar.update(242_000_000)
"""
# It launches from a thread that ends, and then forks a child that keeps all of its files open.
PARENT = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
from heedful import Client

with ThreadPoolExecutor() as pool:
    client = pool.submit(Client.launch, sys.argv[1]).result()
if not (fork := os.fork()):
    sys.exit()
os.waitpid(fork, 0)
if not (fork := os.fork()):
    sys.stdin.read()
    os._exit(0)
print(fork, flush=True)
sys.stdin.readline()
"""


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("HEEDFUL_DEVICE", "cpu")


def launched(parent=None):
    """The server's processes, and the folder of its socket."""
    for child in psutil.Process(parent).children():
        for flag in child.cmdline() if child.status() != psutil.STATUS_ZOMBIE else ():
            if flag.startswith("--private-socket="):
                return [child, *child.children()], Path(flag.partition("=")[2]).parent
    return [], None


def test_it_serves_with_the_flags_given_opens_no_port_and_stops_with_its_client(tiny, monkeypatch):
    for name, value in {"HTTP_PORT": "0", "PORT": "tcp://x", "API_KEY_FILE": "none"}.items():
        monkeypatch.setenv(f"HEEDFUL_{name}", value)
    models = [tiny("t5"), f"other={tiny('marian')}"]
    with Client.launch(models, max_beams=3, require_fast_backend=True, isa=None) as client:
        assert [(x.name, x.limits.max_beams) for x in client.models()][1] == ("other", 3)
        assert client.generate("x", max_new_tokens=2).token_ids
        processes, folder = launched()
        assert [process.net_connections() for process in processes] == [[], []]
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not any(process.is_running() for process in processes)
    assert not folder.exists()


def test_the_async_client_launches_too_and_a_cancelled_launch_leaves_nothing(
    tiny, tmp_path, monkeypatch
):
    (unfit := tmp_path / "a, b").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(unfit))

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(AsyncClient.launch(tiny("t5")), 0.2)
        assert not launched()[0]
        async with AsyncClient.launch(tiny("t5")) as client:
            assert (await client.generate("x", max_new_tokens=2)).token_ids
            assert launched()[0]
        assert not launched()[0]

    asyncio.run(main())


def test_it_outlives_a_thread_and_a_fork_but_not_its_killed_parent(tiny):
    command = [sys.executable, "-c", PARENT, tiny("t5")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        fork = psutil.Process(int(parent.stdout.readline()))
        processes, folder = launched(parent.pid)
        with Client(f"unix:{folder}/socket") as client:
            assert client.models()
        parent.send_signal(signal.SIGKILL)
        assert are_gone(processes)
        assert fork.is_running()
    assert eventually(lambda: not folder.exists())


def test_a_server_that_cannot_start_says_why(tiny, tmp_path, monkeypatch):
    with pytest.raises(InvalidArgumentError, match="private, and takes no http_port"):
        Client.launch(tiny("t5"), http_port=8080)
    with pytest.raises(InvalidArgumentError, match="--max-beams"):
        Client.launch(tiny("t5"), max_beam=3)
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"torch is missing.*pip install '\.\[server\]'"):
        Client.launch(tiny("t5"))
    assert not launched()[0]


def test_the_command_downloads_translates_a_file_and_stops(tiny, tmp_path):
    def heedful(*arguments):
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
        env |= {"HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
        command = [*HEEDFUL, "--launch", "us/tiny", *arguments]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)

    (tmp_path / "in").write_text("One.\nTwo.\n")
    with Hub({"us/tiny": tiny("t5")}) as hub:
        assert "Usage" in heedful("generate", "--help").stdout
        assert "exclude each other" in heedful("--target", "x:1", "models").stderr
        assert not hub.asked
        done = heedful("generate", "--input", tmp_path / "in", "--max-new-tokens", "2")
    assert (done.returncode, done.stdout.count("\n")) == (0, 2), done.stderr
    shown = re.findall(r"Downloading the model: (\S+) of (\S+) \((.*)\)", done.stderr)
    assert {file for *_, file in shown} == {"model.safetensors"}
    assert shown[-1][0] == shown[-1][1]


def test_a_download_over_xet_is_shown_and_its_bars_are_no_last_words(capsys):
    pipes = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", XET], env=launch._environment(), **pipes) as child:
        (log := launch._Log(child.stderr)).run()
    last = capsys.readouterr().err.splitlines()[-1]
    assert last == "Downloading the model: 242MB of 242MB (model.safetensors)"
    assert (child.returncode, log.last_words) == (0, "")
