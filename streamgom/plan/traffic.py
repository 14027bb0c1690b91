"""What sample files say about the traffic: its rate, its hot keys, and the state that it needs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.group import group
from streamgom.consumers.hot_keys import busiest_keys
from streamgom.consumers.order import order
from streamgom.cost.sampling import RowShape
from streamgom.cost.statistics import Statistics
from streamgom.errors import InputError
from streamgom.formats.files import open_files
from streamgom.model.arrays import as_numpy, plain
from streamgom.model.events import BEFORE_ALL, NEVER, TIME
from streamgom.model.job import Job
from streamgom.model.records import Decoded, InputFile
from streamgom.plan.trial import Trial

BLOCK_BYTES = 8 << 20
MINUTE = 60_000_000
#: A key is hot from this share of the events, and this many: of 30 events, any key has 5%.
HOT_SHARE, HOT_EVENTS = 0.05, 100
#: Keys counted in each block. One that is left out has under a thousandth of that block.
COUNTED_KEYS = 1000


@dataclass(frozen=True)
class Traffic:
    """Rates are in a second. The defaults are those of an ordinary web log."""

    peak_events: float
    mean_events: float
    #: Records read for each event, as some are filtered or rejected.
    records: float = 1
    record_bytes: float = 220
    event_bytes: float = 200
    #: Results for each event.
    results: float = 0.1
    result_bytes: float = 300
    #: Seconds of peak events that amount to the most keys open at once.
    open_seconds: float = 200
    state_bytes: float = 300
    #: Each with its share of the events.
    hot_keys: tuple[tuple[str, float], ...] = ()

    @property
    def open_keys(self) -> float:
        return self.peak_events * self.open_seconds

    def at_peak(self, events: float) -> "Traffic":
        mean = self.mean_events * events / self.peak_events
        return replace(self, peak_events=events, mean_events=mean)


@dataclass(frozen=True)
class Sample:
    traffic: Traffic
    #: `None` if the job gave no result.
    statistics: Statistics | None
    files: Sequence[InputFile]
    events: int
    rejected: int


def read_sample(config: Config, job: Job, sources: Sequence[str]) -> Sample:
    """Decode every record, and run the job on as many keys as fit in a little memory."""
    files = open_files(sources, config.input, job.fields)
    minutes: Counter[int] = Counter()
    busiest, trial = Counter[str](), Trial()
    events = event_bytes = skipped = rejected = 0
    first, last = NEVER, BEFORE_ALL
    record_bytes: list[float] = []
    for decoded in _decode(files, record_bytes):
        skipped, rejected = skipped + decoded.filtered, rejected + len(decoded.rejects)
        if len(decoded.events):
            events += len(decoded.events)
            event_bytes += sum(plain(column).nbytes for column in decoded.events.columns)
            times = as_numpy(decoded.events.column(TIME))
            first, last = min(first, int(times.min())), max(last, int(times.max()))
            stamps, counts = np.unique(times // MINUTE, return_counts=True)
            minutes.update(dict(zip(stamps.tolist(), counts.tolist(), strict=True)))
            segment = order(group(decoded.events)).compact()
            busiest += busiest_keys(segment, job, COUNTED_KEYS)
            busiest = Counter(dict(busiest.most_common(10 * COUNTED_KEYS)))
            trial.add(segment)
    if not events:
        raise InputError(
            f"the sample has no event ({rejected:,} records rejected, {skipped:,} filtered); "
            "check format, key, time and the filters under [input]"
        )

    first, last = _without_strays(minutes, first, last)
    seconds = max(1, (last - first) / 1e6)
    peak = max(max(minutes.values()) / 60, events / seconds)
    outcome = trial.run(job, _moments(minutes))
    traffic = Traffic(
        peak_events=peak,
        mean_events=events / seconds,
        records=(events + skipped + rejected) / events,
        record_bytes=float(np.mean(record_bytes)),
        event_bytes=event_bytes / events,
        results=outcome.results / events,
        result_bytes=outcome.rows.nbytes / max(1, len(outcome.rows)),
        open_seconds=outcome.open_keys / peak,
        state_bytes=outcome.state_bytes,
        hot_keys=_hot(busiest, events),
    )
    statistics = None
    if len(outcome.rows):
        shape = RowShape.of(pa.table(outcome.rows), config.sink)
        streamed = "kafka" in config.model_fields_set
        # However short the sample, its rate stands for a whole period, as it does in the sizing.
        period = micros(config.workload.period)
        rows = outcome.results * period / 1e6 / seconds
        statistics = Statistics(rows, first, first + period, outcome.keys, shape, streamed)
    return Sample(traffic, statistics, files, events, rejected)


def _decode(files: Sequence[InputFile], record_bytes: list[float]) -> Iterator[Decoded]:
    """Also notes the mean size of the first records of each file."""
    for file in files:
        measured = False
        for block in file.blocks(BLOCK_BYTES):
            if not measured and len(records := block.records()):
                record_bytes.append(float(np.mean(records.ends - records.starts)))
                measured = True
            yield block.decode()


def _hot(counts: Counter[str], events: int) -> tuple[tuple[str, float], ...]:
    least = max(HOT_SHARE * events, HOT_EVENTS)
    return tuple((key, count / events) for key, count in counts.most_common() if count > least)


def _without_strays(minutes: Counter[int], first: int, last: int) -> tuple[int, int]:
    """The first and the last time. A stamp from 1970 must not thin the mean rate to nothing."""
    early, late = _quantiles(minutes, [0.01, 0.99])
    margin = (late - early) // 10 + MINUTE
    return max(first, early - margin), min(last, late + margin)


def _moments(minutes: Counter[int]) -> list[int]:
    """When to count the open keys: at even steps through the events, and at the busiest minute."""
    busiest = (minutes.most_common(1)[0][0] + 1) * MINUTE
    return sorted(
        {busiest, *(t + MINUTE for t in _quantiles(minutes, [n / 32 for n in range(32)]))}
    )


def _quantiles(minutes: Counter[int], shares: list[float]) -> list[int]:
    stamps, counts = np.array(sorted(minutes.items())).T
    reached = np.cumsum(counts)
    return [int(stamps[np.searchsorted(reached, share * reached[-1])]) * MINUTE for share in shares]
