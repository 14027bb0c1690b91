"""Decodes rows that are already in columns: Parquet, Arrow, and tables handed in from Python."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.columnar.converting import Converter, as_text, binary_scalar, note_faults
from streamgom.formats.finishing import NO_REJECTS, Finisher
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_arrow, filter_rows
from streamgom.model.events import Int64s
from streamgom.model.records import Decoded, Records


class ColumnDecoder:
    """Gives what the rows would give as text."""

    def __init__(
        self, layout: Layout, wanted: Wanted, known: Sequence[str] = (), clean: bool = False
    ) -> None:
        """`known` are all of the table's columns, if the layout has only those that are read.

        If `clean`, no string is empty or a dash, and text may be left behind its views.
        """
        self.layout = layout
        self._finisher = Finisher(wanted, layout, known)
        found = wanted.find_columns(layout.columns)
        if lacking := wanted.lacking(list(found)):
            raise wanted.missing_error(lacking[0], layout.columns, "column")
        program = wanted.program(layout)
        self._converters = [Converter(output, program, clean) for output in wanted.outputs]
        #: For each output, the column behind each slot that it may be worked out from.
        self._inputs = [
            {wanted.slots[name]: layout.columns[found[name]] for name in sources if name in found}
            for sources in map(wanted.sources_of, wanted.outputs)
        ]
        #: The columns that are read at all.
        self.used = tuple(layout.columns[number] for number in sorted(set(found.values())))

    def decode(
        self, rows: pa.RecordBatch, positions: Int64s, source: int, records: Records | None = None
    ) -> Decoded:
        """If the rows were read from `records`, those are what is rejected."""
        count = len(positions)
        outcomes, details = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
        columns: dict[str, pa.Array] = {}
        zoned = np.ones(count, bool)
        for number, (converter, names) in enumerate(
            zip(self._converters, self._inputs, strict=True)
        ):
            inputs = {slot: rows.column(name) for slot, name in names.items()}
            values, faults, named_zone = converter.convert(inputs)
            columns |= {} if values is None else {converter.output.name: values}
            if converter.output.kind == Kind.INSTANT and named_zone is not None:
                zoned = named_zone
            note_faults(outcomes, details, faults, number)

        if outcomes.any():
            sound = outcomes == 0
            kept = filter_rows(pa.record_batch(columns), sound)
            kept = dict(zip(columns, kept.columns, strict=True))
            done = self._finisher.events(kept, zoned[sound], positions[sound], source, records)
        else:
            done = self._finisher.events(dict(columns), zoned, positions, source, records)
        done.note_failures(outcomes, details)
        failed = np.flatnonzero(outcomes)
        if not len(failed):
            return Decoded(done.events, NO_REJECTS, done.filtered, count, counts=done.counts)

        ruled_out = self._finisher.ruled_out(columns, count)[failed]
        failed, filtered = failed[~ruled_out], done.filtered + int(ruled_out.sum())
        lost = self._as_csv(rows, failed, positions) if records is None else records.take(failed)
        rejects = self._finisher.rejects(lost, failed, outcomes[failed], details[failed])
        return Decoded(done.events, rejects, filtered, count, counts=done.counts)

    def _as_csv(self, rows: pa.RecordBatch, chosen: Int64s, positions: Int64s) -> Records:
        cells = {name: _takeable(rows.column(name)).take(as_arrow(chosen)) for name in self.used}
        return as_csv(pa.record_batch(cells), self.used, positions[chosen])


def _takeable(column: pa.Array) -> pa.Array:
    """Arrow cannot pick rows from the string views that Polars makes."""
    return as_text(column) if "view" in str(column.type) else column


def as_csv(rows: pa.RecordBatch, names: Sequence[str], positions: Int64s) -> Records:
    """Each row as a line of quoted cells, which is how a table's rows travel and are rejected."""
    cells = [pc.replace_substring(as_text(rows.column(name)), '"', '""') for name in names]
    inner = pc.binary_join_element_wise(*cells, binary_scalar('","'))
    lines = pc.binary_join_element_wise(
        binary_scalar('"'), inner, binary_scalar('"'), binary_scalar("")
    )
    return Records.of(lines, positions)
