"""Dead letters: the late and rejected records, each with its reason and its place."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_numpy
from streamgom.model.events import POSITION
from streamgom.model.records import ITEM, ITEM_TEXT, Records
from streamgom.model.stored import Fields, Format

DEAD_LETTER = Format(1)
#: A dead letter must fit in one Kafka message. A record that would make it longer is cut to what
#: fits in base64.
_MOST_BYTES, _CUT_RECORD_BYTES = 890_000, 660_000
_ROWS_AT_A_TIME = 4096

NO_RECORDS = Records(pa.py_buffer(b""), *np.empty((3, 0), np.int64))

Outcome = Literal["late", "rejected"]


@dataclass(frozen=True)
class DeadLetter:
    outcome: Outcome
    reason: str
    partition: int
    offset: int
    #: `None` if the input topic has it no longer.
    record: bytes | None
    #: Its number from 1, if it is an item of a record that is a batch.
    item: int = 0

    def key(self) -> bytes:
        """The same for every copy: a dead letter is sent again when its records are read again."""
        return f"{self.partition}:{self.offset}{f':{self.item}' if self.item else ''}".encode()

    def to_json(self, topic: str) -> bytes:
        item, record = {"item": self.item} if self.item else {}, self.record
        fields = {"topic": topic, **_STORED.encode(self), **item, "record": None}
        if record is None:
            return DEAD_LETTER.to_json(fields | {"truncated": True})
        try:
            as_text = DEAD_LETTER.to_json(fields | {"record": record.decode()})
            if len(as_text) <= _MOST_BYTES:
                return as_text
        except UnicodeDecodeError:
            pass
        fields["record_base64"] = base64.b64encode(record[:_CUT_RECORD_BYTES]).decode()
        if len(record) > _CUT_RECORD_BYTES:
            fields["truncated"] = True
        return DEAD_LETTER.to_json(fields)


_STORED = Fields(
    DeadLetter, outcome="outcome", reason="reason", partition="partition", offset="offset"
)


class DeadLetters:
    """Those of one chunk. There may be very many, so each is made only when it is asked for."""

    def __init__(self, partition: int, records: Records) -> None:
        self._partition, self._records = partition, records
        self._groups: list[tuple[Outcome, pa.RecordBatch, str | None]] = []

    def add(self, outcome: Outcome, rows: pa.RecordBatch, reason: str | None = None) -> None:
        """Events with their one `reason`, or a decoder's rejects, which each have their own."""
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            self._groups.append((outcome, rows.slice(start, _ROWS_AT_A_TIME), reason))

    def clear(self) -> None:
        """Let go of the chunk's records."""
        self._records, self._groups = NO_RECORDS, []

    def __iter__(self) -> Iterator[DeadLetter]:
        records = self._records
        for outcome, rows, reason in self._groups:
            offsets, data = as_numpy(rows[POSITION]), memoryview(records.data)
            places = np.searchsorted(records.positions, offsets)
            starts, ends = records.starts[places].tolist(), records.ends[places].tolist()
            reasons = [reason] * len(rows) if reason else rows["reason"].to_pylist()
            items = rows[ITEM].to_pylist() if ITEM in rows.schema.names else [0] * len(rows)
            for n, offset in enumerate(offsets.tolist()):
                if items[n]:
                    record = rows[ITEM_TEXT if reason else "record"][n].as_py()
                else:
                    record = bytes(data[starts[n] : ends[n]])
                yield DeadLetter(
                    outcome, reasons[n], self._partition, offset, record, items[n] or 0
                )
