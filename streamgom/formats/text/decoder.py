"""The decoder for every text format: log lines, JSON and delimited rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.formats.finishing import NO_REJECTS, Finisher, select
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.scan.program import Program
from streamgom.formats.scan.shapes import Shapes
from streamgom.formats.text.grammar import compile_program
from streamgom.formats.wanted import Wanted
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

    def decode(self, records: Records, source: int, views: bool = False) -> Decoded:
        """A reject's `line` is its number among the records. Arrow cannot filter `views`."""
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
            return Decoded(done.events, NO_REJECTS, filtered, len(records), counts=done.counts)
        done.note_failures(outcomes, details)
        failed = np.flatnonzero(outcomes > int(Outcome.NOT_A_RECORD))
        if self._lenient and len(failed):
            starts, ends = records.starts[failed], records.ends[failed]
            arrays = self._lenient.read(records.data, starts, ends)[0]
            ruled_out = self._finisher.ruled_out(named_columns(self.program, arrays), len(failed))
            failed, filtered = failed[~ruled_out], filtered + int(ruled_out.sum())
        rejects = self._finisher.rejects(
            select(records, failed), failed, outcomes[failed], details[failed]
        )
        return Decoded(done.events, rejects, filtered, len(records), counts=done.counts)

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
