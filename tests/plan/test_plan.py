import json
import re

import pytest
from rich.console import Console

from streamgom.config import load_config, parse_config
from streamgom.cost.prices import BUILT_IN
from streamgom.errors import ConfigError, StateError
from streamgom.plan import storage
from streamgom.plan.overlay import write_overlay
from streamgom.plan.planner import make_plan
from streamgom.plan.printing import explain
from tests.deploy.manifests import DEPLOY, by_role, config_of, render
from tests.servers.commands import run_streamgom, write_config

BASE = str(DEPLOY / "k8s/base")
INPUT = {"key": "user", "time": "ts"}
KEYSPACE = "cassandra://127.0.0.1:9/never_contacted"


@pytest.fixture
def sample(tmp_path):
    events = (
        {"user": "[red]\x1b[2Jbot" if n % 4 == 0 else f"u{n // 8}", "ts": 1_767_225_600 + 20 * n}
        for n in range(4000)
    )
    (tmp_path / "sample.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in events))
    return str(tmp_path / "sample.jsonl")


def printed(plan):
    return " ".join(explain(plan, Console(width=110, color_system=None)).split())


def choosing(folder, lookups):
    reads = [{"kind": "lookup", "count": lookups}, {"kind": "scan", "count": 50}]
    sink = {"choose": [str(folder / "out"), KEYSPACE]}
    return parse_config({"input": INPUT, "sink": sink, "workload": {"reads": reads}})


def test_a_config_alone_is_checked_and_ruled_on_with_no_server_and_no_trace(tmp_path):
    text = printed(make_plan(choosing(tmp_path, 1)))
    assert f"Choice: cassandra ({KEYSPACE}): by rule, as there are look-ups by key" in text
    assert "--rate" in text
    assert list(tmp_path.iterdir()) == []


def test_a_sample_gives_each_cost_and_the_point_where_the_choice_turns(tmp_path, sample):
    text = printed(make_plan(choosing(tmp_path, 1), [sample]))
    assert "Choice: parquet" in text
    assert re.search(r"parquet +cassandra +avro\* +vertical\* +sequencefile\*", text)
    count = re.search(r"cassandra is cheapest above ([\d,]+) look-ups in 1d", text)[1]
    for factor, store in ((0.8, "parquet"), (1.25, "cassandra")):
        config = choosing(tmp_path, factor * int(count.replace(",", "")))
        assert make_plan(config, [sample]).storage.choice.store == store


def test_a_rate_scales_the_sample(tmp_path, sample):
    plain, scaled = (make_plan(choosing(tmp_path, 1), [sample], rate) for rate in (None, 500))
    assert scaled.traffic.peak_events == 500
    rows = [plan.storage.knowledge.statistics.rows for plan in (plain, scaled)]
    assert rows[1] / rows[0] == pytest.approx(500 / plain.traffic.peak_events)


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_an_impossible_rate_is_refused(rate):
    with pytest.raises(ConfigError, match="--rate"):
        make_plan(parse_config({}), rate=rate)


def test_calibrated_prices_are_kept_for_later_plans(tmp_path, sample, monkeypatch):
    monkeypatch.setattr(storage, "calibrate", lambda *_: BUILT_IN["avro"])
    config = choosing(tmp_path, 1)
    assert "--calibrate" in printed(make_plan(config, [sample]))
    make_plan(config, calibrate=True)
    later = make_plan(config, [sample])
    assert later.storage.knowledge.prices("cassandra").read == BUILT_IN["avro"].read
    assert "--calibrate" not in printed(later)


def test_the_command_writes_an_overlay_and_shows_no_secret_or_escape(tmp_path, sample):
    secrets = {"STREAMGOM_KAFKA_PASSWORD": "hunter2-a", "STREAMGOM_CASSANDRA_PASSWORD": "hunter2-b"}
    config = write_config(
        tmp_path / "web.toml",
        name="web",
        kafka={"brokers": "a:9093,b:9093", "topic": "clicks", "sasl": "PLAIN", "username": "me"},
        input=INPUT,
        service={"reducers": 5},
        sink={"to": KEYSPACE},
    )
    config.write_text(f"# was hunter2-c\n{config.read_text()}")
    overlay = tmp_path / "overlay"
    options = "--rate", 5e6, "--overlay", overlay, "--base", BASE
    done = run_streamgom("plan", config, sample, *options, env=secrets)
    assert re.search(r"Hot key: \[red]\\x1b\[2Jbot has 2\d%", done.stdout)
    assert re.search(r"service.reducers +5 +your value", done.stdout)
    assert "127.0.0.1:9 is the pod itself" in done.stderr

    objects = render(overlay)
    assert "hunter2" not in done.stdout + done.stderr + str(objects)
    deployed, scalers = config_of(objects), by_role(objects, "ScaledObject")
    partitions = int(re.search(r"kafka.partitions +(\d+)", done.stdout)[1])
    assert (deployed.kafka.partitions, deployed.service.reducers) == (partitions, 5)
    assert deployed.sink == load_config(config).sink
    most = {role: scaler["spec"]["maxReplicaCount"] for role, scaler in scalers.items()}
    assert most == {"consumer": partitions, "reducer": 5}
    wanted = {"bootstrapServers": "a:9093,b:9093", "topic": "clicks", "sasl": "plaintext"}
    wanted["consumerGroup"] = "web-consumers"
    assert wanted.items() <= scalers["consumer"]["spec"]["triggers"][0]["metadata"].items()
    assert by_role(objects, "Deployment").keys() == most.keys()


def test_an_overlay_replaces_neither_edits_nor_the_config_unasked(tmp_path):
    path = write_config(tmp_path / "streamgom.toml", ingest={"files": "s3://logs/"})
    plan, folder = make_plan(load_config(path), rate=1000), tmp_path / "overlay"
    write_overlay(folder, BASE, path, plan, overwrite=False)
    with pytest.raises(StateError, match="--overwrite"):
        write_overlay(folder, BASE, path, plan, overwrite=False)
    with pytest.raises(ConfigError, match="the config itself"):
        write_overlay(tmp_path, BASE, path, plan, overwrite=True)
    with pytest.raises(ConfigError, match="--base"):
        write_overlay(folder, str(tmp_path), path, plan, overwrite=True)
    write_overlay(folder, BASE, path, plan, overwrite=True)
    objects = render(folder)
    assert by_role(objects, "ScaledObject")["replayer"]["spec"]["minReplicaCount"] == 0
    pod = by_role(objects, "Deployment")["reducer"]["spec"]["template"]["spec"]
    memory = pod["containers"][0]["resources"]["requests"]["memory"]
    assert memory == f"{plan.sizing.roles[1].memory >> 20}Mi"
