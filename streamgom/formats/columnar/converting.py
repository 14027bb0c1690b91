"""Converts columns to keys, times and numbers as the scanner would convert their text."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.scan._scan import Kind, Scanner
from streamgom.formats.scan.program import OutputColumn, Program
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import EARLIEST, LATEST, Mask

Outcomes = npt.NDArray[np.uint8]
#: A column's values, each row's outcome unless all are readable, and whether times name a zone.
Converted = tuple[pa.Array | None, Outcomes | None, Mask | None]
_TEXT_KINDS = (Kind.KEY, Kind.TEXT)


class Converter:
    """Fills one output. It skips the text where a column's type allows."""

    def __init__(self, output: OutputColumn, program: Program) -> None:
        self.output = output
        self._scanner = Scanner(replace(program, outputs=(output,), lenient=True))

    def convert(self, inputs: Mapping[int, pa.Array]) -> Converted:
        """`inputs` has the column behind each slot."""
        if not inputs:
            return None, None, None
        output, scanner = self.output, self._scanner
        (slot, column), *others = inputs.items()
        if not others and (typed := _without_text(column, output)):
            return typed
        if others or not pa.types.is_dictionary(column.type) or column.null_count == len(column):
            texts = {slot: as_text(column) for slot, column in inputs.items()}
            (values,), faults, _, zoned = scanner.read_cells(texts, len(column))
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


def _without_text(column: pa.Array, output: OutputColumn) -> Converted | None:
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
    return column.fill_null(binary_scalar("")) if column.null_count else column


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


def binary_scalar(text: str) -> pa.Scalar:
    return strings([text]).view(pa.binary())[0]


def note_faults(
    outcomes: Outcomes, details: Outcomes, faults: Outcomes | None, number: int
) -> None:
    """A row is rejected for the first of its outputs that fails."""
    if faults is not None and faults.any():
        first = (outcomes == 0) & (faults != 0)
        outcomes[first], details[first] = faults[first], number
