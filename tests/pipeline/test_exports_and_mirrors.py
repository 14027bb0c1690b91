"""A bank's export and a mirror's capture give the same rows through Kafka as on files."""

import pytest

from tests.captures import ethernet, exchange, ip_bytes, pcap
from tests.pipeline.running import Pipeline
from tests.wrappings import over_udp, vxlan

EXPORT = """date;amount;side;currency
2026-04-20;1,00;S;EUR
2026-01-16;80,00;S;EUR
2026-01-16;??;S;USD
2026-01-16;90,00;H;EUR
2026-01-15;3,50;H;USD
2026-01-15;10,00;H;EUR
"""


@pytest.mark.filterwarnings("ignore::streamgom.InputWarning")
def test_an_export_gives_the_embedded_statements(kafka, spawn, tmp_path, unique):
    (export := tmp_path / "export.csv").write_text(EXPORT)
    job = {"kind": "statements", "amount": "amount", "side": "side", "currency": "currency"}
    job |= {"empty_periods": True, "mark_rejected": True, "opening": {"account|GBP": 5}}
    job |= {"timezone": "America/New_York"}
    pipeline = Pipeline(tmp_path, unique, kafka, input={"time": "date"}, job=job)
    service = spawn("serve", pipeline.config)
    pipeline.replay(export)

    pipeline.check_results(service, pipeline.embedded(export), "statements")
    rows = {(row["currency"], row["period"]): row for row in pipeline.parquet_rows()}
    assert len(rows) == 3 * 4
    assert [line["balance"] for line in rows["EUR", "2026-01"]["lines"]] == [10, 100, 20]
    assert (rows["USD", "2026-04"]["rejected"], rows["GBP", "2026-04"]["closing"]) == (1, 5)


def test_a_mirror_gives_the_embedded_flows(kafka, spawn, tmp_path, unique):
    packets = exchange(1_767_225_600)
    frames = [(p.time, vxlan(ip_bytes(p), number)) for p in packets for number in (7, 8)]
    frames += [(packets[-1].time, over_udp(b"query", 53))]
    (capture := tmp_path / "a.pcap").write_bytes(pcap([(t, ethernet(ip)) for t, ip in frames]))
    job = {"kind": "flows", "protocols": ["tcp", "udp"], "by_tunnel": True}
    pipeline = Pipeline(tmp_path, unique, kafka, job=job)
    service = spawn("serve", pipeline.config)
    pipeline.replay(capture)

    pipeline.check_results(service, pipeline.embedded(capture), "flows")
    flows = {(row["proto"], row["tunnel"], row["conn_state"]) for row in pipeline.parquet_rows()}
    assert flows == {("tcp", "vxlan:7", "SF"), ("tcp", "vxlan:8", "SF"), ("udp", None, "S0")}
