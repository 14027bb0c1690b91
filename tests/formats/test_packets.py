import gzip
import io
import random
import struct
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from streamgom.config.input import InputSettings
from streamgom.errors import InputError
from streamgom.formats.decoders import decoder_for
from streamgom.formats.packets.captures import open_captures
from streamgom.formats.packets.tables import PacketTable
from streamgom.model.records import Records
from streamgom.sources.stored import Stored
from tests import captures
from tests.captures import (
    COOKED,
    COOKED_2,
    FLAGS,
    LOOPBACK,
    RAW,
    SECOND,
    SECRET,
    between,
    block,
    client,
    ether_type,
    ethernet,
    exchange,
    fragments,
    frames_of,
    interface,
    ip_bytes,
    packet_block,
    pcap,
    pcapng,
    section,
    tcp_bytes,
)

SETTINGS = InputSettings(format="pcap")
V4 = exchange(1)
V6 = between(exchange(2), ("2001:db8::9", 50000), ("2001:db8::1", 80))
PACKETS = V4 + V6
MACS = bytes(12)


def expected(packets):
    """The plain reference: each packet's time, key and segment."""
    events = []
    for packet in packets:
        ends = [(ip_address(h).packed, p.to_bytes(2)) for h, p in (packet.source, packet.target)]
        low, high = sorted(ends)
        flags = sum(FLAGS[letter] for letter in packet.flags)
        marks = (ends[0] != low) | (packet.window == 0) << 1
        numbers = packet.seq, packet.ack, packet.payload << 8 | flags, packet.ip_length << 8 | marks
        events.append(
            (packet.time, low[0] + high[0] + low[1] + high[1], struct.pack("<4I", *numbers))
        )
    return events


def opened(*files):
    stored = [
        Stored(f"file{number}", len(data), 0, lambda data=data: io.BytesIO(data))
        for number, data in enumerate(files)
    ]
    return open_captures(stored, SETTINGS)


class Read:
    """What some captures hold. Their records, as `replay` sends them, must decode to the same."""

    def __init__(self, *files, block_bytes=1 << 16, only=slice(None), start=0):
        self.events, self.reasons, self.warnings, self.sent = [], [], [], b""
        self.filtered, self.positions = 0, []
        for file in files if not isinstance(files[0], bytes) else opened(*files)[only]:
            for part in file.blocks(block_bytes, start):
                decoded = part.decode()
                decoder = decoder_for(part.layout, SETTINGS, ())
                assert decoder.decode(part.records(), file.rank) == decoded
                columns = decoded.events.select(["time", "key", "segment"]).to_pydict()
                self.events += zip(*columns.values(), strict=True)
                self.positions += decoded.events.column("position").to_pylist()
                self.reasons += decoded.rejects.column("reason").to_pylist()
                self.filtered += decoded.filtered
                self.sent += part.records().data.to_pybytes()
            self.warnings += file.warnings


@pytest.mark.parametrize("block_bytes", [1, 100, 1 << 16])
@pytest.mark.parametrize("order", "<>")
def test_every_container_gives_the_same_events_in_blocks_of_any_size(order, block_bytes):
    frames = frames_of(PACKETS)
    files = pcap(frames, order=order), pcap(frames, order=order, nanoseconds=True)
    for data in (*files, pcapng(frames, order=order), gzip.compress(files[0])):
        read = Read(data, block_bytes=block_bytes)
        assert (read.events, read.warnings) == (expected(PACKETS), [])


def test_a_block_of_packets_takes_no_more_memory_than_its_size():
    (capture,) = opened(pcap([(0, bytes(14))] * 1000))
    assert max(part.packets.nbytes for part in capture.blocks(9600)) == 9600


def pppoe(ip):
    return b"\x88\x64\x11\0\0\1\0\0" + (b"\0\x57" if ip[0] >> 4 == 6 else b"\0\x21") + ip


LINKS = {
    "padded": (1, lambda ip: ethernet(ip) + bytes(9)),
    "vlan": (1, lambda ip: ethernet(ip, [5])),
    "qinq": (1, lambda ip: MACS + b"\x88\xa8\0\1" + ethernet(ip, [5, 6])[12:]),
    "mpls": (1, lambda ip: MACS + b"\x88\x47\0\1\0\x40\0\2\1\x40" + ip),
    "pppoe": (1, lambda ip: MACS + b"\x81\0\0\1" + pppoe(ip)),
    "cooked": (COOKED, lambda ip: bytes(14) + ether_type(ip) + ip),
    "cooked_2": (COOKED_2, lambda ip: ether_type(ip) + bytes(18) + ip),
    "raw": (RAW, lambda ip: ip),
    "loopback": (LOOPBACK, lambda ip: (b"\x1e" if ip[0] >> 4 == 6 else b"\2") + bytes(3) + ip),
    "loopback_big_endian": (
        108,
        lambda ip: bytes(3) + (b"\x18" if ip[0] >> 4 == 6 else b"\2") + ip,
    ),
}


@pytest.mark.parametrize(("link", "wrap"), LINKS.values(), ids=LINKS)
def test_every_link_type_gives_the_same_events_and_rejects_frames_cut_in_the_headers(link, wrap):
    frames = [(packet.time, wrap(ip_bytes(packet))) for packet in PACKETS]
    assert Read(pcap(frames, link)).events == expected(PACKETS)
    for packet in (V4[3], V6[3]):
        frame = wrap(ip_bytes(packet))
        needed = frame.index(tcp_bytes(packet)) + 16
        read = Read(pcap([(packet.time, frame[:size]) for size in range(needed + 1)], link))
        assert read.events == expected([packet])
        assert len(read.reasons) == needed
        assert all("snap length" in reason for reason in read.reasons)


def test_a_short_snap_length_keeps_the_lengths_that_were_sent():
    assert Read(pcap(frames_of(PACKETS), snap=74)).events == expected(PACKETS)


def test_no_payload_is_in_the_records():
    pieces = [(0, ethernet(piece)) for piece in fragments(V4[3], 8)]
    udp = (0, ethernet(ip_bytes(V4[0], SECRET * 20, protocol=17)))
    data = pcap([*frames_of(PACKETS), *pieces, udp])
    assert SECRET in data
    assert SECRET not in Read(data).sent


def test_ip_options_and_extension_headers_are_stepped_over():
    with_options = bytearray(ip_bytes(V4[3], bytes(8) + tcp_bytes(V4[3])))
    with_options[0] += 2
    hop, routing, atomic = b"\x2b\0" + bytes(6), b"\x2c\1" + bytes(14), b"\x33" + bytes(7)
    headers = hop + routing + atomic + b"\6\4" + bytes(22)
    extended = ip_bytes(V6[3], headers + tcp_bytes(V6[3]), protocol=0)
    events = Read(pcap([(0, bytes(with_options)), (0, extended)], RAW)).events
    lengths = [(len(key), *(n >> 8 for n in struct.unpack("<2I", s[8:]))) for _, key, s in events]
    assert lengths == [(12, 100, 148), (36, 100, 216)]


@pytest.mark.parametrize(("packet", "at", "ip_length"), [(V4[4], 2, 0), (V6[4], 4, 40)])
def test_an_offloaded_packet_with_ip_length_0_has_the_length_of_its_frame(packet, at, ip_length):
    ip = ip_bytes(packet, tcp_bytes(packet))
    ip = ip[:at] + bytes(2) + ip[at + 2 :] + bytes(70_000)
    ((_, _, segment),) = Read(pcap([(0, ethernet(ip))], snap=96)).events
    assert [n >> 8 for n in struct.unpack("<2I", segment[8:])] == [70_200, ip_length]


def test_other_protocols_are_filtered_and_broken_headers_rejected():
    ip = ip_bytes(V4[0])
    others = [ethernet(ip_bytes(packet, bytes(8), protocol=17)) for packet in (V4[0], V6[0])]
    others.append(MACS + b"\x08\x06" + bytes(28))
    broken = [b"\x44" + ip[1:], ip[:32] + b"\xf0" + ip[33:], ip[:32] + b"\x40" + ip[33:]]
    read = Read(pcap([(0, frame) for frame in [*others, *map(ethernet, broken)]]))
    assert (read.events, read.filtered) == ([], 3)
    assert [reason.split()[1] for reason in read.reasons] == ["IP", "TCP", "TCP"]


def test_pcapng_interfaces_and_sections_each_have_their_own_link_clock_and_byte_order():
    packet = client(1000.5, "S", 1)
    ip = ip_bytes(packet)
    old_block = block(2, struct.pack(">HH4I", 0, 9, 0, 10005, len(ip), len(ip)) + ip, ">")
    blocks = [
        section() + interface(resolution=9) + interface(RAW, resolution=0x81, offset=1000),
        packet_block(packet.time * 1000 + 999, ethernet(ip)) + block(5, bytes(20)),
        packet_block(1, ip, 1) + interface(147) + packet_block(1, ip, 2),
        block(3, struct.pack("<I", len(ip)) + ip) + packet_block(2**64 - 1, ip, 1),
        section(">") + interface(RAW, ">", resolution=1) + old_block,
    ]
    read = Read(b"".join(blocks))
    assert (read.events, read.filtered) == (expected([packet] * 3), 1)
    assert ["has no time" in reason for reason in read.reasons] == [True, True]
    assert read.warnings == ["file0: link type 147 is not supported; its packets count as filtered"]


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_a_capture_cut_anywhere_gives_its_whole_packets_and_a_warning(container):
    frames = frames_of(V4[:2])
    data, ends = container(frames), [len(container(frames[:count])) for count in (0, 1, 2)]
    for size in range(len(data) + 1):
        read = Read(data[:size])
        assert read.events == expected(V4[: (size >= ends[1]) + (size >= ends[2])])
        between_records = size in (0, *ends) or data[:size] == section()
        assert ["cut off" in warning for warning in read.warnings] == [True] * (not between_records)


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_a_growing_capture_is_taken_up_where_it_stopped(container):
    data = container(frames_of(PACKETS))
    (early,), (whole,) = opened(data[:700]), opened(data)
    (first,) = early.blocks(1 << 16, growing=True)
    rest = Read(whole, start=first.stop)
    assert (early.warnings, early.rank) == ([], whole.rank)
    assert list(first.records().positions) + rest.positions == Read(data).positions


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"203.0.113.7 - - [01/Jan/2026", "not a pcap or pcapng capture"),
        (pcap([], link=147), "link type 147 is not supported"),
        (pcap([(0, bytes(4))]) + b"\xff" * 16, "damaged at byte 44"),
        (section() + packet_block(0, bytes(4)), "damaged at byte 28"),
        (section() + interface(resolution=99), "impossible clock"),
    ],
    ids=["text", "link", "length", "interface", "clock"],
)
def test_what_cannot_be_read_is_refused_with_the_place_and_cause(data, message):
    with pytest.raises(InputError, match=f"file0: .*{message}"):
        Read(data)


@pytest.mark.parametrize("size", [8, 16, 96])
@pytest.mark.parametrize("packet", [V4[4], V6[4]], ids=["ipv4", "ipv6"])
def test_fragments_in_any_order_are_one_packet_at_the_time_of_the_last(packet, size):
    pieces = fragments(packet, size)
    random.Random(size).shuffle(pieces)
    frames = list(enumerate([pieces[0], *pieces]))
    read = Read(pcap(frames, RAW), block_bytes=64)
    assert read.events == expected([replace(packet, time=len(pieces))])
    assert read.filtered == len(pieces)


def test_fragments_are_joined_across_rotated_files_even_if_only_the_last_is_read():
    frames = [(1000 * n, piece) for n, piece in enumerate(fragments(V4[4], 56))]
    files = [pcap(part, RAW) for part in (frames[3:], frames[:1], frames[1:3])]
    whole = expected([replace(V4[4], time=3000)])
    assert Read(*files).events == Read(*files, only=slice(2, 3)).events == whole
    assert Read(*reversed(opened(*files))).events == whole


def test_a_datagram_that_lacks_a_fragment_or_waits_too_long_gives_no_packet():
    first, middle, last = fragments(V4[4], 80)
    assert Read(pcap([(0, first), (1, last)], RAW)).events == []
    for wait, count in [(300 * SECOND, 1), (300 * SECOND + 1, 0)]:
        early, late = [(0, first), (1, middle)], [(wait, last)]
        assert len(Read(pcap(early + late, RAW)).events) == count
        assert len(Read(pcap(early, RAW), pcap(late, RAW)).events) == count


def test_files_that_were_rotated_within_a_second_are_ranked_by_time():
    files = [pcap(frames_of([packet])) for packet in V4]
    assert [file.name for file in opened(*files)] == [f"file{n}" for n in range(8)]


def test_damaged_captures_are_read_or_refused_and_every_packet_is_accounted_for():
    chance = random.Random(0)
    frames = [(0, wrap(ip_bytes(p))) for link, wrap in LINKS.values() if link == 1 for p in V6[:1]]
    frames += [(0, ethernet(piece)) for p in (V4[3], V6[3]) for piece in fragments(p, 48)]
    outcomes = set()
    for _ in range(400):
        data = bytearray(chance.choice([pcap, pcapng])(frames))
        for _ in range(chance.randint(1, 12)):
            data[chance.randrange(4, len(data))] = chance.choice([0, 255, chance.randrange(256)])
        try:
            read = Read(bytes(data))
        except InputError:
            outcomes.add("refused")
        else:
            assert len(read.events) + read.filtered + len(read.reasons) == len(read.sent) // 96
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def records_of(values):
    ends = np.cumsum([len(value) for value in values])
    starts = ends - [len(value) for value in values]
    return Records(pa.py_buffer(b"".join(values)), starts, ends, np.arange(len(values)))


def test_records_of_version_1_are_read_and_others_rejected():
    stored = (Path(captures.__file__).parent / "stored/packet-record-v1/records.bin").read_bytes()
    values = [stored[at : at + 80] for at in range(0, len(stored), 80)]
    foreign = [b"{}\n", values[0][:-1] + b"\2"]
    decoded = decoder_for(None, SETTINGS, ()).decode(records_of(foreign + values), 0)
    columns = decoded.events.select(["time", "key", "segment"]).to_pydict()
    assert list(zip(*columns.values(), strict=True)) == expected(PACKETS)
    assert decoded.rejects.column("record").to_pylist() == foreign


def table_of(packets, *changes):
    rows = [
        {"time": p.time, "src_ip": p.source[0], "src_port": p.source[1], "dst_ip": p.target[0]}
        | {"dst_port": p.target[1], "seq": p.seq, "ack": p.ack, "payload_length": p.payload}
        | {"flags": sum(FLAGS[letter] for letter in p.flags)}
        for p in packets
    ]
    table = pa.Table.from_pylist(rows + [rows[0] | change for change in changes])
    return table.set_column(0, "time", table["time"].cast(pa.timestamp("us")))


def test_a_table_of_header_fields_gives_the_events_of_the_capture():
    bad = {"src_ip": "host"}, {"dst_ip": "::1"}, {"src_port": 65536}, {"seq": None}, {"time": None}
    reader = table_of(PACKETS, *bad).to_reader(5)
    read = Read(PacketTable(reader, "table", SETTINGS), block_bytes=200)
    assert (read.events, read.positions) == (expected(PACKETS), list(range(16)))
    assert len(read.reasons) == len(bad)
    with pytest.raises(InputError, match="lacks seq"):
        PacketTable(table_of(V4).drop_columns("seq").to_reader(), "table", SETTINGS)


@pytest.mark.parametrize(("name", "value"), [("src_ip", b"\xc0\0\2\1"), ("seq", "one")])
def test_a_table_with_a_column_of_the_wrong_type_is_refused_by_its_name(name, value):
    table = table_of(V4)
    table = table.drop_columns(name).append_column(name, [[value] * len(table)])
    with pytest.raises(InputError, match=f"{name!r} must hold"):
        PacketTable(table.to_reader(), "table", SETTINGS)
