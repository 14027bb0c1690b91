"""The first pass: decode, group and order every block, on all cores, and buffer the segments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.embedded.budget import Budget
from streamgom.embedded.buffer import Handle, SegmentBuffer
from streamgom.errors import InputError
from streamgom.model.arrays import as_arrow, as_numpy, strings
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.lists import Lists
from streamgom.model.records import Account, Block, InputFile
from streamgom.model.threads import interleave, map_ahead, thread_pool

#: A file with more than this share of its records rejected draws a warning.
WORRYING_SHARE = 0.01
EXAMPLE_LENGTH = 200


@dataclass
class FileReport:
    """What one file held."""

    file: InputFile
    account: Account = field(default_factory=Account)
    lines: int = 0
    first_reject: str | None = None
    #: The times of its earliest and its latest event.
    first: int = NEVER
    last: int = BEFORE_ALL

    def warnings(self) -> list[str]:
        rejected, read = self.account.rejected, self.account.read
        if rejected <= WORRYING_SHARE * read:
            return list(self.file.warnings)
        share = f"{rejected:,} of {read:,} records ({rejected / read:.0%})"
        return [*self.file.warnings, f"{share} were rejected. The first is {self.first_reject}"]


@dataclass(frozen=True)
class _BlockReport:
    file: FileReport
    account: Account
    lines: int
    stored_bytes: int
    rejects: pa.RecordBatch
    handle: Handle | None
    reach: tuple[int, int]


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
        decoded, handle, reach = block.decode(), None, (NEVER, BEFORE_ALL)
        if len(decoded.events):
            segment = order(group(decoded.events))
            reach = segment.time_range()
            if len(kept := prepare(segment)):
                handle = buffer.put(kept.compact())
            decoded.confirm()
        account = Account(len(decoded.events), decoded.filtered, rejected=len(decoded.rejects))
        sizes = decoded.lines, block.stored_bytes
        return _BlockReport(report, account, *sizes, decoded.rejects, handle, reach)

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
            report.account += done.account
            report.lines += done.lines
            report.first = min(report.first, done.reach[0])
            report.last = max(report.last, done.reach[1])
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
