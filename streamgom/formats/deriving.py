"""Fills the columns that come from expressions: derived fields first, and then the job's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.expressions.terms import InputBatch, Term, as_text
from streamgom.expressions.types import PLACES, TIMES, Type
from streamgom.formats.columnar.converting import Converter, Outcomes, note_faults
from streamgom.formats.json_names import json_names
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.times import to_utc
from streamgom.formats.wanted import FIRST_FREE_SLOT, Wanted
from streamgom.model.arrays import as_arrow, as_numpy, valid_mask
from streamgom.model.events import TIME, Mask
from streamgom.model.field_counts import FieldCounts
from streamgom.model.records import Records

#: How many records are searched for names like that of a field which none of them has.
_RECORDS_TO_SEARCH = 500
_READ_AS = {
    Type.DECIMAL: (Kind.DECIMAL, pa.decimal128(20 + PLACES, PLACES)),
    Type.FLOAT: (Kind.FLOAT, pa.float64()),
    Type.TIMESTAMP: (Kind.INSTANT, pa.int64()),
    Type.LOCAL_TIMESTAMP: (Kind.INSTANT, pa.int64()),
}


class Deriver:
    def __init__(self, wanted: Wanted, layout: Layout, known: Sequence[str]) -> None:
        self._wanted, self._spelling = wanted, _InputSpelling(wanted, layout)
        self._names, self._searched = frozenset(known), 0
        text = OutputColumn("", "", Kind.TEXT, pa.string(), (FIRST_FREE_SLOT,))
        self._to_text = Converter(text, self._spelling.program)
        self._derived = []
        for output, terms in wanted.derived:
            # A number or a time that was computed is not spelt as the input spells its own.
            program = self._spelling.program
            if any(term.type is not Type.TEXT or term.foreign for term in terms):
                program = replace(program, decimal_mark=".")
            if terms[0].type in TIMES:
                program = replace(program, times=self._spelling.standard().program.times)
            # A time that has its type goes without text.
            is_typed = output.kind == Kind.INSTANT and [t.type for t in terms] == [Type.TIMESTAMP]
            given = terms if is_typed else map(as_text, terms)
            texts = dict(zip(output.slots, given, strict=True))
            self._derived.append((Converter(output, program), texts))

    def batch(
        self, columns: dict[str, pa.Array], rows: int, metadata: pa.RecordBatch | None = None
    ) -> InputBatch:
        texts = self._wanted.texts.items()
        read = {source: columns[name] for source, name in texts if name in columns}
        if metadata is not None:
            for source in self._wanted.metadata & set(metadata.schema.names):
                values = self._as_field(metadata[source])
                read |= {} if values is None else {source: values}
        return InputBatch(read, rows, self._spelling)

    def _as_field(self, values: pa.Array) -> pa.Array | None:
        """Bytes as the text that they would be in a record."""
        if values.type != pa.binary():
            return values
        return self._to_text.convert({FIRST_FREE_SLOT: values})[0]

    def derive(
        self,
        batch: InputBatch,
        columns: dict[str, pa.Array],
        zoned: Mask,
        metadata: pa.RecordBatch | None = None,
    ) -> tuple[Mask, tuple[Outcomes, Outcomes] | None]:
        """Add the derived columns. Returns whether each time names a zone, and any failures."""
        outcomes, details = np.zeros((2, batch.rows), np.uint8)
        for number, (converter, texts) in enumerate(self._derived, len(self._wanted.outputs)):
            inputs = {slot: _values(term, batch, metadata) for slot, term in texts.items()}
            values, faults, named_zone = converter.convert(inputs)
            columns |= {} if values is None else {converter.output.name: values}
            if converter.output.kind == Kind.INSTANT and named_zone is not None:
                zoned = named_zone
            note_faults(outcomes, details, faults, number)
        return zoned, (outcomes, details) if outcomes.any() else None

    def compute(
        self,
        batch: InputBatch,
        columns: dict[str, pa.Array],
        stays: Mask | None,
        records: Records | None,
    ) -> FieldCounts:
        """Add the job's columns, of which only the rows that stay matter."""
        batch.times = as_numpy(columns[TIME])
        with batch.only(None if stays is None else stays.copy):
            for field in self._wanted.computed:
                term = field.expression
                columns[field.name] = term.type.to_carrier(batch.column(term))

        present = dict.fromkeys(self._wanted.texts, 0)
        present |= {source: _count_values(values) for source, values in batch.columns.items()}
        if records and not all(present.values()) and self._searched < _RECORDS_TO_SEARCH:
            self._search(records)
        counts = batch.counts()
        return replace(counts, present=present | counts.present, names=self._names)

    def _search(self, records: Records) -> None:
        rows = range(0, len(records), len(records) // _RECORDS_TO_SEARCH + 1)
        self._searched += len(rows)
        self._names |= json_names(
            records.data[records.starts[row] : records.ends[row]].to_pybytes() for row in rows
        )


def _values(term: Term, batch: InputBatch, metadata: pa.RecordBatch | None) -> pa.Array:
    """A Kafka key need not be text, and is spelt as a key only once."""
    if metadata is not None and term.field in metadata.schema.names:
        return metadata[term.field]
    return batch.array(term)


def _count_values(texts: pa.Array) -> int:
    if isinstance(texts, pa.DictionaryArray):
        return int(valid_mask(texts.dictionary)[as_numpy(texts.indices)].sum())
    return int(len(texts) - texts.null_count)


class _InputSpelling:
    """Reads numbers and times with the scanner, so in every form that it knows."""

    def __init__(self, wanted: Wanted, layout: Layout) -> None:
        self.program = wanted.program(layout)
        self.decimal_mark = self.program.decimal_mark
        self._timezone = wanted.settings.timezone
        self._converters = {
            type: Converter(OutputColumn("", "", *how, (FIRST_FREE_SLOT,)), self.program)
            for type, how in _READ_AS.items()
        }
        standard = replace(layout, time_format=None, decimal=None)
        self._standard = self if standard == layout else _InputSpelling(wanted, standard)

    def standard(self) -> "_InputSpelling":
        return self._standard

    def read(self, texts: pa.Array, wanted: Type) -> pa.Array:
        values, _, zoned = self._converters[wanted].convert({FIRST_FREE_SLOT: texts})
        if values is None:
            values = pa.nulls(len(texts), wanted.arrow)
        elif wanted is Type.TIMESTAMP and self._timezone and zoned is not None:
            values = as_arrow(to_utc(as_numpy(values), zoned, self._timezone), valid_mask(values))
        values = values.cast(wanted.arrow)
        is_time = wanted in (Type.TIMESTAMP, Type.LOCAL_TIMESTAMP)
        if is_time and self._standard is not self and values.null_count > texts.null_count:
            # The time format is that of the events' time, and another field may have its own.
            return pc.coalesce(values, self._standard.read(texts, wanted))
        return values
