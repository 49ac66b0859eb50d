"""The manifests, as kubectl renders them."""

import os
import shutil
import tempfile
from pathlib import Path

import yaml

from tests.programs import ROOT, run

DEPLOY = ROOT / "deploy"
OVERLAYS = sorted(folder.name for folder in (DEPLOY / "kubernetes/overlays").iterdir())
COMPONENTS = sorted(folder.name for folder in (DEPLOY / "kubernetes/components").iterdir())
CUSTOM = {"PrometheusRule", "ScaledObject", "ServiceMonitor"}  # the kinds that need a CRD


class Manifests(list):
    def one(self, kind, name="heedful"):
        (found,) = (o for o in self if o["kind"] == kind and o["metadata"]["name"] == name)
        return found

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]["spec"]

    @property
    def container(self):
        (container,) = self.pod["containers"]
        return container

    def port(self, name):
        return {port["name"]: port["containerPort"] for port in self.container["ports"]}[name]

    def environment(self):
        """What the kubelet would set, when no optional Secret exists."""
        variables = {}
        for source in self.container["envFrom"]:
            variables |= self.one("ConfigMap", source["configMapRef"]["name"])["data"]
        for variable in self.container["env"]:
            if "value" in variable:
                variables[variable["name"]] = variable["value"]
            else:
                assert variable["valueFrom"]["secretKeyRef"]["optional"]
        return variables


def render(overlay, *components):
    return render_own(
        {
            "namespace": "heedful",
            "resources": [f"../{overlay}"],
            "components": [f"../../components/{name}" for name in components],
        }
    )


def render_own(kustomization):
    """A user's overlay, placed beside ours."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(DEPLOY, Path(scratch, "deploy")) / "kubernetes/overlays/own"
        folder.mkdir()
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
        rendered = run("kubectl", "kustomize", folder, env={"KUBECONFIG": os.devnull})
    return Manifests(yaml.safe_load_all(rendered))
