"""The cost model's records, kept in the first store of files of a config.

Each is written whole by one process, so reducers and readers need no lock.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from streamgom.config import Config
from streamgom.cost.candidates import journal_home
from streamgom.cost.choice import Knowledge
from streamgom.cost.prices import Prices
from streamgom.cost.reads import counted, declared_reads, read_of
from streamgom.cost.records import COST_RECORD, STORED_PRICES, STORED_READ, STORED_STATISTICS
from streamgom.cost.statistics import Statistics
from streamgom.cost.work import Read
from streamgom.errors import StreamgomError
from streamgom.sink.destinations import open_store
from streamgom.sink.metadata import Metadata
from streamgom.sink.selection import Selection

#: Recorded reads and statistics count for this many periods.
WINDOW_PERIODS = 7
#: Of more records than this, an even sample is loaded and stands for all.
MOST_LOADED = 200

_READ, _WRITTEN, _HELD = "cost-read-", "cost-written-", "cost-held-"
_PRICES, _FIRST, _CLAIM = "cost-prices-", "cost-first", "cost-calibrating"
#: Ends the names of the records of runs on files.
_RUN = "-run"
_CALIBRATION_SECONDS = 600


@dataclass(frozen=True, order=True)
class Holding:
    """A store has results that start from `since` up to `until`, which are period boundaries."""

    since: int
    until: int
    store: str


class Journal:
    def __init__(self, config: Config, metadata: Metadata) -> None:
        self._config, self._metadata = config, metadata
        self._period = config.workload.period.total_seconds()

    def knowledge(self, now: float) -> Knowledge:
        """The declared reads, and all that is recorded."""
        calibrated = {
            name.removeprefix(_PRICES): STORED_PRICES.decode(record, calibrated=True)
            for name in self._metadata.names(_PRICES)
            if (record := self._load(name))
        }
        reads = [*declared_reads(self._config.workload), *self._reads(now)]
        return Knowledge(reads, self._statistics(), calibrated)

    def record_read(self, read: Read, now: float) -> None:
        self._save(_stamped(_READ, now), STORED_READ.encode(read))

    def record_written(self, statistics: Statistics, now: float) -> None:
        suffix = "" if statistics.streamed else _RUN
        self._save(_stamped(_WRITTEN, now) + suffix, STORED_STATISTICS.encode(statistics))

    def record_prices(self, store: str, prices: Prices) -> None:
        self._save(_PRICES + store, STORED_PRICES.encode(prices))

    def record_holding(self, holding: Holding, by_run: bool = False) -> None:
        name = f"{_HELD}{holding.store}_{holding.since}_{holding.until}{_RUN * by_run}"
        self._save(name, {})

    def holdings(self) -> list[Holding]:
        """Which store holds which periods, in order of time, with neighbours joined."""
        names = self._metadata.names(_HELD)
        parts = (name.removeprefix(_HELD).removesuffix(_RUN).split("_") for name in names)
        joined: list[Holding] = []
        for store, since, until in sorted((name, int(a), int(b)) for name, a, b in parts):
            if joined and joined[-1].store == store and since <= joined[-1].until:
                joined[-1] = replace(joined[-1], until=max(until, joined[-1].until))
            else:
                joined.append(Holding(since, until, store))
        return sorted(joined)

    def forget_runs(self, holdings: bool) -> None:
        """Delete the statistics of earlier runs on files, and with `holdings` their periods."""
        names = self._metadata.names(_WRITTEN)
        names += self._metadata.names(_HELD) if holdings else []
        for name in names:
            if name.endswith(_RUN):
                self._metadata.delete(name)

    def first_store(self, proposed: str) -> str:
        """Where a reducer writes until its first change. Once named, it stays.

        A reducer that dies before any checkpoint must write its rows to the same store again,
        even if the workload was edited meanwhile.
        """
        if record := self._load(_FIRST):
            return str(record["store"])
        self._save(_FIRST, {"store": proposed})
        return proposed

    def claim_calibration(self, now: float) -> bool:
        """False while another process seems to be at it, since two would slow each other."""
        claim = self._load(_CLAIM)
        if claim and abs(now - claim["time"]) < _CALIBRATION_SECONDS:
            return False
        self._save(_CLAIM, {"time": now})
        return True

    def prune(self, now: float) -> None:
        """Delete the records that no longer count."""
        names = self._metadata.names(_WRITTEN)
        old = names[: len(names) - len(self._recent_statistics(names))]
        cutoff = now - WINDOW_PERIODS * self._period
        for name in old + [name for name in self._metadata.names(_READ) if _time_of(name) < cutoff]:
            self._metadata.delete(name)

    def _reads(self, now: float) -> list[Read]:
        cutoff = now - WINDOW_PERIODS * self._period
        every = self._metadata.names(_READ)
        names = [name for name in every if _time_of(name) >= cutoff]
        if not (records := self._sample(names)):
            return []
        periods = (now - max(cutoff, _time_of(every[0]))) / self._period
        reads = [STORED_READ.decode(record) for record in records]
        return counted(reads, len(names) / len(records) / max(1, periods))

    def _statistics(self) -> Statistics | None:
        names = self._recent_statistics(self._metadata.names(_WRITTEN))
        # A backfill says little about the rate of the service beside it.
        names = [name for name in names if not name.endswith(_RUN)] or names
        parts = [STORED_STATISTICS.decode(record) for record in self._sample(names)]
        return Statistics.combined(parts, len(names) / len(parts)) if parts else None

    def _recent_statistics(self, names: list[str]) -> list[str]:
        """Counted back from the newest, so that a pause in writing loses none."""
        window = WINDOW_PERIODS * self._period
        return [name for name in names if _time_of(name) >= _time_of(names[-1]) - window]

    def _sample(self, names: list[str]) -> list[dict[str, Any]]:
        count = min(len(names), MOST_LOADED)
        chosen = (names[(number + 1) * len(names) // count - 1] for number in range(count))
        return [record for record in map(self._load, chosen) if record]

    def _load(self, name: str) -> dict[str, Any] | None:
        return COST_RECORD.load(self._metadata, name)

    def _save(self, name: str, fields: dict[str, Any]) -> None:
        self._metadata.save(name, COST_RECORD.pack(fields))


@contextmanager
def open_journal(config: Config) -> Iterator[Journal]:
    home = journal_home(config)
    assert home, "only a config with a store of files has a journal"
    with open_store(home, config.sink) as store:
        yield Journal(config, store.metadata)


def record_read(config: Config, selection: Selection) -> None:
    """Count a query. One who may read the results but not write there is simply not counted."""
    if len(config.sink.choose) > 1:
        with suppress(StreamgomError), open_journal(config) as journal:
            now = time.time()
            journal.record_read(read_of(selection, now), now)


def _stamped(prefix: str, now: float) -> str:
    return f"{prefix}{int(now):012d}-{secrets.token_hex(6)}"


def _time_of(name: str) -> int:
    return int(name.split("-")[2])
