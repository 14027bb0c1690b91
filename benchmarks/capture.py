"""A generated capture of TCP connections that open, exchange data and close cleanly."""

import struct
from pathlib import Path

import numpy as np
import numpy.typing as npt

Numbers = npt.NDArray[np.int64]

PACKETS_PER_CONNECTION = 40
CONNECTIONS_PER_SECOND = 500
SNAP_LENGTH = 96

_START_US = 1_767_571_200_000_000  # 2026-01-05T00:00:00Z
_CLIENTS, _SERVERS = 0xC6120000, 0xCB007100  # 198.18.0.0/15 and 203.0.113.0/24
_HEADER_BYTES = 54
_BATCH_PACKETS = 250_000
_FIN, _SYN, _PSH, _ACK = 1, 2, 8, 16

#: Each kind of packet: whether the server sends it, its flags, and its payload's size.
_HANDSHAKE = [(0, _SYN, 0), (1, _SYN | _ACK, 0), (0, _ACK, 0)]
_EXCHANGE = [(0, _PSH | _ACK, 420), (1, _ACK, 1448), (1, _PSH | _ACK, 910), (0, _ACK, 0)]
_GOODBYE = [(0, _FIN | _ACK, 0), (1, _FIN | _ACK, 0), (0, _ACK, 0)]
_KINDS = np.array(_HANDSHAKE + _EXCHANGE + _GOODBYE)

#: A pcap record's header, then Ethernet, IPv4 and TCP, as (name, type, offset). The rest is zero.
_FIELDS = [
    *(("seconds", "<u4", 0), ("micros", "<u4", 4), ("captured", "<u4", 8), ("length", "<u4", 12)),
    *(("ether_type", ">u2", 28), ("ip_version", "u1", 30), ("ip_length", ">u2", 32)),
    *(("ttl", "u1", 38), ("protocol", "u1", 39), ("source", ">u4", 42), ("target", ">u4", 46)),
    *(("source_port", ">u2", 50), ("target_port", ">u2", 52), ("seq", ">u4", 54)),
    *(("ack", ">u4", 58), ("tcp_offset", "u1", 62), ("flags", "u1", 63), ("window", ">u2", 64)),
]
_RECORD = np.dtype(
    dict(zip(("names", "formats", "offsets"), zip(*_FIELDS, strict=True), strict=True))
    | {"itemsize": 16 + SNAP_LENGTH}
)


def write_capture(path: Path, packets: int) -> None:
    """No two connections share their addresses and ports, so every tool counts them alike."""
    columns = _packets(packets, np.random.default_rng(0))
    order = np.argsort(columns["time"], kind="stable")
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, SNAP_LENGTH, 1))
        for first in range(0, len(order), _BATCH_PACKETS):
            chosen = order[first : first + _BATCH_PACKETS]
            file.write(_records(**{name: values[chosen] for name, values in columns.items()}))
    partial.replace(path)


def _packets(packets: int, random: np.random.Generator) -> dict[str, Numbers]:
    """Connection after connection. Their lengths and the pauses in them have long tails."""
    count, fewest = max(packets // PACKETS_PER_CONNECTION, 1), len(_HANDSHAKE + _GOODBYE)
    weights = random.lognormal(0, 1.2, count)
    lengths = fewest + random.multinomial(max(packets - fewest * count, 0), weights / weights.sum())
    connection = np.repeat(np.arange(count), lengths)
    firsts = (np.cumsum(lengths) - lengths)[connection]

    def sum_before(values: Numbers) -> Numbers:
        sums = np.cumsum(values) - values
        return sums - sums[firsts]

    place = np.arange(len(connection)) - firsts
    left = lengths[connection] - place
    kind = np.select(
        [place < len(_HANDSHAKE), left <= len(_GOODBYE)],
        [place, len(_KINDS) - left],
        len(_HANDSHAKE) + (place - len(_HANDSHAKE)) % len(_EXCHANGE),
    )
    from_server, flags, payload = _KINDS[kind].T
    used = payload + (flags & (_SYN | _FIN) != 0)
    client_seq, server_seq = (
        random.integers(0, 1 << 32, count)[connection] + sum_before(used * (from_server == side))
        for side in (0, 1)
    )
    pauses = random.lognormal(np.log(30_000), 2.2, len(kind)).clip(1, 4e6).astype(np.int64)
    starts = random.integers(0, count * 1_000_000 // CONNECTIONS_PER_SECOND, count)
    return {
        "time": _START_US + starts[connection] + sum_before(pauses),
        "connection": connection,
        "kind": kind,
        "seq": np.where(from_server, server_seq, client_seq),
        "ack": np.where(from_server, client_seq, server_seq) * (flags != _SYN),
    }


def _records(
    time: Numbers, connection: Numbers, kind: Numbers, seq: Numbers, ack: Numbers
) -> bytes:
    from_server, flags, payload = _KINDS[kind].T
    client, client_port = _CLIENTS + 1 + connection % 20_011, 32_768 + connection % 28_001
    server, server_port = _SERVERS + 1 + connection % 200, 443
    captured = np.minimum(_HEADER_BYTES + payload, SNAP_LENGTH)
    values = {
        "seconds": time // 1_000_000,
        "micros": time % 1_000_000,
        "captured": captured,
        "length": _HEADER_BYTES + payload,
        "ip_length": 40 + payload,
        "source": np.where(from_server, server, client),
        "target": np.where(from_server, client, server),
        "source_port": np.where(from_server, server_port, client_port),
        "target_port": np.where(from_server, client_port, server_port),
        "seq": seq,
        "ack": ack,
        "flags": flags,
        "tcp_offset": 0x50,
        "window": 65_535,
        "ether_type": 0x0800,
        "ip_version": 0x45,
        "ttl": 64,
        "protocol": 6,
    }
    records = np.zeros(len(time), _RECORD)
    for name, value in values.items():
        records[name] = value
    rows = records.view(np.uint8).reshape(len(time), -1)
    return rows[np.arange(_RECORD.itemsize) < 16 + captured[:, None]].tobytes()
