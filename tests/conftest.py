import os
import signal
import tempfile
from functools import cache

import pytest

from benchmarks.harness.server import Server
from heedful import Client

# A shell's background jobs ignore Ctrl-C, and the processes that we test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# What a server remembers of its checks of int8 must not outlive the tests. The hub reads this once.
_ASSETS = tempfile.TemporaryDirectory()
os.environ["HF_ASSETS_CACHE"] = _ASSETS.name


@pytest.fixture(scope="session")
def server():
    """t5-small on the native back end. Without the extension it fails, and does not fall back."""
    with Server("--require-fast-backend", "--http-port=0") as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.target) as connected:
        yield connected


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a family's name to the folder of a small random checkpoint. Do not change the folder."""
    from tests.tiny import write_checkpoint

    return cache(lambda family: write_checkpoint(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def local():
    """From a checkpoint and a precision to a shared `Local`. Leave its lane idle."""
    from tests.local import Local

    return cache(Local)


@pytest.fixture(scope="session")
def oracle():
    from tests.oracle import Oracle

    return cache(Oracle)
