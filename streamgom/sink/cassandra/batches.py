"""Inserts and deletes as small unlogged batches, each for one set of replicas.

A request costs the driver as much CPU as a hundred rows cost everything else, and binding a value
costs it more than encoding one. So rows share requests, and the bodies of those are cut from
bytes that are laid out a column at a time, as section 4.1.7 of the native protocol (v4) has them.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from cassandra.metadata import Murmur3Token, murmur3
from cassandra.protocol import BatchMessage
from cassandra.query import BatchStatement, BatchType

from streamgom.model.arrays import as_arrow, as_numpy, offsets_of
from streamgom.model.events import Int64s

#: The server warns of an unlogged batch that has more partitions, or more bytes.
MAX_ROWS = 10
MAX_BYTES = 5 * 1024
#: The server counts timestamps and deletion times too, which a request does not carry.
_ROW_OVERHEAD = 64
#: Limits on a batch for one partition, which is one mutation, and counts its rows in two bytes.
_PARTITION_BYTES, _PARTITION_ROWS = 8 << 20, 65_535


class FramedBatch(BatchStatement):  # type: ignore[misc]
    def __init__(self, count: int, body: memoryview, keyspace: str, routing_key: bytes) -> None:
        super().__init__(BatchType.UNLOGGED)
        self.count, self.body = count, body
        self.keyspace, self.routing_key = keyspace, routing_key

    def __len__(self) -> int:
        # The driver does not route a statement that is false, as an empty batch is.
        return self.count


class _FramedMessage(BatchMessage):  # type: ignore[misc]
    def send_body(self, file: BinaryIO, protocol_version: int) -> None:
        file.write(struct.pack(">BH", self.batch_type.value, self.queries.count))
        file.write(self.queries.body)
        file.write(struct.pack(">HB", self.consistency_level, 0))


def use_framed_body(request: Any) -> None:
    """A request listener, which the driver calls just before it sends."""
    if isinstance(request.query, FramedBatch):
        level = request.message.consistency_level
        request.message = _FramedMessage(BatchType.UNLOGGED, request.query, level)


def fixed(values: npt.NDArray[Any], layout: str) -> pa.Array:
    """Numbers as the protocol has them: `>i8` for a bigint or a timestamp, `>i4` for an int."""
    data = values.astype(layout)
    offsets = pa.py_buffer(np.arange(len(data) + 1) * data.itemsize)
    return pa.Array.from_buffers(pa.large_binary(), len(data), [None, offsets, pa.py_buffer(data)])


@dataclass(frozen=True)
class Requests:
    """Prepared statements with their values, as the bytes that a batch has for each."""

    framed: pa.Array
    routing_keys: pa.Array

    @classmethod
    def of(
        cls, statement: Any, values: Sequence[pa.Array], partition_key: Sequence[pa.Array]
    ) -> "Requests":
        """A null is written as an empty value, since it would be a tombstone."""
        head = struct.pack(">BH", 1, len(statement.query_id)) + statement.query_id
        parts = [_constant(head + struct.pack(">H", len(values)))]
        for column in map(_as_bytes, values):
            parts += [fixed(as_numpy(pc.binary_length(column)), ">i4"), column]
        return cls(_concatenate(parts), _routing_keys(list(map(_as_bytes, partition_key))))

    @classmethod
    def concat(cls, parts: Sequence["Requests"]) -> "Requests":
        framed = pa.concat_arrays([part.framed for part in parts])
        return cls(framed, pa.concat_arrays([part.routing_keys for part in parts]))

    def filter(self, kept: pa.Array) -> "Requests":
        return Requests(self.framed.filter(kept), self.routing_keys.filter(kept))


def batches(
    requests: Requests, keyspace: str, token_map: Any, max_rows: int, whole_partitions: bool
) -> Iterator[FramedBatch]:
    """With `whole_partitions` a partition is in one batch, of which a reader sees all or none."""
    if not len(keys := requests.routing_keys):
        return
    groups = replica_groups(keys, token_map, keyspace)
    partitions = as_numpy(pc.dictionary_encode(keys).indices) if whole_partitions else groups
    order = np.lexsort((partitions, groups))
    framed = requests.framed.take(as_arrow(order))
    offsets = np.frombuffer(framed.buffers()[1], np.int64, len(framed) + 1)
    data = memoryview(framed.buffers()[2])
    stops = _batch_stops(np.diff(offsets), groups[order], max_rows)
    if whole_partitions:
        stops = _at_partitions(stops, partitions[order], offsets)
    first = 0
    while first < len(order):
        stop = int(stops[first])
        body = data[offsets[first] : offsets[stop]]
        yield FramedBatch(stop - first, body, keyspace, keys[order[first]].as_py())
        first = stop


def replica_groups(keys: pa.Array, token_map: Any, keyspace: str) -> Int64s:
    """A number for each partition key, which is the same where the replicas are."""
    if token_map is None or token_map.token_class is not Murmur3Token:
        return np.zeros(len(keys), np.int64)
    numbers: dict[frozenset[Any], int] = {}
    replicas = [frozenset(token_map.get_replicas(keyspace, token)) for token in token_map.ring]
    range_groups = np.array([numbers.setdefault(nodes, len(numbers)) for nodes in replicas])
    if len(numbers) <= 1:
        return np.zeros(len(keys), np.int64)
    distinct = pc.dictionary_encode(keys)
    tokens = np.fromiter(map(murmur3, distinct.dictionary.to_pylist()), np.int64)
    ranges = np.searchsorted([token.value for token in token_map.ring], tokens) % len(replicas)
    groups: Int64s = range_groups[ranges][as_numpy(distinct.indices)]
    return groups


def _batch_stops(sizes: Int64s, groups: Int64s, max_rows: int) -> Int64s:
    """Where a batch would end that began at each row. A large row goes alone, which is allowed."""
    rows, ends = np.arange(len(sizes)), offsets_of(sizes + _ROW_OVERHEAD)
    fitting = np.searchsorted(ends, ends[:-1] + MAX_BYTES, "right") - 1
    alike = np.searchsorted(groups, groups, "right")
    return np.clip(np.minimum(fitting, alike), rows + 1, rows + max_rows)


def _at_partitions(stops: Int64s, partitions: Int64s, offsets: Int64s) -> Int64s:
    """Move each stop back to a partition's end, or on to that of the batch's only partition."""
    rows = np.arange(len(stops))
    bounds = np.flatnonzero(np.diff(partitions, prepend=-1, append=-1))
    back = bounds[np.searchsorted(bounds, stops, "right") - 1]
    fitting = np.searchsorted(offsets, offsets[:-1] + _PARTITION_BYTES, "right") - 1
    on = np.minimum(bounds[np.searchsorted(bounds, rows, "right")], fitting)
    return np.where(back > rows, back, np.clip(on, rows + 1, rows + _PARTITION_ROWS))


def _as_bytes(column: pa.Array) -> pa.Array:
    column = column.cast(pa.large_binary())
    return pc.coalesce(column, _constant(b"")) if column.null_count else column


def _routing_keys(columns: Sequence[pa.Array]) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    parts = []
    for column in columns:
        parts += [fixed(as_numpy(pc.binary_length(column)), ">u2"), column, _constant(b"\0")]
    return _concatenate(parts)


def _concatenate(parts: Sequence[Any]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _constant(b""))


def _constant(value: bytes) -> pa.Scalar:
    buffers = [None, pa.py_buffer(np.array([0, len(value)], np.int64)), pa.py_buffer(value)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)[0]
