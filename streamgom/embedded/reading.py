"""The first pass: decode, group and order every block, on all cores, and buffer the segments."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.embedded.budget import Budget
from streamgom.embedded.buffer import Handle, SegmentBuffer
from streamgom.errors import InputError
from streamgom.model.arrays import as_arrow, as_numpy, concat, strings
from streamgom.model.events import BEFORE_ALL, NEVER, TIME
from streamgom.model.field_counts import FieldCounts
from streamgom.model.lists import Lists
from streamgom.model.records import Account, Block, Decoded, InputFile
from streamgom.model.threads import interleave, map_ahead, thread_pool

#: A file with more than this share of its records rejected draws a warning.
WORRYING_SHARE = 0.01
EXAMPLE_LENGTH = 200


@dataclass(frozen=True)
class Tally:
    """What some blocks held."""

    account: Account = field(default_factory=Account)
    #: How many were filtered for each reason, where the decoder tells.
    filtered_by: Counter[str] = field(default_factory=Counter)
    fields: FieldCounts = field(default_factory=FieldCounts)
    #: The times of the earliest and the latest event.
    first: int = NEVER
    last: int = BEFORE_ALL

    @classmethod
    def of(cls, decoded: Decoded) -> "Tally":
        account = Account(len(decoded.events), decoded.filtered, rejected=len(decoded.rejects))
        tally = cls(account, Counter(decoded.filtered_by), decoded.counts)
        if not account.events:
            return tally
        times = as_numpy(decoded.events[TIME])
        return replace(tally, first=int(times.min()), last=int(times.max()))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.account + other.account,
            self.filtered_by + other.filtered_by,
            self.fields + other.fields,
            min(self.first, other.first),
            max(self.last, other.last),
        )


@dataclass
class FileReport:
    file: InputFile
    tally: Tally = field(default_factory=Tally)
    lines: int = 0
    first_reject: str | None = None

    def warnings(self) -> list[str]:
        rejected, read = self.tally.account.rejected, self.tally.account.read
        if rejected <= WORRYING_SHARE * read:
            return list(self.file.warnings)
        share = f"{rejected:,} of {read:,} records ({rejected / read:.0%})"
        return [*self.file.warnings, f"{share} were rejected. The first is {self.first_reject}"]


@dataclass(frozen=True)
class _BlockReport:
    file: FileReport
    tally: Tally
    lines: int
    stored_bytes: int
    rejects: pa.RecordBatch
    handle: Handle | None


def read_files(
    files: Sequence[InputFile],
    prepare: Callable[[Lists], Lists],
    buffer: SegmentBuffer,
    budget: Budget,
    *,
    strict: bool,
    on_rejects: Callable[[pa.RecordBatch], None],
    on_bytes: Callable[[int], None],
) -> tuple[list[Handle], list[FileReport]]:
    """`prepare` gives what is to be kept of each block's segment, on the thread that made it."""
    reports = [FileReport(file) for file in files]

    def blocks_of(report: FileReport) -> Iterator[tuple[FileReport, Block]]:
        return ((report, block) for block in report.file.blocks(budget.block_bytes))

    def process(work: tuple[FileReport, Block]) -> _BlockReport:
        report, block = work
        decoded, handle = block.decode(), None
        if events := [batch for batch in (decoded.events, decoded.markers) if batch]:
            if len(kept := prepare(order(group(concat(events))))):
                handle = buffer.put(kept)
            decoded.confirm()
        sizes = decoded.lines, block.stored_bytes
        return _BlockReport(report, Tally.of(decoded), *sizes, decoded.rejects, handle)

    handles = []
    # A compressed file has one reader, so several are read at once to keep every core busy.
    width = 1 if strict else budget.threads
    with thread_pool(width, "read") as readers, thread_pool(budget.threads, "group") as workers:
        blocks = interleave(readers, (blocks_of(report) for report in reports), width)
        for done in map_ahead(workers, process, blocks, budget.threads + 1):
            report = done.file
            if len(done.rejects):
                rejects = _placed(done.rejects, report)
                report.first_reject = report.first_reject or _describe(rejects)
                if strict:
                    raise InputError(f"{report.first_reject} (--strict stops at a rejected record)")
                on_rejects(rejects)
            report.tally += done.tally
            report.lines += done.lines
            handles += [done.handle] if done.handle else []
            on_bytes(done.stored_bytes)
    return handles, reports


def _placed(rejects: pa.RecordBatch, report: FileReport) -> pa.RecordBatch:
    """A block's rejects with their file's name, and lines counted from the file's first."""
    lines = as_numpy(rejects.column("line"))
    name = report.file.name.encode(errors="backslashreplace").decode()
    columns = {"file": strings([name]).take(as_arrow(lines * 0))}
    columns["line"] = as_arrow(lines + report.lines + 1)
    return pa.record_batch(columns | {n: rejects[n] for n in ("position", "reason", "record")})


def _describe(rejects: pa.RecordBatch) -> str:
    first = rejects[:1].to_pylist()[0]
    example = (first["record"] or b"")[:EXAMPLE_LENGTH].decode(errors="backslashreplace")
    place = f"{first['file']}:{first['line']}: {first['reason']}"
    return f"{place}: {example!r}" if example else place
