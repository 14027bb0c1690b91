"""What a run should have given, worked out from the input topic with none of the service's code."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.formats.decoders import decoder_for
from streamgom.merge.merger import Merger
from streamgom.model.arrays import concat
from streamgom.model.stamps import FIXED, Kind
from tests import reference
from tests.simulation.brokers import Batch
from tests.simulation.sinks import by_id


@dataclass
class Expected:
    #: The events that were on time by their partition's clock, by `(partition, offset)`.
    events: dict = field(default_factory=dict)
    #: The outcome of each other record.
    dead_letters: dict = field(default_factory=dict)
    filtered: int = 0
    schemas: list = field(default_factory=list)


def read_input(world):
    expected = Expected()
    for partition, log in enumerate(world.input):
        records, places, layout = _first_copies(log)
        decoder = decoder_for(layout, world.config.input, world.job.fields)
        decoded = decoder.decode(Batch(records, 0).whole().records, partition)
        expected.filtered += decoded.filtered
        expected.schemas.append(decoded.events.schema)
        for offset in decoded.rejects["position"].to_pylist():
            expected.dead_letters[partition, offset] = "rejected"
        events = decoded.events.to_pylist()
        late, _ = reference_clock([e["time"] for e in events], micros(world.config.input.lateness))
        for event, is_late in zip(events, late, strict=True):
            if is_late:
                expected.dead_letters[partition, event["position"]] = "late"
            else:
                place = places.get(event["position"], {})
                expected.events[partition, event["position"]] = event | place
    return expected


def reference_clock(times, lateness):
    """Which events are late, and the clock at the end."""
    clock, late = None, []
    for count, time in enumerate(times, 1):
        late.append(clock is not None and time < clock - lateness)
        if count >= 8:
            eighth_largest = sorted(times[max(0, count - 15) : count])[-8]
            clock = eighth_largest if clock is None else max(clock, eighth_largest)
    return late, clock


def _first_copies(log):
    records, places, layout, seen = {}, {}, None, set()
    for offset, record in enumerate(log.records):
        if record and record[1] is None:
            records[offset] = record
        elif record and record[1] not in seen:
            seen.add(record[1])
            [stamp] = np.frombuffer(record[1], FIXED, 1)
            if stamp["kind"] == Kind.DATA:
                records[offset], layout = record, record[1][FIXED.itemsize :]
                places[offset] = {name: int(stamp[name]) for name in ("source", "position")}
    return records, places, layout


def between_ends(events, ends):
    """`ends` are the positions before which `--end` closed everything."""
    parts = [[] for _ in range(len(ends) + 1)]
    for event in events:
        parts[sum(event["position"] >= end for end in ends)].append(event)
    return parts


def rows_in_one_pass(job, expected, parts):
    """As a run on files gives them: everything in one segment."""
    merger, results, schema = Merger(job), [], pa.unify_schemas(expected.schemas)
    for events in parts:
        if events:
            merger.add(order(group(pa.RecordBatch.from_pylist(events, schema))))
            results.append(merger.close("end"))
    return by_id(concat(results).to_pylist())


def plain_sessions(settings, parts):
    longest = settings.max_duration and micros(settings.max_duration)
    sessions = [
        s for part in parts for s in reference.sessions(part, micros(settings.gap), longest)
    ]
    return Counter(tuple(session.items()) for session in sessions)


def as_plain_sessions(job, rows):
    sessions = reference.rows_of(pa.Table.from_pylist(rows, job.schema))
    return Counter(tuple(session.items()) for session in sessions)
