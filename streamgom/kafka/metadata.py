"""The keys, timestamps and headers of fetched records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgom.kafka import _batches
from streamgom.model.arrays import as_arrow
from streamgom.model.events import LATEST, Int64s
from streamgom.model.metadata import RECORD_HEADER, RECORD_KEY, RECORD_TIMESTAMP

#: The end of a batch's header.
_HEADER = np.dtype(
    [("attributes", ">i2"), ("delta", "V4"), ("first", ">i8"), ("latest", ">i8"), ("rest", "V18")]
)
_LOG_APPEND_TIME = 0x08


@dataclass(frozen=True)
class Unpacked:
    """Sound batches. Their headers end at `header_ends` in `raw`; their records are in `data`."""

    raw: bytes
    header_ends: Int64s
    data: pa.Buffer
    starts: Int64s
    stops: Int64s
    counts: Int64s

    def metadata(self, parts: Sequence[str], last: int) -> pa.RecordBatch:
        """Of the `last` records, as a fetch may begin within its first batch."""
        columns = pa.record_batch([self._column(part) for part in parts], list(parts))
        return columns[len(columns) - last :]

    def _column(self, part: str) -> pa.Array:
        data, header = memoryview(self.data).cast("B"), part.removeprefix(RECORD_HEADER).encode()
        deltas, *bounds = _batches.metadata(data, self.starts, self.stops, self.counts, header)
        if part == RECORD_TIMESTAMP:
            return self._timestamps(deltas)
        starts, ends = bounds[:2] if part == RECORD_KEY else bounds[2:]
        # As offsets, the bounds make the even values the spans, and the odd ones the gaps between.
        offsets = pa.py_buffer(np.append(np.column_stack([starts, ends]), self.data.size))
        spans = pa.Array.from_buffers(pa.large_binary(), 2 * len(ends), [None, offsets, self.data])
        return spans.take(as_arrow(2 * np.arange(len(ends)), starts < ends)).cast(pa.binary())

    def _timestamps(self, deltas: Int64s) -> pa.Array:
        places = self.header_ends[:, None] + np.arange(-_HEADER.itemsize, 0)
        headers = np.frombuffer(self.raw, np.uint8)[places].view(_HEADER)[:, 0].repeat(self.counts)
        by_broker = headers["attributes"] & _LOG_APPEND_TIME != 0
        millis = np.where(by_broker, headers["latest"], headers["first"] + deltas).astype(np.int64)
        # Kafka writes -1 for none.
        valid = (millis >= 0) & (millis <= LATEST // 1000)
        return as_arrow(millis * valid * 1000, valid).view(pa.timestamp("us", "UTC"))
