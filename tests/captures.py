"""Makes packets, frames and capture files for tests.

`write_capture(path, traffic(100))` is a capture of a hundred connections, and
`packet_events(traffic(100))` the same packets as an event batch.
"""

import io
import random
import struct
from dataclasses import dataclass, replace
from ipaddress import ip_address

from streamgom.formats.packets.decoder import PacketBlock, PacketDecoder
from streamgom.formats.packets.framing import CaptureFraming
from streamgom.formats.packets.selection import PacketSelection
from streamgom.model.arrays import concat

SECOND = 1_000_000
CLIENT, SERVER = ("192.0.2.9", 50000), ("192.0.2.1", 7000)
FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16}
ETHERNET, LOOPBACK, RAW, COOKED, COOKED_2 = 1, 0, 101, 113, 276
#: What payloads are made of, so that a test can look for it.
SECRET = b"hush"


@dataclass(frozen=True)
class Packet:
    time: int  # microseconds
    source: tuple[str, int]
    target: tuple[str, int]
    flags: str
    seq: int
    ack: int = 0
    payload: int = 0
    window: int = 1000
    vlans: tuple[int, ...] = ()

    @property
    def ipv6(self):
        return ":" in self.source[0]

    @property
    def ip_length(self):
        return (60 if self.ipv6 else 40) + self.payload


def client(seconds, flags, seq, ack=0, payload=0, **more):
    return Packet(round(seconds * SECOND), CLIENT, SERVER, flags, seq, ack, payload, **more)


def server(seconds, flags, seq, ack=0, payload=0, **more):
    return Packet(round(seconds * SECOND), SERVER, CLIENT, flags, seq, ack, payload, **more)


def between(packets, client_end, server_end):
    """The packets of `client` and `server`, between other endpoints."""
    ends = {CLIENT: client_end, SERVER: server_end}
    return [replace(p, source=ends[p.source], target=ends[p.target]) for p in packets]


def exchange(start=0, request=100, response=200, c=1000, s=5000):
    """A whole connection in eight packets, a millisecond apart."""
    sent, answered = c + 1 + request, s + 1 + response
    steps = [
        (client, "S", c),
        (server, "SA", s, c + 1),
        (client, "A", c + 1, s + 1),
        (client, "PA", c + 1, s + 1, request),
        (server, "PA", s + 1, sent, response),
        (client, "FA", sent, answered),
        (server, "FA", answered, sent + 1),
        (client, "A", sent + 1, answered + 1),
    ]
    return [side(start + number / 1000, *rest) for number, (side, *rest) in enumerate(steps)]


def traffic(connections, seed=0, start=1_767_225_600, seconds=3600):
    """Packets in time order. Ports are reused, and some connections lose packets or never close."""
    chance, packets = random.Random(seed), []
    for _ in range(connections):
        sizes = chance.randint(1, 400), chance.randint(1, 1400)
        numbers = chance.getrandbits(32), chance.getrandbits(32)
        whole = exchange(start + chance.uniform(0, seconds), *sizes, *numbers)
        kept = chance.choice([whole] * 5 + [whole[:1], whole[:5], whole[3:], whole[:4] + whole[5:]])
        network = chance.choice(["198.51.100.", "198.51.100.", "2001:db8::"])
        client_end = f"{network}{chance.randint(10, 19)}", chance.randint(50000, 50003)
        packets += between(kept, client_end, (f"{network}1", chance.choice([22, 80, 443, 7000])))
    return sorted(packets, key=lambda packet: packet.time)


def tcp_bytes(packet):
    numbers = packet.source[1], packet.target[1], packet.seq % 2**32, packet.ack % 2**32
    flags = sum(FLAGS[letter] for letter in packet.flags)
    header = struct.pack(">HHIIBBHHH", *numbers, 5 << 4, flags, packet.window, 0, 0)
    return header + (SECRET * (packet.payload // 4 + 1))[: packet.payload]


def ip_bytes(packet, body=None, protocol=6, fragment=0, number=0):
    """`body` is the packet's TCP segment unless it is given."""
    body = tcp_bytes(packet) if body is None else body
    addresses = b"".join(ip_address(end[0]).packed for end in (packet.source, packet.target))
    if packet.ipv6:
        return struct.pack(">IHBB", 6 << 28, len(body), protocol, 64) + addresses + body
    header = struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(body), number, fragment, 64, protocol, 0)
    return header + addresses + body


def fragments(packet, size, number=7):
    """The packet as IP fragments that each carry `size` bytes."""
    whole, pieces = tcp_bytes(packet), []
    for offset in range(0, len(whole), size):
        piece, more = whole[offset : offset + size], offset + size < len(whole)
        if packet.ipv6:
            header = struct.pack(">BBHI", 6, 0, offset | more, number)
            pieces.append(ip_bytes(packet, header + piece, protocol=44))
        else:
            pieces.append(ip_bytes(packet, piece, 6, more << 13 | offset // 8, number))
    return pieces


def ether_type(ip):
    return b"\x86\xdd" if ip[0] >> 4 == 6 else b"\x08\x00"


def ethernet(ip, vlans=()):
    tags = b"".join(struct.pack(">HH", 0x8100, vlan) for vlan in vlans)
    return b"\2" * 12 + tags + ether_type(ip) + ip


def frames_of(packets):
    """Pairs of a time and an Ethernet frame."""
    return [(packet.time, ethernet(ip_bytes(packet), packet.vlans)) for packet in packets]


def pcap(frames, link=ETHERNET, order="<", nanoseconds=False, snap=262_144):
    magic, scale = (0xA1B23C4D, 1000) if nanoseconds else (0xA1B2C3D4, 1)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for time, frame in frames:
        lengths = min(len(frame), snap), len(frame)
        parts += [struct.pack(order + "4I", time // SECOND, time % SECOND * scale, *lengths)]
        parts += [frame[:snap]]
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=ETHERNET, order="<", resolution=None, offset=None):
    options = b"" if resolution is None else struct.pack(order + "HHB3x", 9, 1, resolution)
    options += b"" if offset is None else struct.pack(order + "HHq", 14, 8, offset)
    return block(1, struct.pack(order + "HHI", link, 0, 0) + options, order)


def packet_block(ticks, frame, number=0, order="<"):
    fields = number, ticks >> 32, ticks % 2**32, len(frame), len(frame)
    return block(6, struct.pack(order + "5I", *fields) + frame, order)


def pcapng(frames, link=ETHERNET, order="<"):
    blocks = [packet_block(time, frame, order=order) for time, frame in frames]
    return b"".join([section(order), interface(link, order), *blocks])


def write_capture(path, packets):
    path.write_bytes(pcap(frames_of(packets)))
    return path


def packet_events(packets, source=0, by_vlan=False):
    """The packets, of which there is at least one, as an event batch."""
    return frame_events(frames_of(packets), PacketSelection(by_vlan), source)


def frame_events(frames, selection, source=0):
    runs = CaptureFraming(io.BytesIO(pcap(frames)), "generated", selection).runs(1 << 20)
    decoder = PacketDecoder(selection)
    blocks = (PacketBlock(r.packets, r.positions, r.stop, 0, decoder, source) for r in runs)
    return concat([block.decode().events for block in blocks])
