"""What is fuzzed. A target takes any bytes, and may raise only what bad input should raise.

The test suite runs the same targets on seeded mutations, without a sanitizer.
"""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from aiokafka import TopicPartition
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from fuzz import avro, protobuf, schemas
from streamgom.config.flows import PROTOCOLS, FlowSettings
from streamgom.config.input import InputSettings
from streamgom.errors import InputError, StateError
from streamgom.formats.decoders import decoder_for
from streamgom.formats.files import open_files
from streamgom.formats.packets._dissect import scan
from streamgom.formats.packets.decoder import PacketBlock, PacketDecoder
from streamgom.formats.packets.framing import LINK_TYPES, LONGEST_RECORD
from streamgom.formats.packets.packet import allocate
from streamgom.formats.packets.selection import PacketSelection
from streamgom.jobs.flows import Flows
from streamgom.kafka._batches import crc32c
from streamgom.kafka.batches import Fetched
from streamgom.model.events import EARLIEST, LATEST, Field
from streamgom.model.records import Records
from streamgom.model.stamps import HEADER
from streamgom.sources.stored import Stored
from tests import captures, wrappings
from tests.formats import samples
from tests.formats.reading import WEB, as_records

FIELDS = (*WEB, Field("money", pa.decimal128(30, 4), "bytes"), Field("size", pa.float64(), "bytes"))
COLUMNS = ("client", "time", "path", "status", "bytes", "user_agent")
_PASTED = '$time_iso8601|$remote_addr "$request" [$upstream_addr] $http_user_agent $status'
_PCAP = InputSettings(format="pcap", by_vlan=True)
#: The first byte of an input chooses among these.
SETTINGS = (
    InputSettings(),
    InputSettings(trusted_proxies=("10.0.0.0/8", "fd00::/8"), key=("client", "user_agent")),
    InputSettings(where=("status < 400", "path ~ a"), order="bytes", timezone="Europe/Paris"),
    InputSettings(format=_PASTED),
    InputSettings(columns=COLUMNS),
    InputSettings(columns=COLUMNS, delimiter=";", decimal=",", time_format="%d/%m/%Y"),
    InputSettings(columns=COLUMNS, time_format="excel"),
    InputSettings(format="worldcup98"),
    _PCAP,
)
_EVENTS = samples.requests(2)
_ROWS = (
    '192.0.2.1,2026-01-15T00:00:00.5+01:00,"/a,""b""",200,"1,234.50",caf\xe9',
    "::ffff:192.0.2.1;15/01/2026 1:02 PM;/;200;(1.234,5);A",
    "[2001:db8::5]:80,46037.25,/,200,1e3,A",
    '2026-01-15T00:00:00Z|192.0.2.1 "GET /a HTTP/1.1" [a:1, b:2] A b 200',
)
_METADATA = "kafka:key", "kafka:timestamp", "kafka:header:other"
_WORLD_CUP = struct.pack(">4I4B", 898_000_000, 7, 8, 9, 0, 2, 1, 1)


def check(decoded):
    decoded.events.validate(full=True)
    decoded.rejects.validate(full=True)
    assert all(EARLIEST <= time <= LATEST for time in decoded.events["time"].to_pylist())
    assert all(decoded.events["key"].to_pylist())
    events = [
        {name: value for name, value in event.items() if value is not None and name != "position"}
        for event in decoded.events.to_pylist()
    ]
    return events, decoded.rejects["reason"].to_pylist(), decoded.filtered


@cache
def _decoder(number):
    return decoder_for(None, SETTINGS[number], FIELDS)


def _with_room(record):
    """The record twice, and after it the bytes that the scanner's short cut needs to be tried."""
    padded = as_records([record, record, (record + b'" }\n' * 16)[:64]])
    return Records(padded.data, padded.starts[:2], padded.ends[:2], padded.positions[:2])


def records(data):
    """A record's outcome does not depend on its neighbours."""
    decoder, record = _decoder(data[0] % len(SETTINGS)), data[1:]
    events, reasons, filtered = check(decoder.decode(as_records([record]), 0))
    assert len(events) + len(reasons) + filtered <= 1 or record.count(b"{") > 1 or b"]" in record
    twice = check(decoder.decode(as_records([record, record]), 0))
    assert twice == (events * 2, reasons * 2, filtered * 2)
    assert check(decoder.decode(_with_room(record), 0)) == twice


def framed(data):
    """Neither does that of one with a schema's id, whatever schemas its neighbours have."""
    decode, record = schemas.decoder(SETTINGS[data[0] % 3], FIELDS), data[1:]
    alone, others = check(decode(as_records([record]))), [s[1:] for s in schemas.framed_seeds()]
    before = check(decode(as_records(others)))
    together = tuple(a + b for a, b in zip(before, alone, strict=True))
    assert check(decode(as_records([*others, record]))) == together


def _batches():
    first, second = samples.lines("caddy", _EVENTS)
    inner = samples.ENVELOPES["otlp"](samples.lines("combined", _EVENTS)[0])
    resource = '"resource":{"attributes":[{"key":"host","value":{"stringValue":"a"}}]}'
    otlp = f'{{"resourceLogs":[{{{resource},"scopeLogs":[{{"logRecords":[{inner}]}}]}}]}}'
    return [f'{{"records":[{first},{second}]}}', first + second, otlp]


def record_seeds():
    lines = [samples.lines(name, _EVENTS)[0] for name in samples.LINES]
    lines += [wrap(lines[1]) for wrap in samples.ENVELOPES.values()]
    seeds = [bytes([number]) + line.encode() for line in lines for number in range(3)]
    seeds += [bytes([number]) + row.encode() for row in _ROWS for number in range(3, 7)]
    seeds += [b"\0" + batch.encode() for batch in _batches()]
    [capture] = _open(capture_seeds()[0], _PCAP)
    packets = next(capture.blocks(1 << 20)).records()
    return [*seeds, b"\7" + _WORLD_CUP, b"\10" + packets.data[: packets.ends[0]].to_pybytes()]


def json_record(data):
    """What orjson reads, the scanner reads alike."""
    events, reasons, _ = check(_json_decoder().decode(as_records([data]), 0))
    assert check(_json_decoder().decode(_with_room(data), 0))[:2] == (events * 2, reasons * 2)
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        return
    if isinstance(parsed, dict):
        assert "the record is not valid JSON" not in reasons
        text = parsed.get("text")
        if events and isinstance(text, str) and text.strip() == text and text not in ("", "-"):
            assert events[0].get("text") == text or data.count(b'"text"') != 1


@cache
def _json_decoder():
    settings = InputSettings(format="json", key=("k",), time="t")
    return decoder_for(None, settings, [Field("text", pa.string(), "text")])


def json_seeds():
    return [
        rb'{"k":7,"x":[{"y":null},-1.5e3,true],"t":1768435200,"text":"a\"\u00e9\ud83d\ude00\n"}'
    ]


def _open(content, settings):
    stored = Stored("input", len(content), 0.0, partial(io.BytesIO, content))
    return open_files([stored], settings, FIELDS)


def _whole_and_in_pieces(settings, data):
    outcomes = []
    with suppress(InputError):
        for block_bytes in (1 << 16, 200):
            [file] = _open(data, settings)
            blocks = [check(block.decode()) for block in file.blocks(block_bytes)]
            outcomes.append([[x for block in blocks for x in block[part]] for part in (0, 1)])
        assert outcomes[0] == outcomes[1]


def file_seeds():
    header, objects = ",".join(COLUMNS), [orjson.loads(x) for x in samples.lines("caddy", _EVENTS)]
    texts = [
        "\n".join(samples.lines("combined", _EVENTS)),
        "\r\n".join([samples.IIS_FIELDS, *samples.lines("iis", _EVENTS)]),
        f'A title\n\n{header}\n{_ROWS[0]}\n192.0.2.1,2026-01-15,"a\nb",200,5,A\n',
        f"{header.replace(',', ';')}\n{_ROWS[1]}\n",
    ]
    line, prefix = samples.lines("combined", _EVENTS)[0], "2026-01-15T00:00:00Z stdout"
    texts += [*_batches(), f"{prefix} P {line[:40]}\n{prefix} F {line[40:]}\n"]
    seeds = [*map(str.encode, texts), orjson.dumps(objects, option=orjson.OPT_INDENT_2)]
    packed = [pa.compress(seeds[0], codec, asbytes=True) for codec in ("gzip", "zstd")]
    return [*seeds, *packed, _WORLD_CUP * 3]


def table_seeds():
    row = ("192.0.2.1", datetime(2026, 1, 15, tzinfo=UTC), "/a", 200, 1234.5, None)
    table = pa.Table.from_pylist([dict(zip(COLUMNS, row, strict=True))] * 2)
    sinks = [pa.BufferOutputStream() for _ in range(3)]
    writers = partial(pq.ParquetWriter, compression="none"), pa.ipc.new_file, pa.ipc.new_stream
    for sink, open_writer in zip(sinks, writers, strict=True):
        with open_writer(sink, table.schema) as writer:
            writer.write_table(table)
    return [sink.getvalue().to_pybytes() for sink in sinks]


def capture_seeds():
    packets = captures.exchange()
    frames = captures.frames_of(packets)
    pieces = [(0, captures.ethernet(ip, [7])) for ip in captures.fragments(packets[3], 48)]
    inside = [(0, captures.ethernet(wrappings.vxlan(frame[18:]))) for _, frame in pieces]
    fragmented = captures.pcap(pieces + inside, order=">")
    return [captures.pcap(frames), captures.pcapng(frames), fragmented]


_LINKS = sorted(LINK_TYPES)
_SELECTIONS = PacketSelection(), PacketSelection(True, True, PROTOCOLS, tunnel_depth=16)


def frame(data):
    """One frame, whose link type and settings the first two bytes choose. Gives its events."""
    link, choice = _LINKS[data[0] % len(_LINKS)], sum(data[1:2])
    selection, order = _SELECTIONS[choice & 1], "<>"[choice >> 1 & 1]
    # The frame ends where the buffer does, so that the sanitizer sees a read past it.
    record = captures.pcap([(0, data[2:] + bytes(choice >> 2))], link, order, snap=len(data[2:]))[
        24:
    ]
    packets, positions = allocate(1), np.zeros(1, np.int64)
    container = False, order == ">", LONGEST_RECORD, np.array([[link, 10**6, 0]])
    exact = memoryview(np.frombuffer(record, np.uint8).copy())
    reading = selection.wanted, selection.tunnel_depth
    assert scan(exact, len(record), *container, *reading, packets, positions)[0] == 1

    block = PacketBlock(packets, positions, 0, 0, PacketDecoder(selection), 0)
    decoded = block.decode()
    assert len(decoded.events) + len(decoded.rejects) + sum(decoded.filtered_by.values()) == 1
    assert check(block.decoder.decode(block.records(), 0)) == check(decoded)
    if len(decoded.events):
        _flows().result_keys(decoded.events["key"]).validate(full=True)
    return len(decoded.events)


@cache
def _flows():
    return Flows(FlowSettings(protocols=PROTOCOLS, by_tunnel=True))


def frame_seeds():
    packet = captures.exchange()[0]
    inner = captures.ip_bytes(packet), wrappings.over_udp(b"", 53, wrappings.OUTER_6)
    return [
        bytes([_LINKS.index(link), number]) + wrap(ip)
        for link, wrap in wrappings.WRAPPINGS.values()
        for number, ip in enumerate(inner)
    ]


def amount(data):
    """Whatever stands around a number, its digits are read as they are or not at all."""
    text = b'a;2026-01-15;"%b";"%b"' % (data.replace(b'"', b""), data[:8].replace(b'"', b""))
    events, _, _ = check(_amount_decoder().decode(as_records([text]), 0))
    if events and not set(b"eE") & set(data):
        digits = bytes(filter(b"0123456789".__contains__, data)).decode().strip("0")
        assert f"{events[0]['amount']:f}".replace(".", "").strip("-0") == digits


@cache
def _amount_decoder():
    settings = InputSettings(columns=("k", "t", "a", "s"), delimiter=";", key=("k",), time="t")
    fields = [Field("amount", pa.decimal128(30, 4), "a", required=True, nullable=False)]
    fields += [Field("marks", pa.int64(), "a", reads="marks")]
    return decoder_for(None, settings, [*fields, Field("side", pa.int64(), "s", reads="side")])


def amount_seeds():
    texts = "-$1,200.50", "(12.00 \u20ac)", "Rs.5 Cr.", "USD\u00a012.-", "\u22125 z\u0142", "Haben"
    return list(map(str.encode, texts))


def kafka_batch(data):
    """The checksum is made right, or hardly any mutation would get past it."""
    end = 12 + int.from_bytes(data[8:12])
    raw = data[:17] + crc32c(data[21:end]).to_bytes(4) + data[21:]
    with suppress(StateError):
        fetched = Fetched(TopicPartition("input", 0), 0, raw, [(1, 0)])
        for _, found, stamps in fetched.ranges(_METADATA):
            found.metadata.validate(full=True)
            assert len(found.metadata) == len(found)
            assert ((found.starts >= 0) & (found.starts <= found.ends)).all()
            assert (found.ends <= found.data.size).all()
            if stamps is not None:
                stamps.validate(full=True)


def kafka_seeds():
    def batch(codec):
        builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 20)
        builder.append(0, 0, b"key", b"value" * 30, [("other", None), (HEADER, b"stamp")])
        builder.append(1, 0, None, None, [])
        return bytes(builder.build())

    return [batch(0), batch(0) * 2, batch(1), batch(3)]


@dataclass(frozen=True)
class Target:
    #: Takes one byte or more.
    run: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]


TARGETS = {
    "records": Target(records, record_seeds),
    "json": Target(json_record, json_seeds),
    "files": Target(partial(_whole_and_in_pieces, SETTINGS[0]), file_seeds),
    "tables": Target(partial(_whole_and_in_pieces, SETTINGS[0]), table_seeds),
    "captures": Target(partial(_whole_and_in_pieces, _PCAP), capture_seeds),
    "frames": Target(frame, frame_seeds),
    "amounts": Target(amount, amount_seeds),
    "kafka": Target(kafka_batch, kafka_seeds),
}
#: Those that tests/records runs.
WITH_SCHEMAS = {
    "avro": Target(avro.record, avro.seeds),
    "protobuf": Target(protobuf.record, protobuf.seeds),
    "framed": Target(framed, schemas.framed_seeds),
    "containers": Target(partial(_whole_and_in_pieces, SETTINGS[0]), schemas.container_seeds),
}
ALL_TARGETS = TARGETS | WITH_SCHEMAS
