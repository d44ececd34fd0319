"""Each alert rule, on made-up series, under `promtool test rules`."""

import re
import subprocess

import pytest
import yaml

from tests.harness import ROOT, require

FILE = ROOT / "docs/deploy/alerts.yml"
RULES = {
    rule["alert"]: rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]
}
# Values are a minute apart. `1+2x3` stands for 1 3 5 7, and `_` for a missed scrape.
ZERO, ONE, RISING = "0x30", "1x30", "0+600x30"
BRIEFLY_ZERO = "1x10 0 1x19"
ONCE, LONG_AGO = "0x25 1x5", "1x20 0x10"


def histogram(name, bound):
    """Every observation lies between half of `bound` and `bound`."""
    return {
        f"{name}_bucket{{le='{bound / 2}'}}": ZERO,
        f"{name}_bucket{{le='{bound}'}}": RISING,
        f"{name}_bucket{{le='+Inf'}}": RISING,
    }


def drops(reason, values):
    return {f"hubbub_drops_total{{reason='{reason}'}}": values, "hubbub_lines_total": RISING}


def one(series, firing, *quiet):
    return [{series: values} for values in (firing, *quiet)]


# With the first series the alert fires at the 30th minute. With each of the others it never does.
CASES = {
    "HubbubDown": [{"up": ZERO}, {"up": BRIEFLY_ZERO}, {"up": ZERO, "up{instance='b'}": ONE}],
    "HubbubNodeDown": [*one("up", ZERO, BRIEFLY_ZERO), {"up{job='other'}": ZERO}],
    "HubbubProcessStuck": one("hubbub_loop_lag_seconds_count", "0+600x20 12000x10", RISING, "0+600x10 stale"),
    "HubbubRestarting": one("process_start_time_seconds", "1x5 2x5 3x5 4x5 5x10", "1x10 2x10 3x10"),
    "HubbubStoreUnreachable": [
        {"hubbub_store_up{worker='0'}": ONE, "hubbub_store_up{worker='1'}": ZERO},
        {"hubbub_store_up": BRIEFLY_ZERO},
    ],
    "HubbubRejectingLines": [
        drops("store_unavailable", "0+60x30"),
        drops("store_unavailable", "0+6x30"),
        drops("overloaded", "0x10 600x20"),
        drops("rate_limited", RISING),
        drops("sampled", RISING),
    ],
    "HubbubShortOfCpu": [histogram("hubbub_loop_lag_seconds", bound) for bound in (0.5, 0.25)],
    "HubbubSlowDelivery": [histogram("hubbub_delivery_seconds", bound) for bound in (5, 2.5)],
    "HubbubRunningOutOfFiles": [
        {"process_open_fds": values, "process_max_fds": "1000x30"} for values in ("900x30", "700x30")
    ],
    "HubbubReloadFailed": one("hubbub_config_last_reload_successful", "1x20 0x10", ONE, BRIEFLY_ZERO),
    "HubbubFault": one("hubbub_faults_total{background='archive'}", ONCE, ZERO, LONG_AGO),
    "HubbubPluginFailing": one("hubbub_plugin_errors_total{plugin='webhook'}", "0+1x30", "0x10 50x20"),
    "HubbubArchiveStalled": one("hubbub_archive_lag_seconds", "0+60x30", "200x30", "0x10 900 0x19"),
    "HubbubArchiveGap": one("hubbub_archive_gaps_total", ONCE, ZERO, LONG_AGO),
    "HubbubFilterBehind": one("hubbub_after_lag_seconds{filter='slow'}", "90x30", "30x30", "90x5 0x25"),
    "HubbubFilterGap": one("hubbub_after_gaps_total{filter='slow'}", ONCE, ZERO, LONG_AGO),
    "HubbubTimelineBehind": one("hubbub_timeline_lag_seconds", "0+60x30", "200x30", "900x5 0x25"),
    "HubbubDirectoryBehind": one("hubbub_directory_lag_seconds{index='i',source='s'}", "0+60x30", "200x30"),
    "HubbubVideoFailing": one("hubbub_video_failing{stage='storage'}", ONE, "0x10 1 1 0x18"),
}


def scraped(series):
    name, _, labels = series.rstrip("}").partition("{")
    labels = {"job": "hubbub", "instance": "a"} | dict(re.findall(r"(\w+)='(.*?)'", labels))
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def case(inputs, query, answers):
    return {
        "interval": "1m",
        "input_series": [{"series": scraped(series), "values": values} for series, values in inputs.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": answers}],
    }


@pytest.mark.parametrize("alert", sorted({*RULES, *CASES}))
def test_an_alert_fires_when_it_should_and_only_then(alert, tmp_path):
    firing, *quiet = CASES[alert]
    selector = f'ALERTS{{alertname="{alert}",alertstate="firing"'
    named = re.findall(r"\$labels\.(\w+)", str(RULES[alert]["annotations"]))
    with_labels = selector + "".join(f',{label}!=""' for label in named) + "}"
    tests = [
        case(firing, f"count({with_labels})", [{"labels": "{}", "value": 1}]),
        *(case(inputs, f"count_over_time({selector}}}[1h])", []) for inputs in quiet),
    ]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": tests}))
    command = [require("promtool"), "test", "rules", tmp_path / "test.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
