"""UDP and ICMP."""

import json
import struct

import pytest

import streamgom
from streamgom.errors import ConfigError
from streamgom.formats.packets.selection import PacketSelection
from tests.captures import (
    SECOND,
    Packet,
    ethernet,
    exchange,
    frame_events,
    frames_of,
    ip_bytes,
    pcap,
)
from tests.jobs.driving import at_once, in_pieces, job_of
from tests.wrappings import udp, vxlan

ALL = ("tcp", "udp", "icmp")
A, B = "192.0.2.9", "192.0.2.1"
ENDS = ("orig_h", "orig_p", "resp_h", "resp_p")


def ip_of(source, target, body, protocol, **more):
    return ip_bytes(Packet(0, (source, 0), (target, 0), "", 0), body, protocol, **more)


def datagram(seconds, source, target, size=10):
    ip = ip_of(source[0], target[0], udp(bytes(size), target[1], source[1]), 17)
    return round(seconds * SECOND), ethernet(ip)


def icmp(seconds, source, target, kind, code=0, size=56):
    body = bytes([kind, code]) + bytes(6 + size)
    return seconds * SECOND, ethernet(ip_of(source, target, body, 58 if ":" in source else 1))


def flows(frames, *columns, **settings):
    """Some columns of the flows, which must be the same with a cut after every packet."""
    job = job_of(kind="flows", protocols=ALL, **settings)
    events = frame_events(frames, PacketSelection(protocols=ALL))
    rows = at_once(job, events)
    assert in_pieces(job, events, min(len(events), 12)) == rows
    return [tuple(row[name] for name in columns) for row in sorted(rows, key=lambda r: r["start"])]


def test_a_request_and_its_answers_are_one_flow():
    client, server = (A, 50000), (B, 7000)
    frames = [datagram(0, client, server), datagram(1, server, client, 30)]
    frames += [datagram(2, server, client, 0)]
    counts = "orig_bytes", "resp_bytes", "orig_ip_bytes", "resp_ip_bytes", "resp_pkts", "duration"
    assert flows(frames, "proto", "conn_state", "history", *ENDS, *counts) == [
        ("udp", "SF", "Dd", *client, *server, 10, 30, 38, 86, 2, 2.0)
    ]


@pytest.mark.parametrize(
    ("source", "target", "wanted"),
    [
        ((A, 50000), (B, 53), ("S0", "D", A)),
        ((B, 53), (A, 50000), ("SHR", "^d", A)),
        ((B, 123), (A, 123), ("S0", "D", B)),
        ((B, 67), ("255.255.255.255", 68), ("S0", "D", B)),
    ],
)
def test_the_sender_originates_unless_only_it_has_a_server_port(source, target, wanted):
    assert flows([datagram(0, source, target)], "conn_state", "history", "orig_h") == [wanted]


@pytest.mark.parametrize(
    ("port", "times", "settings", "counts"),
    [
        (7000, [0, 60, 120.000001], {}, [2, 1]),
        (7000, [0, 60, 120.000001], {"datagram_timeout": "2m"}, [3]),
        (7000, [0, 20, 40, 60], {"max_duration": "30s"}, [2, 2]),
        (53, [0, 0.5, 10], {}, [2, 1]),
        (53, [0, 2, 19, 40], {}, [3, 1]),
    ],
)
def test_silence_ends_a_flow_and_sooner_for_dns(port, times, settings, counts):
    frames = [datagram(time, (A, 50000), (B, port), 5) for time in times]
    assert flows(frames, "events", "orig_bytes", **settings) == [(n, 5 * n) for n in counts]


def test_icmp_pairs_requests_with_answers_and_keeps_errors_one_way():
    frames = [icmp(0, A, B, 8), icmp(1, B, A, 0), icmp(2, A, B, 3, 1), icmp(3, B, A, 3, 1)]
    frames += [icmp(4, "fe80::2", "fe80::1", 135, size=16), icmp(5, "fe80::1", "fe80::2", 136)]
    assert flows(frames, "proto", "conn_state", "history", *ENDS, "orig_bytes", "resp_pkts") == [
        ("icmp", "OTH", "", A, 8, B, 0, 56, 1),
        ("icmp", "OTH", "", A, 3, B, 1, 56, 0),
        ("icmp", "OTH", "", B, 3, A, 1, 56, 0),
        ("icmp", "OTH", "", "fe80::2", 135, "fe80::1", 136, 16, 1),
    ]


def test_a_fragmented_datagram_is_one_packet(tmp_path):
    whole, frames = udp(bytes(100), 7000), []
    for offset, more in ((56, 0), (0, 1)):
        piece = whole[offset : offset + 56]
        frames.append(ip_of(A, B, piece, 17, fragment=more << 13 | offset // 8))
        header = struct.pack(">BBHI", 17, 0, offset | more, 7)
        frames.append(vxlan(ip_of("2001:db8::9", "2001:db8::1", header + piece, 44)))
    (tmp_path / "a.pcap").write_bytes(pcap([(0, ethernet(ip)) for ip in frames]))
    rows = streamgom.flows(tmp_path / "a.pcap", protocols="udp").to_pylist()
    sizes = sorted((row["events"], row["orig_bytes"], row["orig_ip_bytes"]) for row in rows)
    assert sizes == [(1, 100, 128), (1, 100, 148)]


def test_tcp_and_udp_on_the_same_ports_are_two_flows_and_the_default_is_tcp():
    packets = exchange()
    frames = [*frames_of(packets), datagram(1, packets[0].source, packets[0].target)]
    assert flows(frames, "proto", "events") == [("tcp", 8), ("udp", 1)]
    assert len(frame_events(frames, PacketSelection())) == 8
    assert len(frame_events(frames, PacketSelection(protocols=("udp",)))) == 1
    assert "proto" not in job_of(kind="flows", protocols="TCP").schema.names
    with pytest.raises(ConfigError, match="like tcp,udp,icmp"):
        job_of(kind="flows", protocols="sctp")


def test_the_keys_of_events_tell_those_of_results():
    job = job_of(kind="flows", protocols=ALL, by_tunnel=True)
    frames = [(0, ethernet(vxlan(icmp(0, A, B, 8)[1][14:], vlans=[5])))]
    events = frame_events(frames, PacketSelection(True, True, ALL))
    (row,) = at_once(job, events)
    assert job.result_keys(events["key"]).to_pylist() == [
        {"key": row["key"], "vlan": 5, "inner_vlan": None, "tunnel": "vxlan:7"}
    ]


def test_other_protocols_leave_the_tcp_rows_of_real_captures_as_they_are(corpus):
    for case in json.loads((corpus / "captures/cases.json").read_text()):
        path = corpus / "captures" / case["file"]
        everything = streamgom.flows(path, protocols=ALL).drop_columns("id").to_pylist()
        tcp = [row for row in everything if row.pop("proto") == "tcp"]
        assert tcp == streamgom.flows(path).drop_columns("id").to_pylist()
