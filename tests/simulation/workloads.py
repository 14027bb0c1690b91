"""Input for each kind of job, and the ways in which it reaches the partitions."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import orjson

from streamgom.formats.layout import Layout
from streamgom.formats.packets.decoder import PacketBlock
from streamgom.formats.packets.framing import CaptureFraming
from streamgom.formats.packets.selection import PacketSelection
from streamgom.jobs.keyed import KeyedJob
from tests import captures
from tests.jobs import clickstream
from tests.simulation import references

START = 1_767_225_600


@dataclass
class Workload:
    #: The config's `job` and `input`.
    sections: dict
    records: list
    #: Gives the plain rows, from the config and the events between each two ends.
    reference: Callable
    layout: bytes = Layout("json", time_format="epoch_s").to_bytes()
    dedupes: bool = False
    #: Gives the plain labelled events in the same way, each with its session's row.
    labelled: Callable | None = None


@dataclass
class Trail:
    times: list[datetime] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)


class Trails(KeyedJob[Trail]):
    """A user's job: a key's paths in order, five at a time or up to a pause."""

    state, timeout = Trail, timedelta(seconds=8)

    def __init__(self):
        self.fields, self.columns = {"path": str}, {"paths": str}

    def on_events(self, key, events):
        for event in events.to_pylist():
            key.state.times.append(event["time"])
            key.state.paths.append(event["path"])
            key.start_timer(event["time"])
            if len(key.state.times) == 5:
                self.on_timeout(key)

    def on_timeout(self, key):
        times = key.state.times
        key.emit(start=times[0], end=times[-1], events=len(times), paths="".join(key.state.paths))
        key.reset()


def json_events(dice, *, disorder, step, start=START, more=lambda dice: {}):
    """One key is hot, times repeat, and some records are broken, late or stamped far ahead."""
    time, lines = start, []
    for number in range(dice.randint(35, 160)):
        time += dice.choice([0, 0, 1, 2, 5, 40 if number % 7 == 0 else 1]) * step
        error = dice.choice([0] * 30 + [-3, -8, -10, -11, -60, 500]) if disorder else 0
        event = {
            "user": "hot" if dice.random() < 0.4 else f"user-{dice.randrange(12)}",
            "ts": time + error * step,
            "path": f"/{number}",
            "status": dice.choice([200, 404, None]),
            "amount": dice.randint(-500, 500) / 4,
        } | more(dice)
        lines.append(b"{broken" if number and dice.random() < 0.03 else orjson.dumps(event))
    return lines


def sessions(dice, *, disorder):
    job = {"kind": "sessions", "gap": "12s", "max_duration": dice.choice([None, "40s"])}
    records = json_events(dice, disorder=disorder, step=1)
    return Workload({"job": job, "input": {"lateness": "10s"}}, records, references.sessions)


def defined(dice, *, disorder):
    """Some aggregates and split rules, and perhaps `dedupe` and labelled events."""
    sections, dedupes = clickstream.definition(dice), dice.random() < 0.5
    sections["job"]["aggregates"] = dict(dice.sample([*sections["job"]["aggregates"].items()], 3))
    sections["input"] |= {"lateness": "10s"} | ({"dedupe": "id"} if dedupes else {})
    if labels := dice.random() < 0.6:
        sections["sink"] = {"events_to": "events/", "events_with": ["sku"]}
    start, more = clickstream.START, clickstream.fields_of
    records = json_events(dice, disorder=disorder, step=1, start=start, more=more)
    labelled = references.labelled if labels else None
    return Workload(sections, records, references.defined, dedupes=dedupes, labelled=labelled)


def statements(dice, *, disorder):
    job = {"kind": "statements", "amount": "amount", "period": "day", "collect": "path"}
    records = json_events(dice, disorder=disorder, step=1000)
    return Workload({"job": job, "input": {"lateness": "10000s"}}, records, references.statements)


def trails(dice, *, disorder):
    records = json_events(dice, disorder=disorder, step=1)
    sections = {"job": {"kind": f"{__name__}:Trails"}, "input": {"lateness": "10s"}}
    return Workload(sections, records, references.trails)


def flows(dice, *, disorder):
    """Packets reach a topic only by replay, which leaves no disorder."""
    packets = captures.traffic(dice.randint(5, 25), dice.random(), START, 3000)
    capture = io.BytesIO(captures.pcap(captures.frames_of(packets)))
    [run] = CaptureFraming(capture, "generated", PacketSelection()).runs(1 << 20)
    found = PacketBlock(run.packets, run.positions, run.stop, 0, None, 0).records()
    records = [found.data[a:b].to_pybytes() for a, b in zip(found.starts, found.ends, strict=True)]
    settings = dict.fromkeys(["key", "time", "time_format"]) | {"format": "pcap", "key": ()}
    sections = {"job": {"kind": "flows"}, "input": settings | {"lateness": "2s"}}
    return Workload(sections, records, partial(references.flows, packets), b"pcap")


WORKLOADS = {job.__name__: job for job in (sessions, defined, flows, statements, trails)}


def shipped(dice, workload, partitions, *, late):
    """As log shippers write: `(partition, record)`, with transactions' markers in between.

    If `late`, some records are held up, and one shipper of three may be down for a while.
    """
    records = list(enumerate(workload.records))
    if late:
        outage = dice.choice([range(0), range(len(records) // 4, len(records) // 2)])

        def arrival(number):
            if number in outage and number % 3 == 0:
                return outage.stop + 20
            return number + (dice.randint(10, 150) if dice.random() < 0.08 else 0)

        records.sort(key=lambda record: arrival(record[0]))
    writes = []
    for _, line in records:
        writes.append((dice.randrange(partitions), (line, None)))
        if dice.random() < 0.03:
            writes.append((dice.randrange(partitions), None))
    return writes
