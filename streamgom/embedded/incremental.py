"""`--incremental`: a run that reads only new bytes, and goes on from the state of the last one.

The state is the catalog of files and the mergers as they stood at a watermark. All results that
the watermark has not closed are written as open ones, which the next run replaces.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.embedded.budget import Budget
from streamgom.embedded.merging import merge_slices, plan_slices
from streamgom.embedded.new_parts import NewPart
from streamgom.embedded.reading import FileReport, read_files
from streamgom.embedded.runner import Summary, Watcher, refuse_unreadable
from streamgom.embedded.shelf import Shelf, Ticket
from streamgom.errors import InputError, StateError
from streamgom.formats.stored import list_files
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.merge.packing import pack, unpack
from streamgom.merge.wire import frame, unframe
from streamgom.model.arrays import concat
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.times import DAY
from streamgom.replay.catalog import Catalog, Known, Unread
from streamgom.replay.sources import Opener, Source, stop_at
from streamgom.sink.base import Description
from streamgom.sink.cost.output import open_configured_output
from streamgom.sink.output import Output

#: How far back a later run may bring events, for a job with no time-out of its own.
DEFAULT_MARGIN = DAY
#: Their number is fixed by the first run, which may be much smaller than later ones.
LEAST_MERGERS = 2

_FILES = TypeAdapter(dict[int, Known])


@dataclass
class State:
    files: dict[int, Known]
    watermark: int
    #: A snapshot of each merger.
    mergers: list[dict[str, pa.RecordBatch]]

    def encode(self, job: Job) -> bytes:
        header = {
            "kind": "incremental",
            "state_version": job.state_version,
            "files": _FILES.dump_python(self.files, mode="json"),
            "watermark": self.watermark,
            "mergers": len(self.mergers),
        }
        numbered = enumerate(self.mergers)
        return frame(header, pack({f"{n}/{k}": v for n, own in numbered for k, v in own.items()}))

    @classmethod
    def decode(cls, stored: bytes, job: Job) -> "State":
        header, body = unframe(stored, "the state of the last incremental run")
        if header["state_version"] != job.state_version:
            raise StateError(
                f"the last incremental run kept version {header['state_version']} of the job's "
                f"state, and the job now has {job.state_version}; start again with --overwrite"
            )
        mergers: list[dict[str, pa.RecordBatch]] = [{} for _ in range(header["mergers"])]
        for name, batch in unpack(body).items():
            number, part = name.split("/")
            mergers[int(number)][part] = batch
        return cls(_FILES.validate_python(header["files"]), header["watermark"], mergers)


def run_incremental(
    config: Config,
    sources: Sequence[object],
    *,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Summary:
    """`results` counts the rows written: those that closed in this run, and all open ones."""
    job = build_job(config.job)
    patterns = [source for source in sources if isinstance(source, str | Path)]
    if len(patterns) < len(sources):
        raise InputError("an incremental run has to recognise its input later: give it files")
    with open_configured_output(
        config,
        Description.of(job, config.input),
        input_id=None,
        mode="overwrite" if overwrite else "append",
    ) as output:
        state = State.decode(output.state, job) if output.state else State({}, BEFORE_ALL, [])
        files = Opener(config.input, job.fields).open(list_files(patterns))
        budget = Budget.of(config.run)
        with closing(Shelf(budget.shelf_bytes, config.run.spill)) as shelf:
            summary = _Run(config, job, state, output, watcher or Watcher(), budget, shelf).over(
                files
            )
    return replace(summary, rejected_at=tuple(output.rejected_at))


@dataclass
class _Run:
    config: Config
    job: Job
    state: State
    output: Output
    watcher: Watcher
    budget: Budget
    shelf: Shelf
    tickets: list[Ticket] = field(default_factory=list)
    reports: list[FileReport] = field(default_factory=list)
    parts: list[NewPart] = field(default_factory=list)
    results: int = 0

    def over(self, sources: Sequence[Source]) -> Summary:
        catalog = Catalog(self.state.files)
        self.watcher.opened([source.file for source in sources])
        lateness = micros(self.config.input.lateness)
        waiting = catalog.read_new(sources, self._read, lambda: self._clock() - lateness, stop_at)
        if not self.state.files:
            refuse_unreadable(self.reports)

        # Keeping a whole time-out unmerged lets a later run take whatever could still join it.
        timeout = self.job.idle_timeout
        margin = lateness + (DEFAULT_MARGIN if timeout is None else timeout)
        watermark = max(self.state.watermark, self._clock() - margin)
        mergers = self._merge(watermark)
        kept = State(catalog.entries, watermark, [merger.snapshot() for merger in mergers])
        stored = kept.encode(self.job)
        open_rows = concat([merger.close("end") for merger in mergers])
        self.output.keep(stored, open_rows)

        summary = Summary.of(self.reports, self.results + len(open_rows))
        notes = (f"{u.source.stored.name}: the last line is unfinished, and waits" for u in waiting)
        return replace(summary, warnings=(*summary.warnings, *notes))

    def _clock(self) -> int:
        return max((time for part in self.parts for time in part.clocks), default=BEFORE_ALL)

    def _read(self, found: list[Unread]) -> list[Unread]:
        parts = [NewPart(unread, self.state.watermark) for unread in found]
        tickets, reports = read_files(
            parts,
            self.job,
            self.shelf,
            self.budget,
            strict=self.config.input.strict,
            on_rejects=self.output.reject,
            on_bytes=self.watcher.read,
        )
        for unread, report in zip(found, reports, strict=True):
            unread.lines += report.lines
        self.parts += parts
        self.tickets += tickets
        self.reports += reports
        return found

    def _merge(self, watermark: int) -> list[Merger]:
        slices = plan_slices(self.tickets, self.budget)
        snapshots = self.state.mergers or [{}] * max(slices.reducers, LEAST_MERGERS)

        class Held(Merger):
            """Leaves later events unmerged, so that the next run can add others among them."""

            def advance(self, until: int) -> pa.RecordBatch:
                return super().advance(min(until, watermark))

        mergers = [Held.restore(self.job, each, self.state.watermark) for each in snapshots]
        slices = replace(slices, reducers=len(mergers))

        def on_slice() -> None:
            self.watcher.merged(1 / len(slices.ends))

        merged = merge_slices(self.tickets, slices, self.shelf, mergers, self.budget, on_slice)
        for rows in chain(merged, (merger.advance(watermark) for merger in mergers)):
            if len(rows):
                self.results += len(rows)
                self.watcher.wrote(rows)
                self.output.write(rows)
        return mergers
