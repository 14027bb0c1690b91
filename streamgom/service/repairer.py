"""The repairer role: every `repair.every`, it takes the late events into the stored results.

Its group only chooses the one member that works, which is the owner of shuffle partition 0. It
reads no record: reducers leave it the history, and their commits say what they have stored. The
stores' locks keep a stale member from correcting beside its successor.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from streamgom.changes.erased import load_erasures
from streamgom.changes.history import History
from streamgom.changes.repairing import RepairOutcome, repair
from streamgom.config.base import micros
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, UnavailableError
from streamgom.kafka.groups import Commit
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.advice import rebuild_command
from streamgom.model.events import BEFORE_ALL
from streamgom.problems import PROBLEMS, Kind
from streamgom.queries.correcting import open_correctors
from streamgom.service import metrics
from streamgom.service.group_client import Assignment, Batch, GroupClient
from streamgom.service.pipeline import Pipeline
from streamgom.service.repair_counts import RepairerProgress
from streamgom.service.worker import Context, Stopped, Worker
from streamgom.sink.corrector import Corrector
from streamgom.sink.description import Description
from streamgom.sink.destinations import is_store
from streamgom.sink.lease import LockedError

log = logging.getLogger(__name__)

OpenCorrectors = Callable[[], AbstractContextManager[Sequence[Corrector]]]
#: History expires in steps of this share of `repair.within`.
_EXPIRY_STEPS = 4
#: A repair that could not run is tried again this soon, unless `repair.every` is shorter.
_RETRY_SECONDS = 10


class RepairWorker(Worker):
    role = "repairer"

    def __init__(
        self,
        context: Context,
        pipeline: Pipeline,
        client: GroupClient,
        correctors: OpenCorrectors | None = None,
    ) -> None:
        super().__init__(context, pipeline, client)
        if correctors is None:
            _require_a_store(self._config.sink)
        self._open_correctors = correctors or self._configured_correctors
        self._every = self._config.repair.every.total_seconds()
        self._repair_at = 0.0
        #: `None` unless it is the member that works.
        self._progress: RepairerProgress | None = None
        #: What the reducers had committed at the last repair. While it stays, none is needed.
        self._seen: object = None

    async def _adopt(self, assignment: Assignment) -> None:
        self._progress = self._seen = None
        metrics.REPAIR_EVENTS.clear()
        if 0 in assignment.partitions:
            commits = await self._retry(lambda: self._client.commits([0]))
            self._progress = RepairerProgress.from_commit(commits.get(0), self._pipeline.token)

    def _positions(self) -> dict[int, int]:
        return {}

    async def _process(self, batches: dict[int, Batch]) -> None:
        pass

    async def _drain(self, assignment: Assignment) -> None:
        pass

    async def _survey(self, assignment: Assignment) -> list[int]:
        if self._progress and self._now() >= self._repair_at:
            self._repair_at = self._now() + self._every
            try:
                await self._repair(assignment, self._progress)
            except (UnavailableError, LockedError) as error:
                self._repair_at = self._now() + min(self._every, _RETRY_SECONDS)
                message = f"late events wait, as no repair could run: {error}"
                PROBLEMS.report(Kind.REPAIR_BEHIND, message, seconds=6 * _RETRY_SECONDS)
        return []

    async def _repair(self, assignment: Assignment, before: RepairerProgress) -> None:
        # These are read before the history, so that it holds all that they vouch for.
        numbers, group = range(self._config.service.reducers), self._topics.reducer_group
        commits = await self._retry(lambda: self._client.commits(numbers, group))
        reducers = [ReducerProgress.from_metadata(each.metadata) for each in commits.values()]
        if [each.pipeline for each in reducers] != [self._pipeline.token] * len(numbers):
            return
        state, progress = [(r.settled, r.closed, r.taken_in, r.results) for r in reducers], before
        if state != self._seen:
            with metrics.REPAIR_SECONDS.time():
                done = await asyncio.to_thread(self._correct, reducers)
            PROBLEMS.resolve(Kind.REPAIR_BEHIND)
            too_old, taken_in = before.too_old + done.too_old, sum(r.taken_in for r in reducers)
            repaired = max(before.repaired, taken_in - done.waiting - too_old)
            self._progress = progress = replace(before, repaired=repaired, too_old=too_old)
            self._seen = state
            self._publish_counts(done, progress, min(each.settled for each in reducers))
        # With the reducers' offsets, so that its group's lag shows what it has not dealt with.
        news = {n: Commit(each.offset, progress.to_metadata()) for n, each in commits.items()}
        await self._commit_as(assignment, news)

    def _correct(self, reducers: Sequence[ReducerProgress]) -> RepairOutcome:
        config, context = self._config, self._context
        settled = min(each.settled for each in reducers)
        with self._open_correctors() as correctors:
            stores = [each.metadata for each in correctors if each.metadata]
            history = History(stores[0], context.job, config.name)
            done = repair(
                history,
                correctors,
                settled,
                closed=all(each.closed for each in reducers),
                erasures=load_erasures(stores),
                reducers=len(reducers),
                beat=self._beat,
            )
            assert config.repair.within
            within = micros(config.repair.within)
            history.tidy(max(BEFORE_ALL, settled - within), within // _EXPIRY_STEPS)
        return done

    def _beat(self) -> None:
        """A repair may be given up between any two steps."""
        if self._context.stop.is_set():
            raise Stopped
        self._context.beat()

    def _configured_correctors(self) -> AbstractContextManager[Sequence[Corrector]]:
        config, job = self._config, self._context.job
        events = Description.of_events(job, config.input) if job.event_schema else None
        return open_correctors(config, Description.of(job, config.input), events)

    def _publish_counts(
        self, done: RepairOutcome, progress: RepairerProgress, settled: int
    ) -> None:
        changes = {"added": done.added, "changed": done.changed, "removed": done.removed}
        for change, count in changes.items():
            metrics.CORRECTED.labels(change).inc(count)
        states = {
            "repaired": progress.repaired,
            "waiting": done.waiting,
            "too_old": progress.too_old,
        }
        for state, count in states.items():
            metrics.REPAIR_EVENTS.labels(state).set(count)
        if any(changes.values()):
            log.info("repaired", extra={**changes, "waiting": done.waiting})
        if done.too_old:
            PROBLEMS.report(
                Kind.REPAIR_TOO_OLD,
                f"{done.too_old:,} late events cannot be repaired: their results began before the "
                "history does, or the job keeps state after its time-out. To take them in, run "
                f"{rebuild_command(self._config, None, settled)}",
            )


def _require_a_store(sink: SinkSettings) -> None:
    if not any(map(is_store, sink.to or sink.choose)):
        raise ConfigError(
            "[repair] compares with the stored results, and a topic cannot be read back; add a "
            "folder or another store to sink.to, or leave [repair] out"
        )
