"""A task's records in time order, from wherever its files are by now."""

import heapq
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.limits import LONGEST_RECORD
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import NEVER, POSITION, TIME, Int64s
from streamgom.model.records import Block, Records
from streamgom.replay.catalog import Known, digest, head_of
from streamgom.replay.epochs import Epoch, FileSplit, Span, Task
from streamgom.replay.ordering import SPLIT, TimeOrder
from streamgom.replay.sources import Opener, Source, rotated_from
from streamgom.sources.faults import is_io_fault
from streamgom.sources.stored import Stored, ignore_missing, list_files

#: Beside time, split and position, a row has its record and an index into the reader's `layouts`.
RECORD, LAYOUT = "record", "layout"

#: A block's sorted rows, if it has any for the task, and the earliest time in the spans after it.
_Run = tuple[pa.RecordBatch | None, int]


class TaskReader:
    def __init__(
        self,
        epoch: Epoch,
        task: Task,
        opener: Opener,
        catalog: Mapping[int, Known],
        order: TimeOrder,
    ) -> None:
        self._epoch, self._task = epoch, task
        self._opener, self._catalog, self._order = opener, catalog, order
        self._listed: list[Source] | None = None
        #: Why a file could not be looked at, which may be the one that is sought.
        self._fault: InputError | None = None
        self.layouts: list[bytes] = []

    def batches(self) -> Iterator[pa.RecordBatch | None]:
        """The rows, with a `None` for each block read, as a sign of life.

        It always reads on in the file whose unread spans hold the earliest time. So a file is
        opened only when its turn comes, and all rows before that time are final.
        """
        splits = self._task.splits
        runs = [self._runs(number, split) for number, split in enumerate(splits)]
        queue = [(min(s.earliest for s in split.spans), n) for n, split in enumerate(splits)]
        heapq.heapify(queue)
        while queue:
            _, number = heapq.heappop(queue)
            run, unread_from = next(runs[number])
            if unread_from < NEVER:
                heapq.heappush(queue, (unread_from, number))
            else:
                runs[number].close()
            if run is not None:
                self._order.add(run)
            yield None
            yield from self._order.take(queue[0][0] if queue else NEVER)

    def _runs(self, number: int, split: FileSplit) -> Generator[_Run, None, None]:
        spans = np.array(split.spans, np.int64)
        starts, _, stops, earliest, _ = spans.T
        unread_from = np.append(np.minimum.accumulate(earliest[::-1])[::-1], NEVER)
        reached = split.spans[0].start
        for block in self._locate(split).file.blocks(self._epoch.block_bytes, reached):
            # The spans from `first` up to `begun` overlap the block.
            first = np.searchsorted(stops, reached, "right")
            begun = np.searchsorted(starts, block.stop)
            run = None
            if first < begun:
                records = block.records()
                _check(split, [s for s in split.spans[first:begun] if s.start >= reached], records)
                run = self._run(number, block, records, spans[first:begun])
            reached = block.stop
            yield run, int(unread_from[np.searchsorted(stops, reached, "right")])
        raise _changed(split, f"ends before position {split.spans[-1].stop:,}")

    def _run(
        self, number: int, block: Block, records: Records, spans: Int64s
    ) -> pa.RecordBatch | None:
        """The block's records that belong to the task, sorted."""
        positions = records.positions
        starts, _, stops, earliest, latest = spans.T
        span = np.maximum(np.searchsorted(starts, positions, "right") - 1, 0)
        times = earliest[span]
        if len(events := block.decode().events):
            times[np.searchsorted(positions, as_numpy(events[POSITION]))] = as_numpy(events[TIME])
        # Whatever it decodes to now, a record is in exactly one of the tasks that have its span.
        times = np.clip(times, earliest[span], latest[span])
        in_span = (positions >= starts[span]) & (positions < stops[span])
        rows = np.flatnonzero(in_span & (times >= self._task.since) & (times < self._task.until))
        if not len(rows):
            return None
        rows = rows[np.argsort(times[rows], kind="stable")]
        if (layout := block.layout) not in self.layouts:
            self.layouts.append(layout)
        numbers = {
            TIME: times[rows],
            SPLIT: np.full(len(rows), number),
            POSITION: positions[rows],
            LAYOUT: np.full(len(rows), self.layouts.index(layout)),
        }
        columns = {name: as_arrow(values) for name, values in numbers.items()}
        return pa.record_batch(columns | {RECORD: _values(records, rows)})

    def _locate(self, split: FileSplit) -> Source:
        known = self._catalog[split.file]
        for source in self._candidates(split):
            head = head_of(replace(source, growing=False)) if source.file.rank == split.rank else []
            if len(head) >= len(known.head) and known.begins_like(head):
                return source
        raise self._fault or InputError(
            f"{split.name} is gone, and no file beside it or in {', '.join(self._epoch.patterns)} "
            "has its content"
        )

    def _candidates(self, split: FileSplit) -> Iterator[Source]:
        def pass_over(_: Stored, error: InputError) -> None:
            if is_io_fault(error):
                self._fault = self._fault or error

        def open_readable(files: list[Stored]) -> list[Source]:
            return self._opener.open(files, pass_over)

        if not self._opener.together:
            yield from open_readable(list_files([split.name], ignore_missing))
        if self._listed is None:
            self._listed = open_readable(list_files(self._epoch.patterns, ignore_missing))
        # Of several copies, the one that the survey read is sure to be long enough.
        yield from sorted(self._listed, key=lambda source: source.stored.name != split.name)
        yield from open_readable(rotated_from([split.name]))


def _check(split: FileSplit, beginning: Sequence[Span], records: Records) -> None:
    for span in beginning:
        row = int(np.searchsorted(records.positions, span.start))
        if row == len(records) or digest(records, row) != span.digest:
            raise _changed(split, f"has another record at position {span.start:,}")


def _changed(split: FileSplit, change: str) -> InputError:
    return InputError(f"{split.name} has changed since it was surveyed: it {change}")


def _values(records: Records, rows: Int64s) -> pa.Array:
    """A copy of some records. One that is too long stays just long enough to be rejected."""
    ends = np.minimum(records.ends, records.starts + LONGEST_RECORD + 1)
    # As offsets, the bounds make the even items the records, and the odd ones the gaps between.
    bounds = pa.py_buffer(np.column_stack([records.starts, ends]))
    items = pa.Array.from_buffers(
        pa.large_binary(), 2 * len(ends) - 1, [None, bounds, records.data]
    )
    return items.take(as_arrow(2 * rows)).cast(pa.binary())
