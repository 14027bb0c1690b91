"""Real logs and captures through Kafka give what the embedded run gives, in every sink."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.pipeline.running import Pipeline


def cases_of(corpus, kind):
    cases = json.loads((corpus / kind / "cases.json").read_text())
    return {corpus / kind / case["file"]: case for case in cases}


def test_common_and_combined_logs_give_the_known_sessions(
    corpus, kafka, cassandra, spawn, tmp_path, unique
):
    """Two pipelines, one for each gap, read one topic. The logs are replayed oldest first."""
    cases = cases_of(corpus, "logs")
    logs = [log for log, case in cases.items() if case["format"] in ("common", "combined")]
    assert len(logs) >= 6
    pipelines = {
        gap: Pipeline(tmp_path, f"{unique}_{gap}", kafka, cassandra, topic=unique, job={"gap": gap})
        for gap in ("5m", "30m")
    }
    services = {gap: spawn("serve", pipeline.config) for gap, pipeline in pipelines.items()}
    expected = {gap: {log: pipelines[gap].embedded(log) for log in logs} for gap in pipelines}

    for log in sorted(logs, key=lambda log: pc.min(expected["5m"][log]["start"]).as_py()):
        pipelines["30m"].replay(log)

    for gap, pipeline in pipelines.items():
        for log in logs:
            assert len(expected[gap][log]) == cases[log][f"sessions_{gap}"], log.name
        pipeline.check_results(services[gap], pa.concat_tables(expected[gap].values()))
    account = pipelines["30m"].account()
    assert (account["events"], account["rejected"], account["late"]) == (
        sum(cases[log]["events"] for log in logs),
        sum(cases[log]["unparseable"] for log in logs),
        0,
    )


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        pytest.param(
            {},
            [
                *("beats_apache_vhost.log", "beats_nginx_xff.log", "beats_ingress_nginx.log"),
                *("beats_iis_ipv6zone.log", "lnav_iis.log", "webreadr_cloudfront.log"),
                *("lnav_caddy.jsonl", "lnav_haproxy.log", "matomo_alb.log"),
            ],
            id="web-formats-in-one-replay",
        ),
        pytest.param(
            {"key": "UUID", "time": "timestamp"},
            ["wikipedia_readers_compact_time.csv"],
            id="csv-with-times-like-numbers",
        ),
        pytest.param({"format": "worldcup98"}, ["worldcup98_day50_4_head.bin"], id="binary"),
    ],
)
def test_other_formats_give_the_embedded_sessions(
    settings, names, corpus, kafka, spawn, tmp_path, unique
):
    cases, files = cases_of(corpus, "logs"), [corpus / "logs" / name for name in names]
    pipeline = Pipeline(tmp_path, unique, kafka, input=settings)
    service = spawn("serve", pipeline.config)
    pipeline.replay(*files)

    expected = pipeline.embedded(*files)
    assert len(expected) == sum(cases[file]["sessions_30m"] for file in files)
    pipeline.check_results(service, expected)


def test_captures_give_the_embedded_flows(corpus, kafka, cassandra, spawn, tmp_path, unique):
    captures = list(cases_of(corpus, "captures"))
    pipeline = Pipeline(tmp_path, unique, kafka, cassandra, job={"kind": "flows"})
    service = spawn("serve", pipeline.config)
    pipeline.replay(*captures)
    pipeline.check_results(service, pipeline.embedded(*captures), "flows")


def test_retail_orders_give_the_embedded_statements(
    corpus, kafka, cassandra, spawn, tmp_path, unique
):
    orders = corpus / "logs/online_retail_2010-12-01.csv.gz"
    fields = {"key": "CustomerID", "time": "InvoiceDate"}
    job = {"kind": "statements", "amount": "Quantity*UnitPrice", "period": "day"}
    pipeline = Pipeline(tmp_path, unique, kafka, cassandra, input=fields, job=job)
    service = spawn("serve", pipeline.config)
    pipeline.replay(orders)

    pipeline.check_results(service, pipeline.embedded(orders), "statements")
    total = sum(row["closing"] for row in pipeline.parquet_rows())
    assert total == Decimal(cases_of(corpus, "logs")[orders]["amount_total"])
