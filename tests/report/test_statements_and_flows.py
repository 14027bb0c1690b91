"""What the pages show of currencies, rejected lines and protocols."""

import pyarrow as pa

from tests.captures import exchange, frames_of, pcap
from tests.jobs.test_flows_of_datagrams import A, B, datagram, icmp
from tests.report.pages import panel, report_of, report_on


def test_a_statement_shows_its_currency_and_that_it_is_incomplete(tmp_path):
    times = ["2026-01-05", "2026-02-05", "2026-02-06", "2026-04-05"]
    ledger = pa.table({"account": ["A"] * 4, "time": times, "amount": ["€1", "€2", "€?", "€4"]})
    ledger = ledger.append_column("c", [["eur"] * 4])
    job = {"kind": "statements", "amount": "amount", "currency": "c", "empty_periods": True}
    sheets = report_of(tmp_path / "out", ledger, job).split('class="statement"')[1:]
    assert ["Incomplete: 1 of" in sheet for sheet in sheets] == [False, True, True, True]
    assert all("in <bdi>EUR</bdi>" in sheet for sheet in sheets)


def test_ports_and_states_name_their_protocol(tmp_path):
    frames = [*frames_of(exchange()), datagram(1, (A, 50000), (B, 53)), icmp(2, A, B, 8)]
    (tmp_path / "a.pcap").write_bytes(pcap(frames))
    job = {"kind": "flows", "protocols": "tcp,udp,icmp"}
    page = report_on(tmp_path / "out", {"job": job}, tmp_path / "a.pcap")
    assert all(port in panel(page, "Ports") for port in ("7000/tcp", "53/udp", "icmp"))
    assert "UDP S0: no reply" in panel(page, "States")
