"""Write timestamps, which decide which of the writes for one result stays.

A result is stamped with its start and how far it has got, and a correction with the time at which
it began. That is later, unless the result lies in the future, as with a wrong time zone. So a day
on which a correction meets such a result is recorded, and from then on its corrections are stamped
past every event time.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.model.arrays import as_numpy, valid_mask
from streamgom.model.events import Int64s
from streamgom.model.times import DAY
from streamgom.sink.metadata import Metadata, RecordFormat

TIMESTAMPS_RECORD = RecordFormat(1)
_AHEAD, _LOWERED = "days-ahead", "ttl-lowered"
_PAST_ALL_EVENTS = 1 << 61
_SECOND = 1_000_000


@dataclass(frozen=True)
class Timestamps:
    #: When a correction first met a result of each day ahead of its time.
    days_ahead: dict[int, int] = field(default_factory=dict)
    #: How often the `ttl` was lowered. In a tie Cassandra keeps the cell that expires later.
    lowered: int = 0

    @staticmethod
    def load(metadata: Metadata) -> "Timestamps":
        ahead = TIMESTAMPS_RECORD.load(metadata, _AHEAD) or {"days": {}}
        lowered = TIMESTAMPS_RECORD.load(metadata, _LOWERED) or {"count": 0}
        return Timestamps({int(day): at for day, at in ahead["days"].items()}, lowered["count"])

    def of_results(self, rows: pa.RecordBatch, final: bool, floor: int) -> Int64s:
        """They grow as a result does, so that a stale or repeated write never wins."""
        starts: Int64s = as_numpy(rows["start"])
        if counts_events(rows.schema):
            events = as_numpy(rows["events"].cast(pa.int64())) * valid_mask(rows["events"])
            progress, stamps = 2 * events, starts + 2 * events
        else:
            stamps = np.maximum(starts, as_numpy(rows["end"]))
            progress = 2 * ((stamps - starts) // _SECOND)
        if floor:
            stamps = np.maximum(stamps, self.of_correction(starts, floor) + 2 + progress)
        result: Int64s = stamps + 1 + self.lowered if final else stamps
        return result

    def of_correction(self, starts: Int64s, time: int) -> Int64s:
        """For its deletions. Its inserts are one later."""
        days = [day for day, since in self.days_ahead.items() if since <= time]
        return time + np.isin(starts // DAY, days) * _PAST_ALL_EVENTS

    def noting_days_ahead(
        self, metadata: Metadata, rows: pa.RecordBatch, time: int
    ) -> "Timestamps":
        """Record the days of the rows whose timestamps would beat a correction at `time`.

        A row without an `end` is taken to be short.
        """
        starts = as_numpy(rows["start"])
        stamps = self.of_results(rows, True, 0) if "end" in rows.schema.names else starts + _SECOND
        days = dict.fromkeys(np.unique(starts[stamps >= time] // DAY).tolist(), time)
        if days.keys() <= self.days_ahead.keys():
            return self
        metadata.save(_AHEAD, TIMESTAMPS_RECORD.pack({"days": days | self.days_ahead}))
        return Timestamps(days | self.days_ahead, self.lowered)


def counts_events(schema: pa.Schema) -> bool:
    return "events" in schema.names and bool(pa.types.is_integer(schema.field("events").type))


def record_lower_ttl(metadata: Metadata) -> None:
    metadata.save(
        _LOWERED, TIMESTAMPS_RECORD.pack({"count": Timestamps.load(metadata).lowered + 1})
    )
