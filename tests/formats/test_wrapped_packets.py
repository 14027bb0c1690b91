"""Packets in link layers and tunnels, and what is filtered."""

import random
import struct
from dataclasses import replace
from pathlib import Path

import pytest

import streamgom
from fuzz.targets import frame, frame_seeds
from streamgom.config import parse_config
from streamgom.embedded.runner import Discard, run
from streamgom.formats.packets.decoder import PacketDecoder
from streamgom.formats.packets.selection import PacketSelection
from streamgom.replay.catalog import digest
from tests.captures import (
    SECRET,
    ethernet,
    fragments,
    frames_of,
    ip_bytes,
    pcap,
    tcp_bytes,
)
from tests.formats.test_packets import PACKETS, V4, V6, Read, expected, opened, records_of
from tests.jobs.driving import without_ids
from tests.reference import rows_of
from tests.wrappings import (
    MACS,
    OUTER,
    OUTER_6,
    TUNNELS,
    WRAPPINGS,
    gtp,
    ip_in_ip,
    nflog,
    over_udp,
    udp,
    vxlan,
    wifi,
)

STORED = Path(__file__).parents[1] / "stored"
EVERYTHING = PacketSelection(True, True, ("tcp", "udp", "icmp"))


def without_tails(events):
    """A tunnelled packet's key says so after its addresses and ports."""
    return [(time, key[: 12 if len(key) < 36 else 36], segment) for time, key, segment in events]


def tunnelled(packets, tunnel):
    return [(packet.time, ethernet(tunnel(ip_bytes(packet)))) for packet in packets]


@pytest.fixture
def flows_of(tmp_path):
    def flows(frames, **settings):
        (tmp_path / "a.pcap").write_bytes(pcap(frames))
        config = {"job": {"kind": "flows", **settings}}
        return rows_of(streamgom.compute(config, tmp_path / "a.pcap"), ids=True)

    return flows


@pytest.mark.parametrize(("link", "wrap"), WRAPPINGS.values(), ids=WRAPPINGS)
def test_every_wrapping_gives_the_events_of_the_bare_packets(link, wrap):
    read = Read(pcap([(packet.time, wrap(ip_bytes(packet))) for packet in PACKETS], link))
    assert (without_tails(read.events), read.filtered) == (expected(PACKETS), 0)
    assert SECRET not in read.sent


@pytest.mark.parametrize(("link", "wrap"), WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_snap_length_gives_the_whole_event_or_none_and_is_named_within_the_packet(link, wrap):
    frame, ip = wrap(ip_bytes(V4[3])), ip_bytes(V4[3])
    first, needed = frame.index(ip), frame.index(tcp_bytes(V4[3])) + 16
    records = [pcap([(V4[3].time, frame)], link, snap=size)[24:] for size in range(needed + 1)]
    read = Read(pcap([], link) + b"".join(records))
    assert without_tails(read.events) == expected([V4[3]])
    assert len(read.reasons) >= needed - first
    assert all("snap length" in reason for reason in read.reasons)


def test_nflog_follows_the_byte_order_of_its_file():
    frames = [(packet.time, nflog(ip_bytes(packet), ">")) for packet in PACKETS]
    assert Read(pcap(frames, 239, order=">")).events == expected(PACKETS)


def test_a_mirrored_connection_gives_the_row_of_the_bare_one(flows_of):
    bare = without_ids(flows_of(frames_of(PACKETS)))
    assert without_ids(flows_of(tunnelled(PACKETS, vxlan))) == bare


def test_a_tunnelled_copy_leaves_the_row_and_id_of_a_bare_connection_alone(flows_of):
    (bare,) = flows_of(frames_of(V4))
    both = flows_of(frames_of(V4) + tunnelled(V4, vxlan))
    assert bare in both
    assert len({row["id"] for row in both}) == 2


def test_overlays_are_kept_apart_on_request(flows_of):
    other = replace(OUTER, source=("203.0.113.9", 0))
    back = replace(OUTER, source=OUTER.target, target=OUTER.source)
    frames = tunnelled(V4, vxlan) + tunnelled(V4, lambda ip: vxlan(ip, 8))
    frames += tunnelled(V4, lambda ip: ip_in_ip(ip, other))
    frames += tunnelled(V4[::2], ip_in_ip) + tunnelled(V4[1::2], lambda ip: ip_in_ip(ip, back))
    assert [row["events"] for row in flows_of(frames)] == [32]
    rows = flows_of(frames + frames_of(V4), by_tunnel=True)
    assert [row["events"] for row in rows] == [8] * 5
    names = sorted(str(row["tunnel"]) for row in rows)
    assert [name[:10] for name in names] == ["None", *["endpoints:"] * 2, "vxlan:7", "vxlan:8"]


@pytest.mark.parametrize(
    ("name", "tunnel"),
    [
        ("geneve", "geneve:7"),
        ("geneve_in_vxlan", "vxlan:7"),
        ("gre_with_all_fields", "gre:7"),
        ("erspan_2", "erspan:7"),
        ("erspan_3", "erspan:7"),
    ],
)
def test_an_overlay_is_named_by_its_innermost_number(flows_of, name, tunnel):
    assert [row["tunnel"] for row in flows_of(tunnelled(V4, TUNNELS[name]), by_tunnel=True)] == [
        tunnel
    ]


def test_the_two_directions_of_gtp_are_one_flow_whatever_their_tunnel_ids(flows_of):
    frames = [(p.time, ethernet(gtp(ip_bytes(p), tunnel=p.source[1]))) for p in V4]
    assert [row["conn_state"] for row in flows_of(frames, by_tunnel=True)] == ["SF"]


def test_fragments_are_joined_inside_a_tunnel_and_a_fragmented_tunnel_counts_once():
    inner = [(V4[4].time, ethernet(vxlan(piece))) for piece in fragments(V4[4], 80)]
    whole = vxlan(ip_bytes(V4[4]))[20:]
    pieces = ip_bytes(OUTER, whole[:160], 17, 1 << 13), ip_bytes(OUTER, whole[160:], 17, 20)
    for frames in (inner, [(V4[4].time, ethernet(piece)) for piece in pieces]):
        assert without_tails(Read(pcap(frames)).events) == expected([V4[4]])


def test_tunnels_are_opened_to_the_given_depth(flows_of):
    def nested(ip):
        return vxlan(gtp(ip_in_ip(vxlan(ip))))

    assert len(flows_of(tunnelled(V4, nested))) == 1
    assert flows_of(tunnelled(V4, lambda ip: vxlan(nested(ip)))) == []
    assert len(flows_of(tunnelled(V4, lambda ip: vxlan(nested(ip))), tunnel_depth=5)) == 1
    (outer,) = flows_of(tunnelled(V4, vxlan), tunnel_depth=0, protocols="udp")
    assert (outer["resp_p"], outer["events"]) == (4789, 8)


@pytest.mark.parametrize("port", [4789, 8472, 6081, 2152, 37008])
def test_an_answer_to_a_port_that_tunnels_use_is_plain_udp(flows_of, port):
    dns = b"\x12\x34\x81\x80\0\1\0\1" + bytes(40)
    (row,) = flows_of([(0, ethernet(ip_bytes(OUTER, udp(dns, port, 53), 17)))], protocols="udp")
    assert (row["orig_bytes"], row["resp_bytes"]) in [(0, 48), (48, 0)]


def test_the_summary_says_what_was_filtered(tmp_path):
    deep = ip_bytes(V4[0])
    for _ in range(5):
        deep = ip_in_ip(deep)
    others = [over_udp(b"", 53)] * 3 + [ip_bytes(OUTER, bytes(8), 1)] * 2
    others += [ip_bytes(OUTER, bytes(8), 50), deep, *fragments(V4[4], 120)]
    frames = [(0, frame) for frame in (*map(ethernet, others), MACS + b"\x08\x06" + bytes(28))]
    (tmp_path / "a.pcap").write_bytes(pcap(frames))
    secret = wifi(ip_bytes(V4[0]), flags=0x41)[:24] + SECRET * 20
    (tmp_path / "b.pcap").write_bytes(pcap([(0, secret)], 105))
    summary = run(parse_config({"job": {"kind": "flows"}}), [tmp_path], Discard())
    assert {reason.split(" (")[0]: count for reason, count in summary.filtered_by.items()} == {
        "UDP": 3,
        "ICMP": 2,
        "of other IP protocols": 1,
        "not IP": 1,
        "encrypted 802.11": 1,
        "IP fragments": 1,
        "in more tunnels than --tunnel-depth": 1,
    }
    assert sum(summary.filtered_by.values()) == summary.filtered


def mixed_frames():
    """The first few were filtered by version 1."""
    outer = [vxlan(ip_bytes(V4[0]), vlans=[6]), ip_in_ip(ip_bytes(V6[0]), OUTER_6)]
    outer += [over_udp(b"", 53, OUTER_6), ip_bytes(OUTER, b"\x08" + bytes(7), 1)]
    frames = [ethernet(ip, [5]) for ip in outer] + [WRAPPINGS["snap"][1](ip_bytes(V4[1]))]
    return list(enumerate([*frames, ethernet(ip_bytes(V4[2]))], 10**6))


def test_a_capture_is_still_recognised_by_what_version_1_made_of_it():
    """The rank and digests are those that the first release gave."""
    (capture,) = opened(pcap(mixed_frames()))
    records = next(capture.blocks(1 << 16)).records()
    assert (capture.rank, [digest(records, row) for row in range(len(records))]) == (
        134324670,
        [
            197620245796134,
            25639703604305,
            26764718234277,
            65458986331940,
            227103077691191,
            185099594731934,
        ],
    )
    assert (records.ends - records.starts).tolist() == [96, 96, 80, 80, 96, 80]


def test_records_of_version_2_are_read():
    """The sample is `mixed_frames`, with every protocol."""
    stored = (STORED / "packet-record-v2/records.bin").read_bytes()
    values = [stored[at : at + 96] for at in range(0, len(stored), 96)]
    events = PacketDecoder(EVERYTHING).decode(records_of(values), 0).events
    tails = [struct.unpack(">HHBBI", key[-10:])[:4] for key in events["key"].to_pylist()[:4]]
    assert tails == [(6, 0, 6, 3), (5, 0, 6, 2), (5, 0, 17, 0), (5, 0, 1, 0)]
    assert events["segment"].to_pylist()[4] == expected([V4[1]])[0][2]


def test_mutated_frames_of_every_wrapping_are_accounted_for():
    chance, events = random.Random(0), 0
    for seed in frame_seeds() * 10:
        data = bytearray(seed[: chance.choice([None, None, chance.randint(3, len(seed))])])
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(min(len(data), 100))] = chance.choice(
                [0, 255, chance.randrange(256)]
            )
        events += frame(bytes(data))
    assert 0 < events < 10 * len(frame_seeds())
