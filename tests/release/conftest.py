import io
import subprocess
import sys
import sysconfig
import tarfile
import venv
from functools import cache

import pytest

from benchmarks.harness.server import COMMAND, Server
from tests.programs import ROOT


class Release:
    """The released code, out of git's history, on today's libraries. It has no native kernels."""

    def __init__(self, commit, folder):
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this copy has no commit {commit}: fetch the whole history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        # It needs an environment of its own, or the processes that it starts would run our code.
        venv.create(folder / "env", symlinks=True)
        packages = [str(folder / name) for name in ("client", "model", "server")]
        libraries = [path for path in sys.path if path.endswith("site-packages")]
        own = folder / sysconfig.get_path("purelib", "venv", {"base": "env"})
        (own / "release.pth").write_text("\n".join(packages + libraries))
        self.folder, self.python = folder, [str(folder / "env/bin/python"), "-P"]

    def run(self, script, *arguments):
        command = [*self.python, "-c", script, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def server(self, *flags):
        return Server(*flags, command=[*self.python, *COMMAND[1:]])


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """From a commit to its release."""
    return cache(lambda commit: Release(commit, tmp_path_factory.mktemp(commit)))


@pytest.fixture(params=["4a85f5b", "233a96c"])
def release(released, request):
    return released(request.param)
