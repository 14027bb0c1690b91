"""The running service's review of its choice of store."""

import logging
import threading
import time

import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.cost.calibration import calibrate
from streamgom.cost.candidates import candidates
from streamgom.cost.choice import Choice, Knowledge, by_rules, choose
from streamgom.cost.journal import Journal
from streamgom.cost.reads import declared_reads
from streamgom.cost.recorder import Recorder, holdings_of, periods_of
from streamgom.cost.tuning import Tuning
from streamgom.errors import StateError, StreamgomError
from streamgom.sink.routing import Routing, change_to

log = logging.getLogger(__name__)

REVIEWS_A_PERIOD = 24


class Reviewer:
    """Now and then it records what was written, and learns what all processes have recorded."""

    def __init__(self, config: Config, journal: Journal) -> None:
        self._config, self._journal = config, journal
        self._candidates = candidates(config)
        self._recorder = Recorder(config, streamed=True)
        self._periods: dict[str, set[int]] = {name: set() for name in self._candidates}
        self.tuning = Tuning(config, Knowledge(declared_reads(config.workload)))
        self._lock = threading.Lock()
        self._due: float | None = None
        self._calibrating: threading.Thread | None = None
        #: What is to follow each store, as of the last review.
        self._next: dict[str, Choice] = {}

    def first(self) -> Routing:
        workload = self._config.workload
        ruled = by_rules(declared_reads(workload), self._candidates).store
        store = self._journal.first_store(workload.store or ruled)
        if store not in self._candidates:
            raise StateError(
                f"the pipeline's first results went to {store}, which sink.choose no longer "
                "lists; list it again, and set workload.store to stop writing to it"
            )
        return Routing.always(store)

    def record_periods(self, store: str, rows: pa.RecordBatch) -> None:
        """Record the periods before their rows are written, so that no crash leaves one out."""
        fresh = periods_of(rows, self._config) - self._periods[store]
        for holding in holdings_of(store, fresh, self._config):
            self._journal.record_holding(holding)
        self._periods[store] |= fresh

    def count(self, rows: pa.RecordBatch) -> None:
        self._recorder.add(rows)

    def review(self, routing: Routing, now: float) -> str | None:
        period = self._config.workload.period
        with self._lock:
            if self._due is None or now >= self._due:
                self._due = now + period.total_seconds() / REVIEWS_A_PERIOD
                try:
                    self._learn()
                except StreamgomError as error:
                    log.warning("the choice of store was not reviewed: %s", error)
            (current,) = routing.latest
            chosen = self._next.get(current)
        if chosen is None or chosen.store == current:
            return None
        log.info(
            "%s is to follow %s from the next period: %s", chosen.store, current, chosen.reason
        )
        return change_to(chosen.store, micros(period))

    def close(self) -> None:
        """Let a calibration finish, so that it removes its scratch space."""
        if self._calibrating:
            self._calibrating.join()

    def _learn(self) -> None:
        config, now = self._config, time.time()
        if statistics := self._recorder.take():
            self._journal.record_written(statistics, now)
        self._journal.prune(now)
        knowledge = self.tuning.knowledge = self._journal.knowledge(now)
        if not config.workload.store and (knowledge.statistics is None or not knowledge.reads):
            return
        lacking = [name for name in self._candidates if name not in knowledge.calibrated]
        if lacking and config.workload.calibrate and not config.workload.store:
            if self._calibrating is None and self._journal.claim_calibration(now):
                self._calibrating = threading.Thread(target=self._calibrate, args=[lacking])
                self._calibrating.start()
            # Built-in prices decide only once this process has tried to calibrate, and failed.
            if self._calibrating is None or self._calibrating.is_alive():
                return
        self._next = {
            current: choose(config, self._candidates, knowledge, current)
            for current in self._candidates
        }

    def _calibrate(self, stores: list[str]) -> None:
        for store in stores:
            try:
                prices = calibrate(self._candidates[store], self._config.sink)
                self._journal.record_prices(store, prices)
            except StreamgomError as error:
                log.warning("%s was not calibrated, and has built-in prices: %s", store, error)
