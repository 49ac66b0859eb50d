"""The real server, started as the kubelet would start the rendered container."""

import os
import secrets
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from benchmarks.harness.server import eventually
from tests.deploy.manifests import Manifests
from tests.programs import answers, running


def pod_address():
    """An address of its own, as a pod has, so that the manifests' own ports are free."""
    return f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}.{1 + secrets.randbelow(250)}"


@dataclass
class Pod:
    manifests: Manifests
    address: str
    process: Popen
    log: Path

    def at(self, port):
        return f"{self.address}:{self.manifests.port(port)}"

    def passes(self, probe):
        request = self.manifests.container[probe]["httpGet"]
        return answers(f"http://{self.at(request['port'])}{request['path']}")


@contextmanager
def start_pod(manifests, address, folder):
    """Two things differ: it listens on `address`, and its mounts are in `folder`, by name."""
    variables = manifests.environment()
    assert variables["HEEDFUL_HOST"] == "0.0.0.0"
    variables["HEEDFUL_HOST"] = address
    volumes = {volume["name"]: volume for volume in manifests.pod["volumes"]}
    for mount in manifests.container["volumeMounts"]:
        volume = volumes[mount["name"]]
        if source := volume.get("configMap", {}).get("name"):
            data = manifests.one("ConfigMap", source)["data"]
            write_secret(folder / source, {name: text.encode() for name, text in data.items()})
        if source := source or volume.get("secret", {}).get("secretName"):
            inside, here = f"{mount['mountPath']}/", f"{folder / source}/"
            variables = {name: value.replace(inside, here) for name, value in variables.items()}

    inherited = {k: v for k, v in os.environ.items() if not k.startswith("HEEDFUL_")}
    command = [sys.executable, "-m", "heedful_server", *manifests.container["args"]]
    log = folder / "server.log"
    with running(command, log, inherited | variables) as process:
        pod = Pod(manifests, address, process, log)
        eventually(lambda: process.poll() is not None or pod.passes("startupProbe"), 300)
        assert pod.passes("startupProbe"), log.read_text()
        yield pod


def write_secret(folder, files):
    """As the kubelet does: into a new folder, and then by swapping one link."""
    version = folder / f"..{secrets.token_hex(4)}"
    version.mkdir(parents=True)
    for name, content in files.items():
        (version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").replace(folder / "..data")
