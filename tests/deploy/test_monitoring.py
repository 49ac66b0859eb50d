"""The alerts, the dashboard and the autoscaler's query, on a real Prometheus and a real server."""

import json
import math
import re
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from benchmarks.harness.server import eventually
from heedful import Client, HeedfulError
from tests.deploy.manifests import DEPLOY, render
from tests.deploy.pod import pod_address, start_pod
from tests.programs import ROOT, answers, free_port, program, run, running

pytestmark = pytest.mark.deploy

RULES = DEPLOY / "prometheus/rules.yaml"
CASES = Path(__file__).with_name("rules_test.yaml")
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
DASHBOARD = json.loads((DEPLOY / "grafana/heedful.json").read_text())
MODEL = "google-t5/t5-small"
SOURCE = "translate English to German: I am a student."


def test_each_alert_fires_and_stays_quiet():
    run("promtool", "test", "rules", CASES)
    seen = {
        (check["alertname"], bool(check.get("exp_alerts")))
        for case in yaml.safe_load(CASES.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert seen == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_the_operator_gets_the_same_rules():
    wrapped = render("cpu", "monitoring").one("PrometheusRule")
    assert wrapped["spec"] == {"groups": GROUPS}, "run scripts/prometheus-rule.sh"


def test_each_alert_links_to_its_runbook_entry():
    for alert, rule in ALERTS.items():
        page, anchor = rule["annotations"]["runbook"].split("#")
        assert anchor == alert.lower()
        assert f"\n## {alert}\n" in (ROOT / page).read_text()


class Prometheus:
    def __init__(self, url, pod, client):
        self.url, self.pod, self.client = url, pod, client

    def get(self, path, **parameters):
        url = f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as reply:
            return json.load(reply)["data"]

    def values(self, query):
        values = (float(series["value"][1]) for series in self.get("query", query=query)["result"])
        return list(filter(math.isfinite, values))

    def alerts(self):
        return {alert["labels"]["alertname"] for alert in self.get("alerts")["alerts"]}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Compose's configuration, sped up, with the label that the operator adds, after traffic."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with start_pod(render("cpu"), pod_address(), folder) as pod, Client(pod.at("grpc")) as client:
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(RULES.parent / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        job["static_configs"] = [
            {"targets": [pod.at("metrics")], "labels": {"namespace": "heedful"}}
        ]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))

        with running(command, folder / "prometheus.log"):
            prometheus = Prometheus(f"http://{address}", pod, client)
            assert eventually(lambda: answers(f"{prometheus.url}/-/ready"))
            for rounds in (1, 2):  # a rate needs two samples
                client.generate(SOURCE, attention="cross")
                with suppress(HeedfulError):
                    client.generate([-1])
                scraped = f"sum(heedful_requests_total) >= {2 * rounds}"
                assert eventually(lambda query=scraped: prometheus.values(query))
            yield prometheus


@pytest.mark.parametrize(("namespace", "model"), [(".*", ".*"), ("heedful", MODEL)])
def test_every_dashboard_query_returns_data(prometheus, namespace, model):
    def filled(query):
        query = query.replace("$namespace", namespace).replace("$model", model)
        # Without its default, so that the default cannot stand in for a missing metric.
        return query.replace("$__rate_interval", "5m").removesuffix(" or vector(0)")

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert queries
    assert [query for query in queries if not prometheus.values(filled(query))] == []

    choices = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            choices[label] = prometheus.get(
                f"label/{label}/values", **{"match[]": filled(selector)}
            )
    assert choices == {"namespace": ["heedful"], "model": [MODEL]}


def test_the_alerts_watch_series_that_a_healthy_server_exports(prometheus):
    """rate() would miss the first errors of a series that was not already there at zero."""
    expressions = " ".join(rule["expr"] for rule in ALERTS.values())
    selectors = re.findall(r"\w+\{.*?\}", expressions.replace('"torch"', '"native"'))
    assert selectors
    assert [selector for selector in selectors if not prometheus.values(selector)] == []


def test_the_autoscaler_sees_the_load(prometheus):
    (trigger,) = render("cpu", "autoscaling").one("ScaledObject")["spec"]["triggers"]

    def sees_load():
        list(prometheus.client.generate_many([SOURCE] * 4, min_new_tokens=40, max_new_tokens=40))
        values = prometheus.values(trigger["metadata"]["query"])
        return len(values) == 1 and 0 < values[0] <= 4  # KEDA takes exactly one series

    assert eventually(sees_load, 60)


def test_a_healthy_server_raises_no_alert_and_a_stopped_one_does(prometheus):
    assert prometheus.alerts() == set()
    prometheus.pod.process.terminate()
    assert eventually(lambda: prometheus.alerts() == {"HeedfulNoReadyReplica"})
