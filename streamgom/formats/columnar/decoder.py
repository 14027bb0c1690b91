"""Decodes rows that are already in columns: Parquet, Arrow, and tables handed in from Python."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.finishing import NO_REJECTS, Finisher
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind, Scanner
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import EARLIEST, LATEST, Int64s, Mask
from streamgom.model.records import Decoded, Records

#: A column's values, each row's outcome unless all are readable, and whether times name a zone.
_Converted = tuple[pa.Array | None, np.ndarray[tuple[int], np.dtype[np.uint8]] | None, Mask | None]
_TEXT_KINDS = (Kind.KEY, Kind.TEXT)


class ColumnDecoder:
    """Gives what the rows would give as text, but skips the text where a column's type allows."""

    def __init__(self, layout: Layout, wanted: Wanted) -> None:
        self.layout, self._wanted = layout, wanted
        self._finisher = Finisher(wanted)
        found = wanted.find_columns(layout.columns)
        if lacking := wanted.lacking(list(found)):
            raise wanted.missing_error(lacking[0], layout.columns, "column")
        program = wanted.program(layout)
        self._scanners = [
            Scanner(replace(program, outputs=(output,), lenient=True)) for output in wanted.outputs
        ]
        #: For each output, the column behind each slot that it may be worked out from.
        self._inputs = [
            {wanted.slots[name]: layout.columns[found[name]] for name in sources if name in found}
            for sources in map(wanted.sources_of, wanted.outputs)
        ]
        #: The columns that are read at all.
        self.used = tuple(layout.columns[number] for number in sorted(set(found.values())))

    def decode(self, rows: pa.RecordBatch, positions: Int64s, source: int) -> Decoded:
        outcomes, details = np.zeros(len(rows), np.uint8), np.zeros(len(rows), np.uint8)
        columns: dict[str, pa.Array] = {}
        zoned = np.ones(len(rows), bool)
        for number, output in enumerate(self._wanted.outputs):
            values, faults, named_zone = self._convert(number, output, rows)
            columns |= {} if values is None else {output.name: values}
            zoned = named_zone if output.kind == Kind.INSTANT and named_zone is not None else zoned
            if faults is not None and faults.any():
                first = (outcomes == 0) & (faults != 0)
                outcomes[first], details[first] = faults[first], number
        failed = np.flatnonzero(outcomes)
        if not len(failed):
            events, filtered = self._finisher.events(columns, zoned, positions, source)
            return Decoded(events, NO_REJECTS, filtered, len(rows))

        ruled_out = self._finisher.ruled_out(columns, len(rows))[failed]
        failed, sound = failed[~ruled_out], outcomes == 0
        columns = {name: values.filter(as_arrow(sound)) for name, values in columns.items()}
        events, filtered = self._finisher.events(columns, zoned[sound], positions[sound], source)
        cells = {name: _takeable(rows.column(name)).take(as_arrow(failed)) for name in self.used}
        records = as_csv(pa.record_batch(cells), self.used, positions[failed])
        rejects = self._finisher.rejects(records, failed, outcomes[failed], details[failed])
        return Decoded(events, rejects, filtered + int(ruled_out.sum()), len(rows))

    def _convert(self, number: int, output: OutputColumn, rows: pa.RecordBatch) -> _Converted:
        inputs = {slot: rows.column(name) for slot, name in self._inputs[number].items()}
        if not inputs:
            return None, None, None
        (slot, column), *others = inputs.items()
        if not others and (typed := _without_text(column, output)):
            return typed
        scanner = self._scanners[number]
        if others or not pa.types.is_dictionary(column.type) or column.null_count == len(column):
            texts = {slot: as_text(column) for slot, column in inputs.items()}
            (values,), faults, _, zoned = scanner.read_cells(texts, len(rows))
            return values, faults, zoned

        # Each distinct value is converted once. An empty one at the end stands for null.
        distinct = pa.concat_arrays([as_text(column.dictionary), strings([""]).view(pa.binary())])
        (values,), faults, _, zoned = scanner.read_cells({slot: distinct}, len(distinct))
        if values is None:
            return None, None, None
        entries = as_numpy(column.indices).astype(np.int32, copy=False)
        if column.null_count:
            entries = np.where(valid_mask(column), entries, np.int32(len(distinct) - 1))
        any_fault = faults[:-1].any() or (column.null_count and faults[-1])
        by_row, indices = faults[entries] if any_fault else None, as_arrow(entries)
        if output.kind in _TEXT_KINDS:
            return pa.DictionaryArray.from_arrays(indices, values, safe=False), by_row, None
        return values.take(indices), by_row, zoned[entries]


def _without_text(column: pa.Array, output: OutputColumn) -> _Converted | None:
    kind = column.type
    if output.kind == Kind.INTEGER and pa.types.is_integer(kind) and kind != pa.uint64():
        if not (output.required and column.null_count):
            return column.cast(pa.int64()), None, None
    elif output.kind == Kind.INSTANT and pa.types.is_timestamp(kind) and not column.null_count:
        ticks, unit = as_numpy(column), {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1}[kind.unit]
        times = ticks // 1000 if kind.unit == "ns" else ticks
        if len(times) and EARLIEST <= int(times.min()) * unit <= int(times.max()) * unit <= LATEST:
            return as_arrow(times * unit), None, np.full(len(times), kind.tz is not None)
    return None


def as_text(column: pa.Array) -> pa.Array:
    """Any column as `binary`, empty for null."""
    if pa.types.is_dictionary(column.type):
        column = as_text(column.dictionary).take(column.indices)
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        column = strings(["" if value is None else str(value) for value in column.to_pylist()])
    elif pa.types.is_nested(column.type):
        column = strings(list(map(_first_element, column.to_pylist())))
    elif pa.types.is_floating(column.type):
        column = _floats_as_text(column)
    if "binary" not in str(column.type):
        column = column.cast(pa.string())
    column = column.cast(pa.binary())
    return column.fill_null(_binary("")) if column.null_count else column


def _first_element(value: object) -> str:
    """As in JSON, a list stands for its first element."""
    while isinstance(value, list):
        value = value[0] if value else None
    return "" if value is None else str(value)


def _floats_as_text(column: pa.Array) -> pa.Array:
    """pandas turns a column of ids into floats once one is missing. They keep their digits."""
    values, valid = as_numpy(column), valid_mask(column)
    whole = valid & (np.abs(values) < np.float64(2**63)) & (values == np.trunc(values))
    digits = as_arrow(np.where(whole, values, 0).astype(np.int64), whole)
    others = as_arrow(values, valid & ~whole & ~np.isnan(values))
    return pc.coalesce(digits.cast(pa.string()), others.cast(pa.string()))


def _takeable(column: pa.Array) -> pa.Array:
    """Arrow cannot pick rows from the string views that Polars makes."""
    return as_text(column) if "view" in str(column.type) else column


def as_csv(rows: pa.RecordBatch, names: Sequence[str], positions: Int64s) -> Records:
    """Each row as a line of quoted cells, which is how a table's rows travel and are rejected."""
    cells = [pc.replace_substring(as_text(rows.column(name)), '"', '""') for name in names]
    inner = pc.binary_join_element_wise(*cells, _binary('","'))
    lines = pc.binary_join_element_wise(_binary('"'), inner, _binary('"'), _binary(""))
    offsets = np.frombuffer(lines.buffers()[1], np.int32, len(lines) + 1).astype(np.int64)
    return Records(lines.buffers()[2], offsets[:-1], offsets[1:], positions)


def _binary(text: str) -> pa.Scalar:
    return strings([text]).view(pa.binary())[0]
