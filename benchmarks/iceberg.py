"""An Iceberg table after a week of the service's puts, against one run's Parquet files.

The clock is simulated. The rows, the files, the catalog and the upkeep are real.
"""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks import results
from benchmarks.harness import Options, say, scratch
from benchmarks.process import BenchmarkError
from benchmarks.storage import example_sessions
from examples import visits
from streamgom.config import Config, parse_config
from streamgom.model.times import DAY, show_time
from streamgom.queries.querying import query
from streamgom.sink.base import Description
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.iceberg import table, upkeep
from streamgom.sink.output import open_output

EVENTS, DAYS = 14_000_000, 7
#: Each makes 2,016 puts in the week. The service's default is 8, which takes that much longer.
REDUCERS = 1


def run(options: Options) -> None:
    if options.prepare:
        return
    config, events = parse_config({}), options.events or EVENTS
    rows, description = example_sessions(config, events, DAYS)
    with scratch() as folder:
        address, files = f"iceberg:{folder}/web.sessions", folder / "one-run"
        days = list(_serve(address, folder / "web/sessions", rows, description, config))
        with open_output([files], description, config.sink, input_id=None, mode="new") as output:
            for batch in rows.to_batches(65_536):
                output.write(batch)
        if not query(address).sort_by("id").equals(query(files).sort_by("id")):
            raise BenchmarkError("the table and the run have different rows")
        scans = [(_scan(address), _scan(files)) for _ in range(5 * options.runs)]
        with open_store(address, config.sink) as store:
            held = store.files()
    counts, sizes = Counter(file.day for file in held), Counter()
    for file in held:
        sizes[file.day] += file.details.size
    shown = [
        {
            "Day": show_time(day * DAY)[:10],
            "MB before compression": round(sizes[day] / 1e6, 1),
            "Files after the week": counts[day],
            "Allowed": 2 + int(2 * sizes[day] / config.sink.file_size),
            **figures,
        }
        for day, figures in days
    ]
    in_table, in_files = (statistics.median(times) for times in zip(*scans, strict=True))
    title = (
        f"{len(rows):,} sessions of {DAYS} days, put into an Iceberg table every 5 minutes by "
        f"{REDUCERS} reducer. A scan takes {in_table:.3f} s, which is {in_table / in_files:.2f} "
        "times that of one run's files. Metadata is as it stood an hour after each day."
    )
    results.save("iceberg", title, shown)
    print(results.markdown("iceberg"))


def _serve(
    address: str, location: Path, rows: pa.Table, description: Description, config: Config
) -> Iterator[tuple[int, dict[str, int]]]:
    """Puts the rows as they end, and gives the metadata's size after each day."""
    age = int(config.sink.file_age.total_seconds()) * 10**6
    first, clock = visits.START_MS * 1000 // DAY * DAY, [0]
    ends = rows["end"].cast(pa.int64()).to_numpy()
    reducers = rows["key"].combine_chunks().dictionary_encode().indices.to_numpy() % REDUCERS
    last = max(first + DAYS * DAY + DAY // 24, int(ends[-1]) + age)

    #: When the thread would find that the input has stopped, and its upkeep.
    idle: list = []

    def at_once(background: upkeep.Background, _layout: object, due: bool) -> None:
        """A thread would fall behind this clock."""
        idle[:] = clock[0] + upkeep.EVERY_SECONDS * 10**6, background._upkeep
        if due:
            background._upkeep.as_due()

    with (
        mock.patch.object(table, "now_ms", lambda: clock[0] // 1000),
        mock.patch.object(upkeep.Background, "after_put", at_once),
        closing(open_sink(address, description, config.sink)) as sink,
    ):
        for clock[0] in range(first + age, last + 1, age):
            low, high = np.searchsorted(ends, [clock[0] - age, clock[0]])
            for reducer in range(REDUCERS):
                own = rows[low:high].filter(reducers[low:high] == reducer)
                sink.put(f"part-5f3a9c1e-{reducer}-{low:012}-0", own)
            if idle and clock[0] == idle[0]:
                idle[1].as_due(idle=True)
            day, into_it = divmod(clock[0], DAY)
            if into_it == DAY // 24 and day > first // DAY:
                say(f"  day {day - first // DAY} of {DAYS}")
                yield day - 1, _metadata(location)


def _metadata(location: Path) -> dict[str, int]:
    def kilobytes(pattern: str) -> list[float]:
        return [path.stat().st_size / 1000 for path in location.glob(pattern) if path.is_file()]

    return {
        "Metadata files": len(kilobytes("metadata/*")),
        "Their KB": round(sum(kilobytes("metadata/*"))),
        "KB of the largest version": round(max(kilobytes("metadata/*.json"))),
        "KB of the names of puts": round(sum(kilobytes("_streamgom/**/*"))),
    }


def _scan(source: str | Path) -> float:
    began = time.perf_counter()
    query(source)
    return time.perf_counter() - began
