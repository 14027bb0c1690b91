"""A segment as the body of a shuffle record.

Every chunk makes a body for every reducer, so in steady traffic bodies are many and small. They are
packed a whole chunk at a time and unpacked a whole step at a time, with almost no cost a body.

A body is a `BodySummary` and an LZ4 block. That holds the Arrow schema, the keys, the lists'
lengths and the columns, list after list. All numbers are *runs*: a count, the least value, a width,
and each value less the least in that many bytes. Texts are a run of lengths and then their bytes.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import lz4.block
import numpy as np
import pyarrow as pa

from streamgom.model._coding import code_texts
from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_arrow, as_numpy, offsets_of, take, valid_mask
from streamgom.model.coding import CODED, with_used_entries
from streamgom.model.events import BEFORE_ALL, KEY, NEVER, POSITION, TIME, Hashes, Int64s, Mask
from streamgom.model.lists import Lists
from streamgom.shuffle._bodies import read_runs, write_runs
from streamgom.shuffle.frames import Bytes

#: An event's offset in its input partition. Left out where that is its `position`.
OFFSET = "kafka_offset"

_SUMMARY = struct.Struct("<3q")
_SCHEMA_SIZE = struct.Struct("<I")
_TEXTS = (pa.string(), pa.binary())

#: One part of the body of each share.
_Parts = Sequence[Bytes]


class BodySummary(NamedTuple):
    events: int
    #: No event has an earlier time, or a lower offset.
    earliest: int
    lowest_offset: int

    @classmethod
    def of(cls, body: Bytes) -> "BodySummary":
        return cls(*_SUMMARY.unpack_from(body))


class Window(NamedTuple):
    """A body's events from the time `since` up to `until`."""

    body: Bytes
    since: int = BEFORE_ALL
    until: int = NEVER


def offsets_in(rows: pa.RecordBatch) -> Int64s:
    return as_numpy(rows.column(OFFSET if OFFSET in rows.schema.names else POSITION))


def pack_bodies(segment: Lists, share_keys: Sequence[int]) -> tuple[list[bytes], int]:
    """A body for each share of so many keys, and about how many bytes all take when unpacked."""
    key_bounds = offsets_of(np.array(share_keys))
    rows, indices, bounds = segment.rows, segment.indices, segment.offsets[key_bounds]
    times = as_numpy(rows.column(TIME))
    fields = [pa.field(KEY, segment.keys.type)]
    parts = [
        *_write_texts(segment.keys, key_bounds),
        write_runs(np.diff(segment.offsets), None, key_bounds),
        write_runs(times, indices, bounds),
    ]
    unpacked_bytes = segment.keys.nbytes + 16 * len(segment) + 2 * times.nbytes
    for field, column in zip(rows.schema, rows.columns, strict=True):
        fields.append(field.with_type(pa.string()) if field.type == pa.string_view() else field)
        if field.name == TIME:
            continue
        valid = valid_mask(column)
        flags = valid.astype(np.int64) if column.null_count else np.broadcast_to(1, len(valid))
        parts.append(write_runs(flags, indices, bounds))
        if fields[-1].type in _TEXTS:
            codes, entries, entry_bounds, text_bytes = code_texts(column, valid, indices, bounds)
            parts += _write_texts(take(column, as_arrow(entries)), entry_bounds)
            parts.append(write_runs(codes, None, bounds))
            unpacked_bytes += text_bytes + 4 * len(column)
        else:
            parts += [write_runs(words, indices, bounds) for words in _words(column)]
            unpacked_bytes += column.type.byte_width * len(column)

    schema = pa.schema(fields).serialize()
    opening = _SCHEMA_SIZE.pack(len(schema)), schema
    earliest, lowest_offset = int(times.min()), int(offsets_in(rows).min())
    return [
        _SUMMARY.pack(events, earliest, lowest_offset)
        + lz4.block.compress(b"".join([*opening, *own]), "fast", acceleration=16)
        if events
        else b""
        for events, *own in zip(np.diff(bounds).tolist(), *parts, strict=True)
    ], unpacked_bytes


def unpack_bodies(
    windows: Sequence[Window], hashes: Hashes | None = None
) -> tuple[list[Lists], list[int]]:
    """Their lists end to end, ready for `join_lists`, and how many events each window had.

    Bodies with other columns, as when a chunk never shows some field, come apart. Given sorted
    `hashes`, it takes only their keys, and keeps no other key's text alive.
    """
    alike: dict[bytes, dict[int, Window]] = defaultdict(dict)
    for number, window in enumerate(windows):
        block = memoryview(lz4.block.decompress(memoryview(window.body)[_SUMMARY.size :]))
        stop = _SCHEMA_SIZE.size + _SCHEMA_SIZE.unpack_from(block)[0]
        alike[bytes(block[_SCHEMA_SIZE.size : stop])][number] = window._replace(body=block[stop:])
    segments, counts = [], np.zeros(len(windows), np.int64)
    for schema, numbered in alike.items():
        own = list(numbered.values())
        lists, counts[list(numbered)] = _unpack(_read_schema(schema), own, hashes)
        if len(lists):
            segments.append(lists)
    return segments, counts.tolist()


def _words(column: pa.Array) -> Iterator[Int64s]:
    """Every type but text takes one word or more, and each word is a run of its own."""
    width = column.type.byte_width // 8
    words = np.frombuffer(column.buffers()[1], np.int64, width * (column.offset + len(column)))
    return iter(words.reshape(-1, width)[column.offset :].T)


def _write_texts(texts: pa.Array, bounds: Int64s) -> list[_Parts]:
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    data = memoryview(data_buffer or b"")
    return [
        write_runs(np.diff(offsets).astype(np.int64), None, bounds),
        [data[start:stop] for start, stop in pairwise(offsets[bounds].tolist())],
    ]


@lru_cache(64)
def _read_schema(serialized: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(serialized))


def _unpack(
    schema: pa.Schema, windows: Sequence[Window], hashes: Hashes | None
) -> tuple[Lists, Int64s]:
    """The windows' lists end to end, and how many events each window has."""
    key, *fields = schema
    reader = _Reader([window.body for window in windows])
    keys, _ = reader.texts(key.type)
    offsets = offsets_of(reader.numbers()[0])
    times, bounds = reader.numbers()
    wanted = np.concatenate(
        [
            (times[start:stop] >= window.since) & (times[start:stop] < window.until)
            for window, (start, stop) in zip(windows, pairwise(bounds.tolist()), strict=True)
        ]
    )
    if hashes is not None:
        wanted &= np.repeat(are_among(hash_keys(keys), hashes), np.diff(offsets))
    kept = None if wanted.all() else wanted
    if kept is not None:
        places = offsets_of(kept)
        times, bounds, offsets = times[kept], places[bounds], places[offsets]
        filled = np.flatnonzero(np.diff(offsets))
        keys, offsets = take(keys, as_arrow(filled)), np.append(offsets[filled], len(times))
    columns = [as_arrow(times) if f.name == TIME else reader.column(f.type, kept) for f in fields]
    if hashes is not None:
        columns = [with_used_entries(c) if c.type == CODED else c for c in columns]
    rows = pa.record_batch(columns, schema.names[1:])
    return Lists(keys, hash_keys(keys), offsets, np.arange(len(times)), rows), np.diff(bounds)


def are_among(hashes: Hashes, ordered: Hashes) -> Mask:
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    found: Mask = ordered[np.searchsorted(ordered, hashes).clip(max=len(ordered) - 1)] == hashes
    return found


class _Reader:
    """Reads the same part of several bodies at once."""

    def __init__(self, bodies: Sequence[Bytes]) -> None:
        self._data = b"".join([*bodies, bytes(8)])
        self._places = offsets_of(np.array([len(body) for body in bodies]))[:-1]

    def numbers(self, kept: Mask | None = None) -> tuple[Int64s, Int64s]:
        return read_runs(self._data, self._places, kept)

    def texts(self, kind: pa.DataType) -> tuple[pa.Array, Int64s]:
        lengths, bounds = self.numbers()
        offsets = offsets_of(lengths)
        starts, data = self._places.tolist(), memoryview(self._data)
        self._places += np.diff(offsets[bounds])
        joined = b"".join(data[a:b] for a, b in zip(starts, self._places.tolist(), strict=True))
        # Unlike NumPy's, this cast refuses to wrap round.
        buffers = [*as_arrow(offsets).cast(pa.int32()).buffers(), pa.py_buffer(joined)]
        return pa.Array.from_buffers(kind, len(lengths), buffers), bounds

    def column(self, kind: pa.DataType, kept: Mask | None) -> pa.Array:
        flags, _ = self.numbers(kept)
        valid = None if flags.all() else flags.astype(bool)
        if kind in _TEXTS:
            entries, entry_bounds = self.texts(kind)
            codes, bounds = self.numbers(kept)
            codes += np.repeat(entry_bounds[:-1], np.diff(bounds))
            if kind != pa.string():
                return take(entries, as_arrow(codes, valid))
            # A job reads few of the values, so they stay coded until it does.
            return pa.DictionaryArray.from_arrays(as_arrow(codes.astype(np.int32), valid), entries)
        words = [self.numbers(kept)[0] for _ in range(kind.byte_width // 8)]
        validity, _ = as_arrow(words[0], valid).buffers()
        data = words[0] if len(words) == 1 else np.column_stack(words)
        return pa.Array.from_buffers(kind, len(flags), [validity, pa.py_buffer(data)])
