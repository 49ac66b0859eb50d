import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from heedful.cli import main
from tests.client.cli.support import Shouting
from tests.client.support import DE


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def heedful(server, capsysbinary):
    """Runs the command in this process, with `lines` as its --input."""

    def run(*arguments, lines=None, name="in", target=server.target):
        if isinstance(lines, list):
            lines = "".join(f"{line}\n" for line in lines)
        if lines is not None:
            Path(name).write_bytes(lines if isinstance(lines, bytes) else lines.encode())
            arguments += ("--input", name)
        with pytest.raises(SystemExit) as end:
            main(["--target", target, *arguments])
        out, err = map(bytes.decode, capsysbinary.readouterr())
        return SimpleNamespace(status=end.value.code, out=out, err=err)

    return run


@pytest.fixture
def generate(heedful):
    return lambda *arguments, **more: heedful("generate", "--prefix", DE, *arguments, **more)


@pytest.fixture
def spawn(server):
    """Runs `generate` in a process of its own, for pipes, terminals and signals."""

    def start(*arguments, target=server.target, **streams):
        command = [sys.executable, "-m", "heedful", "--target", target, "generate"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command += ["--prefix", DE, *arguments]
        environment = os.environ | {"TERM": "xterm"}
        return subprocess.Popen(command, text=True, bufsize=1, env=environment, **pipes | streams)

    return start


@pytest.fixture
def shouting():
    with Shouting() as fake:
        yield fake


@pytest.fixture
def shout(heedful, shouting):
    """`generate`, on a server that answers in capitals."""
    return lambda *arguments, **more: heedful(
        "generate", *arguments, target=shouting.target, **more
    )
