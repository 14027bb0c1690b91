"""The decoder for every text format: log lines, JSON and delimited rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.formats.finishing import NO_REJECTS, Finisher, select
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.scan.program import Program
from streamgom.formats.scan.shapes import Shapes
from streamgom.formats.text.batches import unbatch
from streamgom.formats.text.grammar import compile_program
from streamgom.formats.wanted import Wanted
from streamgom.model.events import Int64s
from streamgom.model.records import Decoded, Records


class TextDecoder:
    def __init__(self, layout: Layout, wanted: Wanted) -> None:
        self.layout = layout
        self.program = compile_program(layout, wanted)
        self.scanner = Scanner(self.program)
        self._shapes = Shapes(self.program)
        self._finisher = Finisher(wanted, layout)
        # Another container's output is filtered, not rejected, if a filter says so. Only the
        # records that fail are scanned again for that, so it costs the others nothing.
        self._lenient = Scanner(replace(self.program, lenient=True)) if wanted.filters else None

    def decode(
        self,
        records: Records,
        source: int,
        views: bool = False,
        *,
        in_file: bool = False,
        items: bool = False,
    ) -> Decoded:
        """A reject's `line` is its number among the records. Arrow cannot filter `views`.

        A batch's items have its position, or `in_file` each its own. `items` adds their columns.
        """
        decoded, failed = self._decode(records, source, views)
        if self.program.batch_names and (found := unbatch(self.scanner, records, failed)):
            decoded, _ = self._decode(found.numbered(), source, views)
            return found.place(decoded, records, in_file, items)
        return decoded

    def unbatched(self, records: Records) -> Records:
        """A file's records, with each batch replaced by its items."""
        found = unbatch(self.scanner, records) if self.program.batch_names else None
        return found.records if found else records

    def _decode(self, records: Records, source: int, views: bool) -> tuple[Decoded, Int64s]:
        """Also gives the numbers of the records that the scanner could not read."""
        shape = self._shapes.like(_example(records)) if len(records) > 1 else None
        arrays, outcomes, details, zoned = self.scanner.read(
            records.data, records.starts, records.ends, views and not self._lenient, shape
        )
        all_events = len(zoned) == len(records)
        positions = records.positions if all_events else records.positions[outcomes == 0]
        columns = named_columns(self.program, arrays)
        done = self._finisher.events(columns, zoned, positions, source, records)
        filtered = done.filtered
        if all_events and done.failures is None:
            decoded = Decoded(done.events, NO_REJECTS, filtered, len(records), counts=done.counts)
            return decoded, records.positions[:0]
        done.note_failures(outcomes, details)
        failed = unread = np.flatnonzero(outcomes > int(Outcome.NOT_A_RECORD))
        if self._lenient and len(failed):
            starts, ends = records.starts[failed], records.ends[failed]
            arrays = self._lenient.read(records.data, starts, ends)[0]
            ruled_out = self._finisher.ruled_out(named_columns(self.program, arrays), len(failed))
            failed, filtered = failed[~ruled_out], filtered + int(ruled_out.sum())
        rejects = self._finisher.rejects(
            select(records, failed), failed, outcomes[failed], details[failed]
        )
        return Decoded(done.events, rejects, filtered, len(records), counts=done.counts), unread

    def without_blanks(self, records: Records) -> Records:
        """Without blank, comment and header lines."""
        return select(
            records, self.scanner.find_records(records.data, records.starts, records.ends)
        )


def _example(records: Records) -> bytes:
    middle = len(records) // 2
    return bytes(records.data[records.starts[middle] : records.ends[middle]])


def named_columns(program: Program, arrays: list[pa.Array | None]) -> dict[str, pa.Array]:
    pairs = zip(program.outputs, arrays, strict=True)
    return {output.name: array for output, array in pairs if array is not None}
