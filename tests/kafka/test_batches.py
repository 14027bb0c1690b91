"""The batch kernel against aiokafka's plain Python codec, and against damage."""

import random
import struct
import time

import lz4.frame
import numpy as np
import pyarrow as pa
import pytest
from aiokafka import TopicPartition
from aiokafka.record._crc32c import crc
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy, _DefaultRecordBatchPy
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from streamgom.errors import StateError
from streamgom.kafka import _batches
from streamgom.kafka.batches import Fetched, pack
from streamgom.kafka.codecs import RANGE_BYTES, decompress
from streamgom.model.stamps import StampKind, data_stamps, stamp

PARTITION = TopicPartition("log", 3)


def rows_of(fetched):
    return [row for each in fetched.ranges() for row in _rows_of(*each[1:])]


def _rows_of(records, stamps):
    data = records.data.to_pybytes()
    values = [data[start:end] for start, end in zip(records.starts, records.ends, strict=True)]
    stamps = [None] * len(values) if stamps is None else stamps.to_pylist()
    return list(zip(records.positions.tolist(), values, stamps, strict=True))


def packed(values, batch_bytes, codec="lz4"):
    """The values as batches, and the stamps that they should carry."""
    layouts = [b"", b"columns " * 20]
    rows = np.arange(len(values))
    batches = pack(
        pa.array(values, pa.binary()),
        data_stamps(9, 100, rows * 2, rows * 3),
        rows % 2,
        layouts,
        batch_bytes,
        int(time.time() * 1000),
        codec,
    )
    return batches, [stamp(StampKind.DATA, 9, 100 + i, i * 2, i * 3, layouts[i % 2]) for i in rows]


def built(values, codec=0):
    builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 1 << 20)
    for offset, value in enumerate(values):
        builder.append(offset, 1000 + offset, b"key", value, [("streamgom", b"stamp")])
    return bytes(builder.build())


@pytest.mark.parametrize("codec", [0, 3])
def test_keys_timestamps_and_headers_are_given_on_request(codec):
    builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 1 << 20)
    builder.append(0, 5000, b"skipped", b"", [])
    builder.append(1, 4000, b"ann", b"x" * 200, [("who", b"first"), ("who", b"last")])
    builder.append(2, 7000, None, None, [("who", None), ("whom", b"other")])
    created = bytes(builder.build())
    # The broker stamps a batch by setting a flag and its latest time.
    checked = bytes([0, created[22] | 8]) + created[23:35] + (9000).to_bytes(8) + created[43:]
    appended = (3).to_bytes(8) + created[8:17] + crc(checked).to_bytes(4) + checked
    names = "kafka:key", "kafka:timestamp", "kafka:header:who"

    [(_, records, _)] = Fetched(PARTITION, 1, created + appended, []).ranges(names)

    keys, times, headers = records.metadata.select(names).columns
    assert keys.to_pylist() == [b"ann", None, b"skipped", b"ann", None]
    assert times.cast(pa.int64()).to_pylist() == [4 * 10**6, 7 * 10**6, *[9 * 10**6] * 3]
    assert headers.to_pylist() == [b"last", None, None, b"last", None]
    assert records.take(slice(2, 3)).metadata["kafka:key"].to_pylist() == [b"skipped"]


def test_crc32c_equals_the_plain_one_at_every_length():
    data = random.Random(0).randbytes(70)
    assert _batches.crc32c(b"123456789") == 0xE3069283
    assert all(_batches.crc32c(data[1:stop]) == crc(data[1:stop]) for stop in range(1, 70))


def test_packed_batches_decode_plainly_and_respect_the_limit():
    values = [b"x" * size for size in [*range(200), 5_000, 0]]
    batches, stamps = packed(values, batch_bytes=4_000)
    decoded = [_DefaultRecordBatchPy(batch.to_bytes()) for batch in batches]
    assert all(batch.validate_crc() for batch in decoded)
    groups = [[(record.value, record.headers) for record in batch] for batch in decoded]
    assert [row for group in groups for row in group] == [
        (value, [("streamgom", each)]) for value, each in zip(values, stamps, strict=True)
    ]
    assert all(len(group) == 1 or sum(len(row[0]) for row in group) <= 4_000 for group in groups)


def test_a_cut_off_last_batch_is_left_for_the_next_fetch():
    whole = built([b"a", b"b"])
    for cut in range(len(whole)):
        fetched = Fetched(PARTITION, 1, whole + whole[:cut], [])
        assert (rows_of(fetched), fetched.next_offset) == ([(1, b"b", b"stamp")], 2)


@pytest.mark.parametrize("codec", [3, 4])
def test_a_fetch_that_is_huge_when_decompressed_comes_in_bounded_ranges(codec):
    value, count = b"x" * (RANGE_BYTES // 20), 50
    batch = built([value], codec)
    # Every other offset is a gap, as after compaction.
    raw = b"".join(struct.pack(">q", 2 * n) + batch[8:] for n in range(count))
    ranges = list(Fetched(PARTITION, 0, raw, []).ranges())
    assert [each.stop for each in ranges] == [38, 76, 99]
    assert all(each.records.data.size <= RANGE_BYTES for each in ranges)
    rows = [row for each in ranges for row in _rows_of(*each[1:])]
    assert rows == [(2 * n, value, b"stamp") for n in range(count)]


def read_lz4(frame):
    data, _, _ = decompress(frame, np.array([3]), np.array([0]), np.array([len(frame)]))
    return data.to_pybytes()


@pytest.mark.parametrize("lost", [1, 5, 100])
def test_a_frame_that_is_cut_short_is_an_error(lost):
    frame = lz4.frame.compress(random.Random(0).randbytes(1000) * 200)
    with pytest.raises(ValueError, match="Truncated"):
        read_lz4(frame[:-lost])


def test_one_batch_may_be_larger_than_a_piece():
    assert read_lz4(lz4.frame.compress(bytes(2 * RANGE_BYTES))) == bytes(2 * RANGE_BYTES)


def test_a_flipped_bit_fails_the_checksum():
    raw = bytearray(built([b"value"]))
    raw[-9] ^= 1
    with pytest.raises(StateError, match=r"log partition 3.*checksum"):
        rows_of(Fetched(PARTITION, 0, bytes(raw), []))


@pytest.mark.parametrize("codec", range(5))
def test_damage_under_a_valid_checksum_is_refused_or_stays_in_bounds(codec):
    rng = random.Random(codec)
    refused = 0
    sound = built([b"some value " * 4] * 5, codec)
    for _ in range(400):
        raw = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            raw[rng.randrange(57, len(raw))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF])
        struct.pack_into(">I", raw, 17, _batches.crc32c(bytes(raw[21:])))
        try:
            [(_, records, _)] = Fetched(PARTITION, 0, bytes(raw), []).ranges()
        except StateError:
            refused += 1
        else:
            assert (records.starts >= 0).all() and (records.ends <= records.data.size).all()
    assert refused > 50


def test_the_old_message_format_is_named():
    builder = LegacyRecordBatchBuilder(1, 0, 1 << 20)
    builder.append(0, 1000, None, b"an old record " * 10)
    with pytest.raises(StateError, match="message format"):
        rows_of(Fetched(PARTITION, 0, bytes(builder.build()), []))
