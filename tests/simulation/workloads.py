"""Input for each kind of job, and the ways in which it reaches the partitions."""

import io
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

import orjson

from streamgom.formats.layout import Layout
from streamgom.formats.packets.decoder import PacketBlock
from streamgom.formats.packets.framing import Framing
from streamgom.jobs.keyed import KeyedJob
from streamgom.model.stamps import Kind, stamp
from tests import captures

START = 1_767_225_600


@dataclass
class Workload:
    #: The config's `job` and `input`.
    sections: dict
    records: list
    layout: bytes = Layout("json", time_format="epoch_s").to_bytes()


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


def json_events(dice, *, disorder, step):
    """One key is hot, times repeat, and some records are broken, late or stamped far ahead."""
    time, lines = START, []
    for number in range(dice.randint(30, 220)):
        time += dice.choice([0, 0, 1, 2, 5, 40 if number % 7 == 0 else 1]) * step
        error = dice.choice([0] * 30 + [-3, -8, -10, -11, -60, 500]) if disorder else 0
        event = {
            "user": "hot" if dice.random() < 0.4 else f"user-{dice.randrange(12)}",
            "ts": time + error * step,
            "path": f"/{number}",
            "status": dice.choice([200, 404, None]),
            "amount": dice.randint(-500, 500) / 4,
        }
        lines.append(b"{broken" if number and dice.random() < 0.03 else orjson.dumps(event))
    return lines


def sessions(dice, *, disorder):
    job = {"kind": "sessions", "gap": "12s", "max_duration": dice.choice([None, "40s"])}
    records = json_events(dice, disorder=disorder, step=1)
    return Workload({"job": job, "input": {"lateness": "10s"}}, records)


def statements(dice, *, disorder):
    job = {"kind": "statements", "amount": "amount", "period": "day", "collect": "path"}
    records = json_events(dice, disorder=disorder, step=1000)
    return Workload({"job": job, "input": {"lateness": "10000s"}}, records)


def trails(dice, *, disorder):
    records = json_events(dice, disorder=disorder, step=1)
    return Workload({"job": {"kind": f"{__name__}:Trails"}, "input": {"lateness": "10s"}}, records)


def flows(dice, *, disorder):
    """Packets reach a topic only by replay, which leaves no disorder."""
    packets = captures.traffic(dice.randint(5, 25), dice.random(), START, 120)
    capture = io.BytesIO(captures.pcap(captures.frames_of(packets)))
    [run] = Framing(capture, "generated").runs(1 << 20)
    found = PacketBlock(run.packets, run.positions, run.stop, 0, None, 0).records()
    records = [found.data[a:b].to_pybytes() for a, b in zip(found.starts, found.ends, strict=True)]
    job = {"kind": "flows", "timeout": "10s", "interactive_timeout": "15s"}
    settings = dict.fromkeys(["key", "time", "time_format"]) | {"format": "pcap", "key": ()}
    return Workload({"job": job, "input": settings | {"lateness": "2s"}}, records, b"pcap")


WORKLOADS = {job.__name__: job for job in (sessions, flows, statements, trails)}


def shipped(dice, workload, partitions):
    """As a log shipper writes: `(partition, record)`, with transactions' markers in between."""
    writes = []
    for line in workload.records:
        writes.append((dice.randrange(partitions), (line, None)))
        if dice.random() < 0.03:
            writes.append((dice.randrange(partitions), None))
    return writes


def replayed(dice, workload, partitions):
    """As `replay` writes: in epochs, each partition by a task that may be killed and run again.

    Gives the writes, and the positions that follow an end.
    """
    records = [(value, n, workload.layout) for n, value in enumerate(workload.records)]
    cuts = [0, *sorted(dice.sample(range(1, len(records)), dice.randint(0, 3))), len(records)]
    writes, ends = [], []
    for epoch, (start, stop) in enumerate(pairwise(cuts)):
        last = dice.choice([Kind.RELEASE, Kind.END])
        ends += [stop] if last == Kind.END and stop < len(records) else []
        writes += _epoch(dice, epoch, records[start:stop], partitions, last)
    return writes, ends


def _epoch(dice, epoch, records, partitions, last):
    shares = [[] for _ in range(partitions)]
    for record in records:
        dice.choice(shares).append(record)
    tasks = []
    for partition, share in enumerate(shares):
        task = [(b"", stamp(Kind.HOLD, epoch, 0, position=partitions))]
        for sequence, (value, position, layout) in enumerate(share, 1):
            task.append((value, stamp(Kind.DATA, epoch, sequence, 1, position, layout)))
        task.append((b"", stamp(last, epoch, len(task), position=partitions)))
        killed_attempt = task[: dice.randint(0, len(task))] if dice.random() < 0.4 else []
        tasks.append([(partition, record) for record in killed_attempt + task])
    writes = []
    while tasks := [task for task in tasks if task]:
        task = dice.choice(tasks)
        writes += task[:8]
        del task[:8]
    return writes
