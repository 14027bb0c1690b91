"""The decoder for every text format: log lines, JSON and delimited rows."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from streamgom.formats.finishing import NO_REJECTS, Finisher
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.scan.program import Program
from streamgom.formats.scan.shapes import Shapes
from streamgom.formats.text.batches import unbatch
from streamgom.formats.text.framing import Framing, placed
from streamgom.formats.text.grammar import compile_program
from streamgom.formats.wanted import Wanted
from streamgom.model.events import Int64s
from streamgom.model.records import Decoded, Records

if TYPE_CHECKING:
    from streamgom.formats.scan._scan import Scanned

_SAMPLE_BYTES = 1 << 20
_MOST_EXAMPLES = 32
_FEWEST_APART = 101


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
        """A reject's `line` is its number among the records.

        A batch's items have its position, or `in_file` each its own. `items` adds their columns.
        """
        return self._with_batches(
            records, self._scan(records, views), source, views, in_file, items
        )

    def decode_lines(
        self, text: pa.Buffer, position: int, framing: Framing, source: int
    ) -> tuple[Records, Decoded] | None:
        """Split and decode the whole lines of a file at once. `None` if some must be joined."""

        def sample() -> list[bytes]:
            middle = text[text.size // 2 :][:_SAMPLE_BYTES]
            return _examples(framing.split(middle, 0, final=False).records)

        shortcut = self._shapes.shortcut(sample)
        found = self.scanner.read_lines(text, framing.newline, shortcut, framing.joins)
        if not found:
            return None
        starts, ends, scanned = found
        records = placed(text, starts, ends, position)
        return records, self._with_batches(records, scanned, source, views=True, in_file=True)

    def unbatched(self, records: Records) -> Records:
        """A file's records, with each batch replaced by its items."""
        found = unbatch(self.scanner, records) if self.program.batch_names else None
        return found.records if found else records

    def _scan(self, records: Records, views: bool) -> "Scanned":
        shortcut = self._shapes.shortcut(partial(_examples, records)) if len(records) > 1 else None
        return self.scanner.read(records.data, records.starts, records.ends, views, shortcut)

    def _with_batches(
        self,
        records: Records,
        scanned: "Scanned",
        source: int,
        views: bool,
        in_file: bool,
        items: bool = False,
    ) -> Decoded:
        decoded, failed = self._finish(records, scanned, source)
        if self.program.batch_names and (found := unbatch(self.scanner, records, failed)):
            numbered = found.numbered()
            decoded, _ = self._finish(numbered, self._scan(numbered, views), source)
            return found.place(decoded, records, in_file, items)
        return decoded

    def _finish(self, records: Records, scanned: "Scanned", source: int) -> tuple[Decoded, Int64s]:
        """Also gives the numbers of the records that the scanner could not read."""
        arrays, outcomes, details, zoned = scanned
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
            records.take(failed), failed, outcomes[failed], details[failed]
        )
        return Decoded(done.events, rejects, filtered, len(records), counts=done.counts), unread

    def without_blanks(self, records: Records) -> Records:
        """Without blank, comment and header lines."""
        return records.take(self.scanner.find_records(records.data, records.starts, records.ends))


def _examples(records: Records) -> list[bytes]:
    """Learning from a record takes as long as reading a few hundred."""
    step = max(len(records) // _MOST_EXAMPLES, min(_FEWEST_APART, len(records)), 1)
    spans = zip(records.starts[step // 2 :: step], records.ends[step // 2 :: step], strict=True)
    return [bytes(records.data[start:end]).strip() for start, end in spans]


def named_columns(program: Program, arrays: list[pa.Array | None]) -> dict[str, pa.Array]:
    pairs = zip(program.outputs, arrays, strict=True)
    return {output.name: array for output, array in pairs if array is not None}
