"""`/metrics`, and the dashboard's and alerts' queries, under a real Prometheus set up as the manual says."""

import json
import math
import re
import secrets
import shutil
import subprocess
import tomllib
from contextlib import ExitStack, suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.test_alerts import FILE, RULES
from tests.harness import ROOT, Node, Process, free_port, require, wait_until
from tests.viewers import Raw, send, upgrade

MANUAL = (ROOT / "docs/monitoring.md").read_text()
DASHBOARD = json.loads((ROOT / "docs/deploy/grafana.json").read_text())
PANELS = [
    panel for top in DASHBOARD["panels"] for panel in (top, *top.get("panels", [])) if panel["type"] != "row"
]
KEY = secrets.token_hex(32)


def example(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", MANUAL)[1]


class Prometheus(Process):
    def __init__(self, folder, nodes):
        self.folder, self.port = folder, free_port()
        targets = json.dumps([f"127.0.0.1:{node.port}" for node in nodes])
        config = re.sub(r"targets: .*", f"targets: {targets}", example("yaml")).replace("15s", "1s")
        (folder / "prometheus.yml").write_text("global: { evaluation_interval: 1s }\n" + config)
        (folder / "hubbub.key").write_text(f"{KEY}\n")
        shutil.copy(FILE, folder)
        self._api = httpx.Client(base_url=f"http://127.0.0.1:{self.port}/api/v1/", timeout=30)

    def start(self):
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
        command = [require("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(command, cwd=self.folder)
        wait_until(self._is_ready)
        return self

    def _is_ready(self):
        with suppress(httpx.ConnectError):
            return self._api.get("rules").is_success

    def get(self, path, **params):
        answer = self._api.get(path, params=params).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, query):
        """The labels of each series that has a number."""
        found = self.get("query", query=query)["result"]
        return [each["metric"] for each in found if math.isfinite(float(each["value"][1]))]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """With every plugin on, one node without workers and one with them. Each has a viewer."""
    settings = {
        "auth__keys": [each | {"key": KEY} for each in tomllib.loads(example("toml"))["auth"]["keys"]],
        "rooms__archive": True,
        "plugins__enable": ["activity", "catalog", "directory", "timeline", "video"],
        "plugins__settings": {"directory": {"gateway_interval": 0.2}},
        "filters": [{"use": "moody"}, {"use": "nolinks", "when": "after", "worker": True, "processes": 1}],
    }
    with ExitStack() as exits:
        nodes = [Node(tmp_path_factory.mktemp("node"), server__workers=count, **settings) for count in (1, 2)]
        for node in nodes:
            exits.callback(node.kill)
            viewer = exits.enter_context(Raw(node.start().port, upgrade("/v1/ws?room=show")))
            assert (viewer.head()[0], viewer.frame()["type"]) == (101, "hello")
        for node in nodes:
            wait_until(lambda node=node: has_been_used(node), 90)
        yield nodes


def use(node):
    send(node, "show", secrets.token_hex(4))
    send(node, "show", "reject")
    assert httpx.get(f"{node.url}/metrics", timeout=30).status_code == 401


def has_been_used(node):
    use(node)
    text = node.api.get("/metrics").text
    marks = [
        'archive_lines_total{background="',
        'activity_items_total{background="',
        "directory_lag_seconds{",
    ]
    return all(mark in text for mark in marks)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, nodes):
    def has_seen_a_rise():
        for node in nodes:
            use(node)
        rising = ("hubbub_delivery_seconds_count", "hubbub_refusals_total", "hubbub_filter_verdicts_total")
        return all(len(server.query(f"sum by (instance) (rate({name}[5m])) > 0")) == 2 for name in rising)

    server = Prometheus(tmp_path_factory.mktemp("prometheus"), nodes)
    try:
        server.start()
        wait_until(lambda: server.query("count(up == 1) == 2"), 60)
        wait_until(has_seen_a_rise, 60)
        yield server
    finally:
        server.kill()


@pytest.fixture(params=[0, 1], ids=["alone", "workers"])
def exposition(request, nodes):
    return nodes[request.param].api.get("/metrics").raise_for_status().text


def test_promtool_finds_nothing_wrong_with_the_metrics(exposition):
    # It looks only at metrics that have a sample.
    for name in re.findall(r"(?m)^# TYPE (\S+) .*\n(?=#|\Z)", exposition):
        exposition += f"{name} 0\n"
    command = [require("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=exposition, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_each_metrics_help_is_a_sentence(exposition):
    helps = [family.documentation for family in text_string_to_metric_families(exposition)]
    assert len(helps) > 50
    assert [text for text in helps if not re.fullmatch(r"[A-Z]\w+( \S+){2,}\.", text)] == []


def test_the_manual_names_real_metrics_and_every_critical_alert(exposition):
    for row in re.findall(r"(?m)^- (`[a-z_]+`(?:(?:,| and) `\w+`)*)", MANUAL):
        for name in re.findall(r"`(\w+)`", row):
            assert f"# TYPE hubbub_{name} " in exposition
    critical = {name for name, rule in RULES.items() if rule["labels"]["severity"] == "critical"}
    assert set(re.findall(r"`(Hubbub\w+)`", MANUAL)) == critical


def check_names(prometheus, query):
    """Each metric, each label and each value that the query names must have been scraped."""
    selectors = re.findall(r"\b(up|(?:hubbub|process)_\w+)(?:\{(.*?)\})?", query)
    assert selectors
    labels = set()
    for name, matchers in selectors:
        series = prometheus.get("series", **{"match[]": f"{name}{{{matchers}}}"})
        assert series, f"there is no {name}{{{matchers}}}"
        labels.update(*series)
        every = prometheus.get("series", **{"match[]": name})
        for label, values in re.findall(r'(\w+)(?:=~|!=)"([\w|]+)"', matchers):
            assert set(values.split("|")) <= {each.get(label) for each in every}
    for grouping in re.findall(r"\bby \((.*?)\)", query):
        assert set(grouping.split(", ")) <= labels


def filled(query, instance=".*"):
    values = {"job": "hubbub", "instance": instance, "__rate_interval": "5m", "__range": "3h"}
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_has_data_for_each_kind_of_node(prometheus, nodes, panel):
    for target in panel["targets"]:
        check_names(prometheus, filled(target["expr"]))
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        for node, absent in zip(nodes, ({"worker"}, set()), strict=True):
            query = filled(target["expr"], f"127.0.0.1:{node.port}")
            found = wait_until(lambda query=query: prometheus.query(query))
            assert all(legend - absent <= labels.keys() for labels in found)
            assert len({tuple(map(labels.get, legend)) for labels in found}) == len(found)


def test_the_dashboards_menus_offer_the_job_and_its_nodes(prometheus, nodes):
    offered = {}
    for menu in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(menu["query"])).groups()
        offered[menu["name"]] = set(prometheus.get(f"label/{label}/values", **{"match[]": selector}))
    assert offered == {"job": {"hubbub"}, "instance": {f"127.0.0.1:{node.port}" for node in nodes}}


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_names_only_what_nodes_report(prometheus, alert):
    check_names(prometheus, RULES[alert]["expr"])


def test_prometheus_runs_every_rule_and_none_fires_for_healthy_nodes(prometheus):
    def states():
        rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
        return {rule["name"]: (rule["health"], rule["state"] == "firing") for rule in rules}

    wait_until(lambda: all(health != "unknown" for health, _ in states().values()))
    assert states() == dict.fromkeys(RULES, ("ok", False))
