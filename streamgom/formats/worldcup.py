"""The access logs of the 1998 World Cup site: binary records of 20 bytes, with no header."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.columnar.decoder import ColumnDecoder
from streamgom.formats.description import describe_columns
from streamgom.formats.layout import Layout
from streamgom.formats.ranks import rank_of
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_arrow, strings
from streamgom.model.records import Decoded, Records
from streamgom.sources.stored import Stored

RECORD = np.dtype(
    [(name, ">u4") for name in ("timestamp", "clientID", "objectID", "size")]
    + [(name, "u1") for name in ("method", "status", "type", "server")]
)
COLUMNS = (*(RECORD.names or ()), "client", "path")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT")
_STATUSES = np.array(
    [100, 101, *range(200, 207), *range(300, 306), *range(400, 416), *range(500, 506)]
)
_NO_SIZE = 0xFFFFFFFF
_YEAR_1998 = (883_612_800, 915_148_800)


def looks_like_world_cup(head: bytes) -> bool:
    records = np.frombuffer(head, RECORD, len(head) // RECORD.itemsize)
    in_1998 = (_YEAR_1998[0] <= records["timestamp"]) & (records["timestamp"] < _YEAR_1998[1])
    return bool(len(records) and np.all(in_1998 & (records["method"] <= len(_METHODS))))


class WorldCupDecoder:
    def __init__(self, wanted: Wanted) -> None:
        self._columns = ColumnDecoder(Layout("csv", COLUMNS), wanted)
        self._no_size_is_zero = any(field.dash_is_zero for field in wanted.fields)

    def decode(self, records: Records, source: int) -> Decoded:
        whole = records.ends - records.starts == RECORD.itemsize
        content = np.zeros((len(records), RECORD.itemsize), np.uint8)
        places = records.starts[whole, None] + np.arange(RECORD.itemsize)
        content[whole] = np.frombuffer(records.data, np.uint8)[places]
        raw = content.view(RECORD)[:, 0]
        numbers = {name: raw[name].astype(np.int64) for name in RECORD.names or ()}
        # A record of another length has no values, and so is rejected.
        columns = {name: as_arrow(values, whole) for name, values in numbers.items()}
        status, method = numbers["status"] & 0x3F, numbers["method"]
        has_size = numbers["size"] != _NO_SIZE
        columns |= {
            "timestamp": columns["timestamp"].view(pa.timestamp("s", "UTC")),
            "size": as_arrow(numbers["size"] * has_size, has_size | self._no_size_is_zero),
            "method": strings(_METHODS).take(as_arrow(method, method < len(_METHODS))),
            "status": as_arrow(_STATUSES.take(status, mode="clip"), status < len(_STATUSES)),
            "client": columns["clientID"],
            "path": columns["objectID"],
        }
        return self._columns.decode(pa.record_batch(columns), records.positions, source)


@dataclass(frozen=True)
class _Block:
    data: bytes
    stop: int
    stored_bytes: int
    decoder: WorldCupDecoder
    source: int
    layout = Layout("worldcup98").to_bytes()

    def records(self) -> Records:
        starts = np.arange(0, len(self.data), RECORD.itemsize)
        ends = (starts + RECORD.itemsize).clip(max=len(self.data))
        return Records(pa.py_buffer(self.data), starts, ends, starts + self.stop - len(self.data))

    def decode(self) -> Decoded:
        return self.decoder.decode(self.records(), self.source)


class WorldCupFile:
    def __init__(self, stored: Stored, wanted: Wanted) -> None:
        self._stored = stored
        self.name, self.size, self.warnings = stored.name, stored.size, stored.warnings
        try:
            self._decoder = WorldCupDecoder(wanted)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        self.description = describe_columns("World Cup 98 records", COLUMNS, wanted)
        with stored.open() as stream:
            first = stream.read(RECORD.itemsize)
        self.rank = rank_of(int.from_bytes(first[:4]) * 1_000_000, first)

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[_Block]:
        # A record grows about tenfold as it is decoded.
        size, stop, counted = (block_bytes // 200 + 1) * RECORD.itemsize, 0, 0
        with self._stored.open() as stream:
            while data := stream.read(size):
                if growing:
                    data = data[: len(data) - len(data) % RECORD.itemsize]
                data, stop = data[max(start - stop, 0) :], stop + len(data)
                stored_bytes, counted = stream.raw.consumed - counted, stream.raw.consumed
                if data:
                    yield _Block(data, stop, stored_bytes, self._decoder, self.rank)
