import io
import os
import subprocess
import sys
import tarfile

import pytest

from tests.programs import ROOT

RELEASE = "4a85f5b"


class Release:
    """The released code, out of git's history, on today's libraries."""

    def __init__(self, folder):
        self.folder = folder
        packages = [str(folder / name) for name in ("client", "model", "server")]
        libraries = [path for path in sys.path if path.endswith("site-packages")]
        self.env = {"PYTHONPATH": ":".join(packages + libraries)}
        self.python = [sys.executable, "-S", "-P"]  # -S leaves out the editable install

    def run(self, script, *arguments):
        command = [*self.python, "-c", script, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy has no commit {RELEASE}: fetch the whole history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Release(folder)
