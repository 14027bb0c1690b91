"""`--incremental`: a run that reads only new bytes, and goes on from the state of the last one.

The state is the catalog of files and the mergers as they stood at a watermark. All results that
the watermark has not closed are written as open ones, which the next run replaces.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.embedded.destinations import open_configured_output
from streamgom.embedded.merging import HeldMerger
from streamgom.embedded.new_parts import NewPart
from streamgom.embedded.runner import Passes, Summary, Watcher
from streamgom.errors import InputError, StateError
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.merge.packing import pack, unpack
from streamgom.model.arrays import concat
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.stored import Format
from streamgom.model.times import DAY
from streamgom.replay.catalog import STORED_FILES, Catalog, Known, Unread
from streamgom.replay.sources import Opener, Source, stop_at
from streamgom.shuffle.frames import frame, unframe
from streamgom.sink.base import Description
from streamgom.sink.output import Output
from streamgom.sources.stored import list_files

#: How far back a later run may bring events, for a job with no time-out of its own.
DEFAULT_MARGIN = DAY
#: Their number is fixed by the first run, which may be much smaller than later ones.
LEAST_MERGERS = 2

INCREMENTAL_STATE = Format(1)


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
            "files": STORED_FILES.encode(self.files),
            "watermark": self.watermark,
            "mergers": len(self.mergers),
        }
        numbered = enumerate(self.mergers)
        return frame(
            INCREMENTAL_STATE,
            header,
            pack({f"{n}/{k}": v for n, own in numbered for k, v in own.items()}),
        )

    @classmethod
    def decode(cls, stored: bytes, job: Job) -> "State":
        header, body = unframe(INCREMENTAL_STATE, stored, "the state of the last incremental run")
        if header["state_version"] != job.state_version:
            raise StateError(
                f"the last incremental run kept version {header['state_version']} of the job's "
                f"state, and the job now has {job.state_version}; start again with --overwrite"
            )
        mergers: list[dict[str, pa.RecordBatch]] = [{} for _ in range(header["mergers"])]
        for name, batch in unpack(body).items():
            number, part = name.split("/")
            mergers[int(number)][part] = batch
        return cls(STORED_FILES.decode(header["files"]), header["watermark"], mergers)


def run_incremental(
    config: Config,
    sources: Sequence[object],
    *,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Summary:
    """`results` counts the rows written: those that closed in this run, and all open ones."""
    job = build_job(config)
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
        watcher = watcher or Watcher()
        watcher.opened([source.file for source in files])
        with closing(Passes(job, output, config, watcher)) as passes:
            run = _Run(job, state, output, passes, micros(config.input.lateness))
            summary = run.over(files)
    return replace(summary, rejected_at=tuple(output.rejected_at))


@dataclass
class _Run:
    job: Job
    state: State
    output: Output
    passes: Passes
    lateness: int
    parts: list[NewPart] = field(default_factory=list)

    def over(self, sources: Sequence[Source]) -> Summary:
        catalog, passes = Catalog(self.state.files), self.passes
        waiting = catalog.read_new(sources, self._read, self._horizon, stop_at)
        if not self.state.files:
            passes.refuse_unreadable()

        # Keeping a whole time-out unmerged lets a later run take whatever could still join it.
        margin = DEFAULT_MARGIN if self.job.idle_timeout is None else self.job.idle_timeout
        watermark = max(self.state.watermark, self._horizon() - margin)
        mergers = self._merge(watermark)
        kept = State(catalog.entries, watermark, [merger.snapshot() for merger in mergers])
        stored = kept.encode(self.job)
        open_rows = concat([merger.close("end") for merger in mergers])
        self.output.keep(stored, open_rows)

        summary = replace(passes.summary(), results=passes.results + len(open_rows))
        unfinished = (
            f"{u.source.stored.name}: the last line is unfinished, and waits" for u in waiting
        )
        return replace(summary, warnings=(*summary.warnings, *unfinished))

    def _horizon(self) -> int:
        """Events before this time would be late, were the files a stream."""
        clock = max((time for part in self.parts for time in part.clocks), default=BEFORE_ALL)
        return clock - self.lateness

    def _read(self, found: list[Unread]) -> list[Unread]:
        parts = [NewPart(unread, self.state.watermark) for unread in found]
        for unread, report in zip(found, self.passes.read(parts), strict=True):
            unread.lines += report.lines
        self.parts += parts
        return found

    def _merge(self, watermark: int) -> list[Merger]:
        def restore(wanted: int) -> list[Merger]:
            snapshots = self.state.mergers or [{}] * max(wanted, LEAST_MERGERS)
            mergers = [HeldMerger.restore(self.job, s, self.state.watermark) for s in snapshots]
            for merger in mergers:
                assert isinstance(merger, HeldMerger)
                merger.limit = watermark
            return mergers

        mergers = self.passes.merge(restore)
        self.passes.finish(mergers, watermark)
        return mergers
