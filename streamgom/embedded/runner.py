"""Runs a job on files. They are read in full before any is merged, so no event is ever late."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Literal, Protocol, TypeVar

import pyarrow as pa

from streamgom.config import Config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.embedded.budget import Budget
from streamgom.embedded.buffer import Handle, SegmentBuffer
from streamgom.embedded.merging import merge_slices, plan_slices
from streamgom.embedded.reading import FileReport, Tally, read_files
from streamgom.embedded.summary import Summary as Summary
from streamgom.embedded.summary import moved_to_filtered
from streamgom.errors import InputError
from streamgom.formats.files import open_files
from streamgom.formats.text.small_files import SmallFiles
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.model.events import DEDUPE
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.model.records import InputFile
from streamgom.model.threads import map_ahead, thread_pool

AnyMerger = TypeVar("AnyMerger", bound=Merger)


class ResultWriter(Protocol):
    def write(self, rows: pa.RecordBatch) -> None: ...

    def write_events(self, rows: pa.RecordBatch) -> None: ...

    def reject(self, rows: pa.RecordBatch) -> None: ...


class Discard:
    """The output of a run that only counts."""

    def write(self, rows: pa.RecordBatch) -> None:
        pass

    def write_events(self, rows: pa.RecordBatch) -> None:
        pass

    def reject(self, rows: pa.RecordBatch) -> None:
        pass


class Watcher:
    """Hears how a run is going. This one does not listen."""

    def opened(self, files: Sequence[InputFile]) -> None:
        pass

    def read(self, stored_bytes: int) -> None:
        pass

    def merged(self, share: float) -> None:
        pass

    def wrote(self, rows: pa.RecordBatch) -> None:
        pass


def run(
    config: Config,
    sources: Sequence[object],
    output: ResultWriter | None = None,
    *,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    job: Job | None = None,
) -> Summary:
    """Write the results to `output`, or else to the config's destinations."""
    job, watcher = job or build_job(config), watcher or Watcher()
    files = open_files(sources, config.input, job.fields, skim=True)
    if output is not None:
        return run_job(job, files, output, config, watcher)

    from streamgom.embedded.guard import guarded_output
    from streamgom.embedded.versions import outside

    mode: Literal["new", "overwrite"] = "overwrite" if overwrite else "new"
    with guarded_output(config, job, sources, input_id=input_id(files), mode=mode) as guard:
        summary = run_job(job, files, guard.output, config, watcher, guard.admit)
        if overwrite and guard.output.stores:  # what incremental runs kept for repair
            guard.output.obsolete += outside(guard.output.metadata, {})
    return guard.completed(summary)


def run_job(
    job: Job,
    files: Sequence[InputFile],
    output: ResultWriter,
    config: Config,
    watcher: Watcher,
    before_fold: Callable[[Lists], Lists] | None = None,
) -> Summary:
    watcher.opened(files)
    with closing(Passes(job, output, config, watcher, before_fold)) as passes:
        passes.read([small := SmallFiles(files)])
        passes.read(small.left_out())
        passes.refuse_unreadable()
        mergers = passes.merge(lambda wanted: [Merger(job) for _ in range(wanted)])
    passes.finish(mergers)
    # The buffer has left holes that are too small for the buffers of the last files.
    pa.default_memory_pool().release_unused()
    return passes.summary(sum(merger.duplicates for merger in mergers))


class Passes:
    """The two passes of one run: `read`, as often as needed, and then `merge`."""

    def __init__(
        self,
        job: Job,
        output: ResultWriter,
        config: Config,
        watcher: Watcher,
        before_fold: Callable[[Lists], Lists] | None = None,
        fold: bool = True,
    ) -> None:
        """`before_fold` gives what is to be merged of each block's segment, on any thread."""
        self.budget = Budget.of(config.run)
        self.reports: list[FileReport] = []
        self.results = 0
        #: Whether earlier runs have read a part of the input.
        self.goes_on = False
        self._job, self._output, self._watcher = job, output, watcher
        self._before_fold, self._folding = before_fold or _unchanged, fold
        self._review = job.review()
        self._strict = config.input.strict
        self._buffer = SegmentBuffer(self.budget.buffer_bytes, config.run.spill)
        self._handles: list[Handle] = []

    def read(self, files: Sequence[InputFile]) -> list[FileReport]:
        handles, reports = read_files(
            files,
            self._prepare,
            self._buffer,
            self.budget,
            strict=self._strict,
            on_rejects=self._output.reject,
            on_bytes=self._watcher.read,
        )
        self._handles += handles
        self.reports += reports
        return reports

    def add(self, segment: Lists) -> None:
        """Events that come from no file."""
        if len(segment):
            self._handles.append(self._buffer.put(self.fold(segment)))

    def fold(self, segment: Lists) -> Lists:
        """Duplicates are found among single events, so a segment that may have any stays whole."""
        folds = self._folding and len(segment) and DEDUPE not in segment.rows.schema.names
        return self._job.fold(segment) if folds else segment

    def _prepare(self, segment: Lists) -> Lists:
        if not self.goes_on:
            self._review.see(segment)
        return self.fold(self._before_fold(segment))

    @property
    def tally(self) -> Tally:
        return sum((report.tally for report in self.reports), Tally())

    def refuse_unreadable(self) -> None:
        total = self.tally.account
        if total.read and total.rejected == total.read:
            first = next(report for report in self.reports if report.first_reject)
            raise InputError(
                f"none of the {total.read:,} records could be read as {first.file.description}. "
                f"The first is {first.first_reject}. Check --format, --key and --time"
            )

    def merge(
        self,
        make_mergers: Callable[[int], Sequence[AnyMerger]],
        before_merge: Callable[[Lists], Lists] | None = None,
    ) -> list[AnyMerger]:
        """`make_mergers` is told how many would suit. They are given back still open.

        `before_merge` gives what a merger is to get of each share of a segment, on any thread.
        """
        self._add_seeds()
        slices = plan_slices(self._handles, self.budget)
        mergers = list(make_mergers(slices.reducers))

        def on_slice() -> None:
            self._write_events(mergers)
            self._watcher.merged(1 / len(slices.ends))

        keep = before_merge or _unchanged
        for rows in merge_slices(
            self._handles, slices, self._buffer, mergers, self.budget, keep, on_slice
        ):
            self.write(rows)
        return mergers

    def finish(self, mergers: Sequence[Merger], watermark: int | None = None) -> None:
        """Close all results, or only those that the watermark finishes."""

        def last_step(merger: Merger) -> pa.RecordBatch:
            return merger.close("end") if watermark is None else merger.advance(watermark)

        with thread_pool(self.budget.threads, "close") as pool:
            for rows in map_ahead(pool, last_step, mergers, self.budget.threads):
                self.write(rows)
        self._write_events(mergers)

    def _write_events(self, mergers: Sequence[Merger]) -> None:
        for merger in mergers:
            if events := merger.take_events():
                self._output.write_events(events)

    def _add_seeds(self) -> None:
        first, last = self.tally.first, self.tally.last
        seeds = self._job.seeds(first, last) if first <= last else None
        if seeds:
            self.add(self._before_fold(order(group(seeds))))

    def summary(self, duplicates: int = 0, late: int = 0) -> Summary:
        """The mergers' `duplicates` count as filtered."""
        summary = Summary.of(self.reports, self.results)
        # What a review says of no input at all is left out, since it has been shown none.
        unfounded = self._job.review().warnings() if self.goes_on else []
        warnings = [warning for warning in self._review.warnings() if warning not in unfounded]
        summary = replace(
            summary,
            events=summary.events - late,
            late=late,
            warnings=(*summary.warnings, *warnings),
        )
        return moved_to_filtered(summary, duplicates, "duplicates")

    def count(self, rows: pa.RecordBatch) -> None:
        """Results that the caller writes in another way."""
        self.results += len(rows)
        self._review.see_results(rows)

    def write(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self.count(rows)
            self._watcher.wrote(rows)
            self._output.write(rows)

    def close(self) -> None:
        self._buffer.close()


def _unchanged(segment: Lists) -> Lists:
    return segment


def input_id(files: Sequence[InputFile]) -> str | None:
    """The same for the same files under any names. A pipe has none."""
    if any(file.size is None for file in files):
        return None
    marks = sorted((file.rank, file.size or 0) for file in files)
    return hashlib.blake2b(repr(marks).encode(), digest_size=16).hexdigest()
