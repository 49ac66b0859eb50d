"""Real programs that tests run, from scripts/deploy-tools.sh or the PATH."""

import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def missing(what):
    """Skips the test, except in CI, where a check that did not run must not pass."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def program(name, remedy="run scripts/deploy-tools.sh"):
    path = f"{ROOT / '.tools/deploy/bin'}{os.pathsep}{os.environ['PATH']}"
    return shutil.which(name, path=path) or missing(f"no {name}: {remedy}")


class Failed(Exception):
    """A program's own words."""


def run(name, *arguments, **options):
    command = [program(str(name)), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failed(done.stdout + done.stderr)
    return done.stdout


@contextmanager
def running(command, log, env=None):
    """It inherits no variables, so that it cannot find the user's cluster, proxy or settings."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env or {})
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url, **options):
    try:
        with urllib.request.urlopen(url, timeout=5, **options):
            return True
    except OSError:
        return False
