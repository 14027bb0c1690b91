"""The alert rules under promtool, and the names that the rules and the dashboard rely on."""

import json
import re
import subprocess

import yaml

from streamgom.service.metrics import REGISTRY
from tests.deploy.manifests import DEPLOY
from tests.servers.programs import find_program

RULES = DEPLOY / "monitoring/alerts.yaml"
DASHBOARD = DEPLOY / "monitoring/dashboard.json"

# An hour of each series, a value a minute, in promtool's notation: start+step x count.
HEALTHY = {
    'problem{kind="stalled",severity="critical"}': "0x50 1x5 0x5",
    'progress_age_seconds{role="reducer"}': "1x60",
    'progress_age_seconds{role="replayer"}': "1x10 stale",
    'records_total{outcome="events"}': "0+6000x60",
    'records_total{outcome="late"}': "0+6x60",
    "shuffle_bytes_total{}": "0+9000x60",
    'input_lag_records{partition="0"}': "9000000-1000x60",
    'watermark_seconds{reducer="0"}': "1000+60x60",
    'hot_key_share{partition="0"}': "0.1x60",
    'sink_failures_total{sink="web"}': "0x55 3x5",
    "checkpoint_seconds_count{}": "0+6x60",
    "behind_watermark_total{}": "0x20 4x40",
    'repair_events{state="waiting"}': "5x60",
    'repair_events{state="repaired"}': "0+1x60",
    'tasks{state="failed"}': "0x60",
    "refused_files{}": "0x55 1x5",
    'rebalances_total{role="reducer"}': "0x30 8x30",
}
FAULTS = {
    "StreamgomProblem": {'problem{kind="stalled",severity="critical"}': "0x59 1"},
    "StreamgomWorkerStalled": {'progress_age_seconds{role="reducer"}': "1+60x60"},
    "StreamgomRoleMissing": {'progress_age_seconds{role="reducer"}': "1x58 stale"},
    "StreamgomSinkFailing": {'sink_failures_total{sink="web"}': "0+2x60"},
    "StreamgomCheckpointsStopped": {"checkpoint_seconds_count{}": "0+6x20 120x40"},
    "StreamgomFallingBehind": {'input_lag_records{partition="0"}': "0+100000x60"},
    "StreamgomWatermarkStuck": {'watermark_seconds{reducer="0"}': "1000x60"},
    "StreamgomRecordsSetAside": {'records_total{outcome="late"}': "0+600x60"},
    "StreamgomLateAfterIdle": {"behind_watermark_total{}": "0x55 4x5"},
    "StreamgomRepairStuck": {'repair_events{state="repaired"}': "7x60"},
    "StreamgomReplayFailed": {'tasks{state="failed"}': "0x50 1x10"},
    "StreamgomFilesRefused": {"refused_files{}": "0x30 2x30"},
    "StreamgomHotKey": {'hot_key_share{partition="0"}': "0.8x60"},
    "StreamgomRebalancingOften": {'rebalances_total{role="reducer"}': "0+2x60"},
}
QUIET = {
    'records_total{outcome="events"}': "6000x60",
    'records_total{outcome="late"}': "6x60",
    "shuffle_bytes_total{}": "9000x60",
    'watermark_seconds{reducer="0"}': "1000x60",
    "checkpoint_seconds_count{}": "6x60",
}


def promtool(*arguments):
    finished = subprocess.run(
        [find_program("promtool"), *arguments], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def scenario(changes, firing):
    series = [
        {"series": "streamgom_" + name.replace("{", '{pipeline="web",'), "values": values}
        for name, values in (HEALTHY | changes).items()
    ]
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "60m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}


def alerts():
    return yaml.safe_load(RULES.read_text())["groups"][0]["rules"]


def alert_names():
    return [rule["alert"] for rule in alerts()]


def declared():
    """Each metric's name, as Prometheus knows it, with its type and meaning."""
    return {
        metric.name + "_total" * (metric.type == "counter"): (metric.type, metric.documentation)
        for metric in REGISTRY.collect()
    }


def metrics_in(path):
    names = re.findall(r"\bstreamgom_[a-z_]+", path.read_text())
    return {re.sub("_(bucket|count|sum)$", "", name) for name in names}


def test_each_fault_fires_its_own_alert_and_health_fires_none(tmp_path):
    scenarios = [scenario({}, []), scenario(QUIET, [])]
    scenarios += [scenario(FAULTS[name], [name]) for name in alert_names()]
    (tmp_path / "test.yaml").write_text(
        json.dumps({"rule_files": [str(RULES)], "tests": scenarios})
    )

    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", tmp_path / "test.yaml")


def test_alerts_use_declared_metrics_and_the_dashboard_shows_them_all():
    assert metrics_in(RULES) <= declared().keys()
    assert metrics_in(DASHBOARD) == declared().keys()
