"""`rebuild`: recompute results from the topic and from files, and replace those that are stored."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from typing import Any

from streamgom.changes.correcting import correct, stored_rows
from streamgom.changes.diff import CorrectionScope, Outcome
from streamgom.changes.erased import keep_erasures, load_erasures
from streamgom.changes.history import History
from streamgom.changes.recomputed import Recomputed
from streamgom.changes.stretches import LISTED, pause_of
from streamgom.config import Config, load_config, parse_config
from streamgom.config.base import micros
from streamgom.correct import handover, service_state
from streamgom.correct.cutoffs import Anchors
from streamgom.correct.erasures_topic import announced
from streamgom.correct.history import HistoryKeeper, as_late_events, as_new_history, keeper_for
from streamgom.correct.inputs import Inputs
from streamgom.correct.merging import start_mergers
from streamgom.correct.ranges import TimeRange, describe_left
from streamgom.correct.shared import (
    Corrected,
    RebuildWatcher,
    all_metadata,
    first_metadata,
    has_kafka,
    locked,
    wait_for,
)
from streamgom.correct.topic import InputTopic
from streamgom.embedded.incremental_state import forget_history, watermark_of
from streamgom.embedded.preparing import prepare
from streamgom.errors import ConfigError, InputError
from streamgom.formats.files import open_files
from streamgom.formats.records.supply import patiently
from streamgom.jobs import build_job
from streamgom.kafka.topics import Topics
from streamgom.merge.history_entries import without
from streamgom.merge.merger import Merger
from streamgom.model.advice import start_afresh
from streamgom.model.arrays import as_arrow, as_numpy, concat
from streamgom.model.erasures import Erasures
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import ITEM, InputFile
from streamgom.service.field_types import with_field_types
from streamgom.sink.corrector import Corrector
from streamgom.sink.pipelines import has_pipelines
from streamgom.sink.selection import Selection, Time


def rebuild(
    config: str | PathLike[str] | Mapping[str, Any] | Config,
    files: object = (),
    *,
    since: Time,
    until: Time | None = None,
    dry_run: bool = False,
) -> Corrected:
    """Recompute every result that has an event in a range of time, as `streamgom rebuild` does.

    It reads the config's topic, if it has `[kafka]`, and `files` together. Without `until`, the
    service must be stopped, and it then goes on from the rebuild's state.
    """
    if not isinstance(config, Config):
        config = parse_config(config) if isinstance(config, Mapping) else load_config(config)
    sources = files if isinstance(files, list | tuple) else [files]
    return run_rebuild(config, sources, TimeRange.of(since, until), dry_run, RebuildWatcher())


def run_rebuild(
    config: Config,
    sources: Sequence[object],
    wanted: TimeRange,
    dry_run: bool,
    watcher: RebuildWatcher,
) -> Corrected:
    if not (config.sink.to or config.sink.choose or config.sink.events_to):
        raise ConfigError("the config has no destination to correct; set `to` under [sink]")
    if not sources and not has_kafka(config):
        raise ConfigError("there is nothing to read: name files, or add [kafka] to the config")
    if has_kafka(config):
        given, afresh = config, wanted.until == NEVER
        config = patiently(lambda: wait_for(with_field_types(given, afresh=afresh)))
    job = build_job(config)
    if not has_kafka(config):  # as for `run`, the files' own types count
        prepared = prepare(config, sources)
        config, job, sources = prepared.config, prepared.job, prepared.sources
    elif sources:
        wait_for(service_state.require_brokers(config))
    files = open_files(sources, config.input, job.fields) if sources else []
    with _Rebuild(config, job, files, wanted, dry_run, watcher) as run:
        if not has_kafka(config):
            return run.from_files()
        return run.to_the_end() if wanted.until == NEVER else run.beside_the_service()


class _Rebuild(ExitStack):
    def __init__(
        self,
        config: Config,
        job: Job,
        files: Sequence[InputFile],
        wanted: TimeRange,
        dry_run: bool,
        watcher: RebuildWatcher,
    ) -> None:
        super().__init__()
        self._config, self._job, self._files = config, job, files
        self._wanted, self._dry_run, self._watcher = wanted, dry_run, watcher
        self._warnings: list[str] = []

    def from_files(self) -> Corrected:
        self._open()
        self._inputs.fold_before = NEVER
        watermarks = map(watermark_of, all_metadata(self._correctors))
        settled = min((time for time in watermarks if time is not None), default=None)
        if settled is not None:
            self._refuse_open_balances("start again with `run --incremental --overwrite`")
        if any(map(has_pipelines, all_metadata(self._correctors))):
            self._warnings.append(
                "a service writes here too. With no [kafka] in the config, its recent results "
                "may yet be stored a second time; rebuild those with the service's own config"
            )
        self._inputs.read(self._files, None)
        return self._replace_settled(NEVER if settled is None else settled)

    def beside_the_service(self) -> Corrected:
        config = self._config
        keeps_history = bool(config.repair.within and self._files)
        self._open()
        self._inputs.fold_before = BEFORE_ALL if keeps_history else NEVER
        live = wait_for(service_state.look_beside(config, self._job))
        if live.settled is not None:
            self._refuse_open_balances(start_afresh(config, self._wanted.since))
        elif any(live.extents) and config.service.start == "earliest":
            raise service_state.never_started(config, self._wanted.since)
        self._inputs.read(self._files, self._topic(live.extents))
        settled = NEVER if live.settled is None else live.settled
        return self._replace_settled(settled, live.watermark if keeps_history else None)

    def to_the_end(self) -> Corrected:
        config, job = self._config, self._job
        commits = {} if self._dry_run else wait_for(service_state.require_stopped(config))
        self._open()
        debts = wait_for(service_state.debts(config, job))
        topic, watermark, unsent = self._read_to_the_end(debts.offsets)

        # Whatever the range, the stores must agree with the new state about what is open.
        open_since = max(BEFORE_ALL, watermark - pause_of(job))
        since = min(self._wanted.start(self._made.reach[0]), self._owed_since(debts, topic))
        if watermark > BEFORE_ALL:
            since = min(since, open_since)
        anchors = self._anchors(open_since)
        if not self._dry_run:
            wait_for(handover.suspend(config, since, commits))
        ended = bool(topic.partitions) and all(each.ended for each in topic.partitions)
        keeper = None
        if history := self._history():
            history.clear()
            write = as_new_history(history, open_since if ended else NEVER)
            keeper = keeper_for(self._made, config.repair, watermark, write)
        mergers = self._merge(anchors, watermark, config.service.reducers, keeper)
        self._inputs.passes.finish(mergers, watermark)
        if ended:
            self._inputs.passes.finish(mergers)

        outcome = self._correct(CorrectionScope(since, open_too=True), anchors)
        if len(outcome.short) and job.longest_pause is None:
            self._warnings.append(
                f"the service's state for {describe_left(outcome.short)} lacks what the input "
                "lacks, so their next results will be wrong until a rebuild has those events"
            )
        if not self._dry_run:
            for corrector in self._correctors:
                corrector.restart()
            read = [partition.progress for partition in topic.partitions]
            wait_for(handover.hand_over(config, job, mergers, read, unsent))
        return self._report(outcome, anchors)

    def _open(self) -> None:
        """The stores are locked first, so that no correction comes between reading and writing."""
        config, job = self._config, self._job
        self._correctors: Sequence[Corrector] = self.enter_context(
            locked(config, job, create=not self._dry_run)
        )
        if not any(each.readable for each in self._correctors):
            self._warnings.append(
                "no store shows what the results topic holds, so it is sent every result again, "
                "and no null for a result that is gone"
            )
        erasures = self._erasures()
        self._made = self.enter_context(Recomputed(job, config.run))
        self._inputs = self.enter_context(Inputs(config, self._made, erasures, self._watcher))

    def _erasures(self) -> Erasures:
        """A new destination is given the pipeline's, so that its service honours them too."""
        stores = all_metadata(self._correctors)
        erasures = load_erasures(stores)
        if has_kafka(self._config):
            erasures |= wait_for(announced(self._config))
        for metadata in () if self._dry_run or not erasures else stores:
            keep_erasures(metadata, erasures - load_erasures([metadata]))
        return erasures

    def _topic(self, extents: Sequence[range]) -> InputTopic:
        if not extents and not self._files:
            raise InputError(
                f"the topic {Topics.of(self._config).input} does not exist; check kafka.topic, or "
                "create it. To read files, name them"
            )
        return InputTopic(self._config, self._job, extents)

    def _owed_since(self, debts: service_state.Debts, topic: InputTopic) -> int:
        """The old state goes, and with it the only other way for these events into the stores."""
        first = self._made.reach[0]
        times = [first if debts.since is None else debts.since]
        times += [partition.earliest_unread for partition in topic.partitions]
        if metadata := first_metadata(self._correctors):
            history = History(metadata, self._job, self._config.name)
            times += [file.since for file in history.files("late", "marks")]
        if (within := self._config.repair.within) and debts.since is not None:
            # Late events may have been on their way from a consumer to the history.
            times.append(max(first, debts.since - micros(within)))
        return min(times)

    def _read_to_the_end(self, read: Mapping[int, int]) -> tuple[InputTopic, int, handover.Unsent]:
        """Also gives the watermark that the service goes on from."""
        config, now = self._config, time.time_ns() // 1000
        topic = self._topic(wait_for(service_state.input_extents(config)))
        unsent = self.enter_context(closing(handover.Unsent(config)))
        topic.on_dead_letters, topic.read_by_the_service = unsent.add, read
        self._inputs.guard_against_the_future(topic, now)
        self._inputs.fold_what_the_service_will_not_need(topic, now)
        self._inputs.read(self._files, topic)
        if future := sum(partition.progress.future for partition in topic.partitions):
            self._warnings.append(f"{future:,} events from the future go to the dead letters")
        first, last = self._made.reach
        if first > last:
            self._warnings.append("the input has no events, so the service starts with no state")
        else:
            self._wanted.require_events(first, last)
        extents = wait_for(service_state.input_extents(config))
        pairs = zip(extents, topic.partitions, strict=False)
        grown = [extent.stop > partition.offsets.stop for extent, partition in pairs]
        return topic, self._inputs.watermark(topic, grown, now), unsent

    def _replace_settled(self, settled: int, watermark: int | None = None) -> Corrected:
        wanted = self._wanted
        wanted.require_events(*self._made.reach)
        no_time_out = self._job.longest_pause is None
        anchors = self._anchors(BEFORE_ALL) if no_time_out else Anchors.none(self._job)
        keeper = None
        if watermark is not None and (history := self._history()):
            write = as_late_events(history, self._inputs.from_files)
            keeper = keeper_for(self._made, self._config.repair, watermark, write)
        self._inputs.passes.finish(self._merge(anchors, NEVER, None, keeper))
        outcome = self._correct(
            CorrectionScope(wanted.start(self._made.reach[0]), wanted.until, settled), anchors
        )
        return self._report(outcome, anchors)

    def _anchors(self, open_since: int) -> Anchors:
        for corrector in self._correctors:
            if corrector.readable and not corrector.holds_events:
                # Only a stretch that starts with the input can have begun before it.
                ends_from = max(BEFORE_ALL, self._made.reach[0] - pause_of(self._job))
                near = Selection(ends_from=ends_from, until=NEVER, final_only=True)
                with stored_rows(corrector, self._made, near) as stored:
                    return Anchors.find(self._made, stored, open_since)
        return Anchors.none(self._job)

    def _history(self) -> History | None:
        metadata = None if self._dry_run else first_metadata(self._correctors)
        return History(metadata, self._job, self._config.name) if metadata else None

    def _merge(
        self, anchors: Anchors, limit: int, count: int | None, keeper: HistoryKeeper | None
    ) -> list[Merger]:
        job = self._job

        def before_merge(events: Lists, keeper: HistoryKeeper | None = None) -> Lists:
            events = anchors.cutoffs.events_after(job, events)
            if keeper:
                keeper.add(events)
            return without(events, ITEM)

        mergers = self._inputs.passes.merge(
            lambda suited: start_mergers(job, count or suited, anchors, limit), before_merge
        )
        self._inputs.unfolded.merge(lambda _: mergers, partial(before_merge, keeper=keeper))
        if keeper:
            keeper.flush()
        return mergers

    def _correct(self, scope: CorrectionScope, anchors: Anchors) -> Outcome:
        """An incremental run's history would no longer explain rows that change, so it goes."""
        stores = [] if self._dry_run else all_metadata(self._correctors)
        if incremental := [each for each in stores if watermark_of(each) is not None]:
            trial = correct(self._correctors, self._made, scope, dry_run=True)
            for metadata in incremental if trial.touched else ():
                forget_history(metadata)
        return correct(
            self._correctors,
            self._made,
            scope,
            dry_run=self._dry_run,
            considered=anchors.cutoffs.rows_after,
            on_progress=self._watcher.corrected,
        )

    def _refuse_open_balances(self, instead: str) -> None:
        if self._job.longest_pause is None:
            raise ConfigError(
                f"{self._job.name} have no time-out, so every later result follows from those in "
                f"the range, and the open ones would go on from the old. Instead, {instead}"
            )

    def _report(self, outcome: Outcome, anchors: Anchors) -> Corrected:
        warnings = [*self._inputs.passes.summary().warnings, *self._warnings]
        since = self._wanted.start(self._made.reach[0])
        in_range = as_arrow(as_numpy(anchors.rows["end"]) >= since)
        short = concat([outcome.short, anchors.rows.filter(in_range).select(LISTED.names)])
        if len(short):
            warnings.append(
                f"left the results of {describe_left(short)}: they have events that the input "
                "lacks. To rebuild them, name the files that hold those events too"
            )
        if len(outcome.waiting):
            warnings.append(
                f"left the results of {describe_left(outcome.waiting)}: they are open, or not in "
                "every store yet. Run this again when they are final"
            )
        if not warnings and not outcome.touched + outcome.unchanged:
            warnings.append(f"no final result has an event {self._wanted}")
        counts = outcome.added, outcome.changed, outcome.removed, outcome.unchanged
        return Corrected(*counts, tuple(warnings))
