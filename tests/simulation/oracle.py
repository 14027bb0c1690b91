"""What a run should have given, worked out from the input topic with none of the service's code."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.formats.decoders import decoder_for
from streamgom.merge.merger import Merger
from streamgom.model.arrays import concat
from streamgom.model.stamps import FIXED, StampKind
from tests.simulation.brokers import Batch
from tests.simulation.sinks import by_id
from tests.simulation.world import NOW


@dataclass
class Expected:
    #: The events that were on time by their partition's clock, by `(partition, offset)`.
    events: dict = field(default_factory=dict)
    #: The others, and those of them that a repair takes in.
    late: dict = field(default_factory=dict)
    repairable: dict = field(default_factory=dict)
    #: The outcome of each record that is not filtered, and no event that was on time.
    dead_letters: dict = field(default_factory=dict)
    filtered: int = 0
    schemas: list = field(default_factory=list)
    #: The positions of the replayed records, and those before which `--end` closed everything.
    replayed: list = field(default_factory=list)
    ends: list = field(default_factory=list)

    def all_events(self):
        return [*self.events.values(), *self.late.values()]


@dataclass
class Rows:
    results: list
    events: list


def read_input(world):
    expected, config, dead_letters = Expected(), world.config, world.dead_letters()
    lateness, within = micros(config.input.lateness), config.repair.within
    last_of_epoch, ended = {}, set()
    for partition, log in enumerate(world.input):
        records, stamps, layout = _first_copies(log)
        places = {}
        for offset, stamp in stamps.items():
            epoch, position = int(stamp["epoch"]), int(stamp["position"])
            if stamp["kind"] == StampKind.END:
                ended.add(epoch)
            elif stamp["kind"] == StampKind.DATA:
                places[offset] = {"source": int(stamp["source"]), "position": position}
                last_of_epoch[epoch] = max(position, last_of_epoch.get(epoch, 0))
                expected.replayed.append(position)
        decoder = decoder_for(layout, config.input, world.job.fields)
        decoded = decoder.decode(Batch(records, 0).whole().records, partition)
        expected.filtered += decoded.filtered
        expected.schemas.append(decoded.events.schema)
        for offset in decoded.rejects["position"].to_pylist():
            expected.dead_letters[partition, offset] = "rejected"
        events = {}
        for event in decoded.events.to_pylist():
            place = partition, event["position"]
            if _is_from_the_future(event, dead_letters.get(place)):
                expected.dead_letters[place] = "rejected"
            else:
                record, _ = records[event["position"]]
                events[place] = event | {"record": record} | places.get(event["position"], {})
        times = [event["time"] for event in events.values()]
        late, too_old = (
            reference_clock(times, t)[0] for t in (lateness, micros(within) if within else 0)
        )
        for (place, event), is_late, is_too_old in zip(events.items(), late, too_old, strict=True):
            (expected.late if is_late else expected.events)[place] = event
            if is_late:
                expected.dead_letters[place] = "late"
            if is_late and within and not is_too_old:
                expected.repairable[place] = event
    expected.replayed.sort()
    expected.ends = [last + 1 for epoch, last in last_of_epoch.items() if epoch in ended]
    return expected


def _is_from_the_future(event, dead_letter):
    """Workers' clocks are up to a day wrong. Within that, either answer is right."""
    ahead = event["time"] / 1e6 - NOW
    return ahead > 2 * 86_400 or (ahead > 0 and dead_letter and "future" in dead_letter["reason"])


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
    records, stamps, layout, seen = {}, {}, None, set()
    for offset, record in enumerate(log.records):
        if record and record[1] is None:
            records[offset] = record
        elif record and record[1] not in seen:
            seen.add(record[1])
            [stamps[offset]] = np.frombuffer(record[1], FIXED, 1)
            if stamps[offset]["kind"] == StampKind.DATA:
                records[offset], layout = record, record[1][FIXED.itemsize :]
    return records, stamps, layout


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
    labelled = merger.take_events()
    rows = concat(results).to_pylist() if results else []
    return Rows(by_id(rows), by_id(labelled.to_pylist() if labelled else []))
