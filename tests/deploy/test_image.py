"""What can be checked of the image and of Compose without a container engine."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from heedful_server.cli import command
from tests.deploy.manifests import DEPLOY
from tests.programs import Failed, missing, run

pytestmark = pytest.mark.deploy


def test_triton_loads_its_launcher_with_no_compiler(tmp_path):
    if not importlib.util.find_spec("triton"):
        missing("triton is not installed")
    built, stub, tools = tmp_path / "triton", tmp_path / "stub", tmp_path / "bin"
    run(sys.executable, DEPLOY / "image/prebuild_triton.py", built, stub)
    tools.mkdir()
    for name in ("cmp", "cp", "dirname"):
        (tools / name).symlink_to(shutil.which(name))
    bare = {"PATH": str(tools), "HOME": str(tmp_path), "LD_LIBRARY_PATH": str(stub)}
    load = "from triton.backends.nvidia.driver import CudaUtils; print(CudaUtils().launch)"

    with pytest.raises(Failed, match="Failed to find C compiler"):
        run(sys.executable, "-c", load, env=bare)
    assert "launch" in run(sys.executable, "-c", load, env=bare | {"CC": str(built / "cc")})
    with pytest.raises(Failed, match="this image has no C compiler"):
        run(built / "cc", stub / "cuda.c", "-o", tmp_path / "other.so")


def test_compose_is_valid_stays_on_loopback_and_wires_its_services_together():
    config = ("-f", DEPLOY / "compose.yaml", "config", "--format=json")
    services = json.loads(run("docker-compose", *config, env={"HOME": os.devnull}))["services"]
    assert {p["host_ip"] for s in services.values() for p in s["ports"]} == {"127.0.0.1"}

    def host_file(service, path):
        (mount,) = (m for m in services[service]["volumes"] if path.startswith(m["target"]))
        return Path(mount["source"] + path.removeprefix(mount["target"]))

    build = services["server"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    flags = command.make_context("heedful-server", services["server"]["command"]).params

    path = host_file("prometheus", services["prometheus"]["command"][0].partition("=")[2])
    run("promtool", "check", "config", path)
    (job,) = yaml.safe_load(path.read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"server:{flags['metrics_port']}"]}]

    def provisioned(name):
        return yaml.safe_load(host_file("grafana", f"/etc/grafana/provisioning/{name}").read_text())

    source = urlsplit(provisioned("datasources/prometheus.yaml")["datasources"][0]["url"])
    assert services[source.hostname]["ports"][0]["target"] == source.port
    folder = provisioned("dashboards/heedful.yaml")["providers"][0]["options"]["path"]
    assert json.loads(host_file("grafana", f"{folder}/heedful.json").read_text())["panels"]
