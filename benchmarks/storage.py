"""The cost model's choices and predictions, against the real writers and readers of three stores.

The model is calibrated on its own made-up rows, and judged on sessions of the example traffic. A
workload's measured cost is a day's writes, and each read's measured time as often as it runs.
"""

import random
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import results
from benchmarks.harness import Options, say, scratch
from benchmarks.process import BenchmarkError
from examples import visits
from streamgom.config import Config, parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.cost.calibration import calibrate, read_all
from streamgom.cost.choice import Knowledge, choose, estimates
from streamgom.cost.recorder import Recorder
from streamgom.cost.work import Read
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.sink.base import Description
from streamgom.sink.destinations import open_store
from streamgom.sink.layout import FileLayout
from streamgom.sink.selection import Selection
from tests.servers.shared import shared_cassandra

EVENTS, DAYS, REDUCERS, ROLLS_A_DAY = 1_500_000, 14, 2, 2
DAY = 86_400
STORES = ("parquet", "avro", "cassandra")
#: A choice is good if it costs at most this times the best.
GOOD = 1.1
#: A quick read is repeated, with other keys and days, for about this long.
QUICK_SECONDS = 0.3

LOOKUP = Read("lookup")
DAY_LOOKUP = Read("lookup", seconds=DAY)
QUERY = Read("lookup", recorded=True)
ONE_DAY, ONE_WEEK = Read("range", seconds=DAY), Read("range", seconds=7 * DAY)
NUMBERS = Read("projection", columns=("start", "events"))
PAGES = Read("projection", columns=("start", "key", "entry_page", "exit_page"))
SCAN = Read("scan")

#: Reads in a day.
WORKLOADS = {
    "1 look-up": {LOOKUP: 1},
    "100 look-ups": {LOOKUP: 100},
    "100,000 look-ups": {LOOKUP: 100_000},
    "10,000 look-ups in one day's rows": {DAY_LOOKUP: 10_000},
    "100 look-ups, each connecting": {QUERY: 100},
    "100 ranges of a day": {ONE_DAY: 100},
    "10 ranges of a week": {ONE_WEEK: 10},
    "100 projections of 2 columns": {NUMBERS: 100},
    "10 projections of 4 columns": {PAGES: 10},
    "1 scan": {SCAN: 1},
    "24 scans": {SCAN: 24},
    "10 look-ups, 1 scan": {LOOKUP: 10, SCAN: 1},
    "100 look-ups, 1 scan": {LOOKUP: 100, SCAN: 1},
    "10,000 look-ups, 1 scan": {LOOKUP: 10_000, SCAN: 1},
    "300 look-ups, 24 ranges, 24 projections": {LOOKUP: 300, ONE_DAY: 24, NUMBERS: 24},
    "30,000 look-ups, 24 ranges, 24 projections": {LOOKUP: 30_000, ONE_DAY: 24, NUMBERS: 24},
}
CONFIG = {
    "service": {"reducers": REDUCERS},
    "sink": {"file_age": DAY // ROLLS_A_DAY, "cassandra": {"replication": 1}},
    "workload": {"history": DAYS * DAY},
}


def run(options: Options) -> None:
    if options.prepare:
        return
    config = parse_config(CONFIG)
    rows, description = example_sessions(config, options.events or EVENTS)
    recorder = Recorder(config, streamed=True)
    for batch in rows.to_batches():
        recorder.add(batch)
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        cassandra = stack.enter_context(shared_cassandra(folder / "cassandra"))
        keyspace = f"bench_{uuid.uuid4().hex[:8]}"
        cql = stack.enter_context(cassandra.session())
        stack.callback(cql.execute, f"DROP KEYSPACE IF EXISTS {keyspace}", timeout=60)

        @cache
        def filled(store: str, layout: FileLayout | None) -> Filled:
            say(f"  writing {store} {layout or ''}")
            place = _destination(store, folder, cassandra.url(keyspace))
            return Filled(place, config, description, rows, layout, options.runs, stack)

        # Filling Cassandra first warms its JVM, as a server in use would be.
        filled("cassandra", None).seconds(SCAN)
        say("  calibrating")
        places = {name: _destination(name, folder, cassandra.url(keyspace)) for name in STORES}
        prices = {name: calibrate(place, config.sink) for name, place in places.items()}
        known = Knowledge((), recorder.take(), prices)
        outcomes = [_judge(name, config, known, filled) for name in WORKLOADS]
    _report(len(rows), outcomes)


class Filled:
    """A store with all the rows, written as a service would, and what its reads take."""

    def __init__(
        self,
        destination: str,
        config: Config,
        description: Description,
        rows: pa.Table,
        layout: FileLayout | None,
        runs: int,
        stack: ExitStack,
    ) -> None:
        self._open = partial(open_store, destination, config.sink)
        self._store = stack.enter_context(self._open())
        self._description, self._rows, self._runs = description, rows, runs
        self._keys = pc.unique(rows["key"]).to_pylist()
        self._measured: dict[Read, float] = {}
        sink = self._store.sink(description, layout and (lambda _: layout))
        puts = [partial(sink.put, f"put-{number}", put) for number, put in enumerate(_puts(rows))]
        self.write_seconds = sum(_timed(put)[0] for put in puts) / DAYS

    def seconds(self, read: Read) -> float:
        if read not in self._measured:
            chance, times = random.Random(0), []
            while len(times) < self._runs or sum(times) < QUICK_SECONDS:
                selection = self._selection(read, chance)
                seconds, found = _timed(partial(self._read, selection, read.recorded))
                every = (selection.filter(b, self._description) for b in self._rows.to_batches())
                if found != (expected := sum(map(len, every))):
                    raise BenchmarkError(f"{self._store.address}: {found} rows, not {expected}")
                times.append(seconds)
            self._measured[read] = statistics.median(times)
        return self._measured[read]

    def _read(self, selection: Selection, connecting: bool) -> int:
        if not connecting:
            return read_all(self._store, self._description, selection)
        with self._open() as store:
            return read_all(store, store.describe(), selection)

    def _selection(self, read: Read, chance: random.Random) -> Selection:
        key = chance.choice(self._keys) if read.kind == "lookup" else None
        selection = Selection(key=key, columns=read.columns or None)
        if read.seconds is None:
            return selection
        day = chance.randrange(DAYS - int(read.seconds // DAY))
        since = visits.START_MS * 1000 + day * DAY * 10**6
        return replace(selection, since=since, until=since + int(read.seconds) * 10**6)


def example_sessions(config: Config, events: int, days: int = DAYS) -> tuple[pa.Table, Description]:
    job = build_job(config)
    merger, done = Merger(job), 0
    for batch in visits.generate(events, per_day=events // days):
        columns = {
            "key": batch["client"],
            "time": pc.multiply(batch["time"].cast(pa.int64()), 1000),
            "source": np.zeros(len(batch), np.int64),
            "position": np.arange(done, done + len(batch)),
            **{field.name: batch[field.source] for field in job.fields},
        }
        merger.add(order(group(pa.record_batch(columns))))
        done += len(batch)
    rows = pa.table(merger.close("end")).sort_by("end")
    return rows, Description.of(job, config.input)


def _puts(rows: pa.Table) -> Iterator[pa.Table]:
    """Each reducer's rows of each roll."""
    rolls = rows["start"].cast(pa.int64()).to_numpy() // (DAY * 10**6 // ROLLS_A_DAY)
    reducers = rows["key"].combine_chunks().dictionary_encode().indices.to_numpy() % REDUCERS
    puts = rolls * REDUCERS + reducers
    return (rows.filter(puts == put) for put in np.unique(puts))


def _destination(store: str, folder: Path, keyspace: str) -> str:
    return keyspace if store == "cassandra" else f"{store}:{folder / uuid.uuid4().hex}"


def _timed(action: Callable[[], int | None]) -> tuple[float, int | None]:
    began = time.perf_counter()
    answer = action()
    return time.perf_counter() - began, answer


Outcome = tuple[str, str, dict[str, float], dict[str, float]]


def _judge(
    name: str, config: Config, known: Knowledge, filled: Callable[[str, FileLayout | None], Filled]
) -> Outcome:
    """The workload, the model's choice, and each store's predicted and measured seconds."""
    counts = WORKLOADS[name]
    known = replace(known, reads=[replace(read, count=count) for read, count in counts.items()])
    predicted, measured = {}, {}
    for estimate in estimates(config, STORES, known):
        store = filled(estimate.store, estimate.layout)
        reading = sum(count * store.seconds(read) for read, count in counts.items())
        predicted[estimate.store] = estimate.total
        measured[estimate.store] = store.write_seconds + reading
    return name, choose(config, STORES, known).store, predicted, measured


def _report(row_count: int, outcomes: list[Outcome]) -> None:
    table, gains, good = [], {store: [] for store in STORES}, 0
    for name, chosen, predicted, measured in outcomes:
        over_best = measured[chosen] / min(measured.values())
        good += over_best <= GOOD
        row = {"Reads in a day": name}
        for store in STORES:
            row[store.capitalize()] = f"{_short(predicted[store])} / {_short(measured[store])}"
            gains[store].append(measured[store] / measured[chosen])
        row |= {"Choice": chosen, "Over the best": f"{over_best - 1:.0%}"}
        row["Gain over each"] = " / ".join(f"{_short(gains[store][-1])}x" for store in STORES)
        table.append(row)
    means = (f"{statistics.geometric_mean(gains[store]):.1f}x over {store}" for store in STORES)
    title = (
        f"Seconds a day, predicted / measured, for {row_count:,} sessions of {DAYS} days in "
        f"{REDUCERS * ROLLS_A_DAY} files a day. The choice is within 10% of the best in {good} of "
        f"{len(outcomes)} workloads. Its gain over a fixed store, as a geometric mean, is "
        f"{', '.join(means)}."
    )
    results.save("storage", title, table)
    print(results.markdown("storage"), flush=True)


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
