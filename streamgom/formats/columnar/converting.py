"""Converts columns to keys, times and numbers as the scanner would convert their text."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.scan._scan import Epoch, Kind, Outcome, Scanner
from streamgom.formats.scan.program import OutputColumn, Program
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import EARLIEST, LATEST, Mask

Outcomes = npt.NDArray[np.uint8]
#: A column's values, each row's outcome unless all are readable, and whether times name a zone.
Converted = tuple[pa.Array | None, Outcomes | None, Mask | None]
_TEXT_KINDS = (Kind.KEY, Kind.TEXT)
_MICROS = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1}
#: The least and the greatest number that every rule for epochs but another unit's reads in a unit.
_EPOCHS = {
    Epoch.SECONDS: ("s", 10**9, 10**11 - 1),
    Epoch.MILLISECONDS: ("ms", 10**11, 10**13 - 1),
    Epoch.MICROSECONDS: ("us", 10**14, 10**16 - 1),
    Epoch.NANOSECONDS: ("ns", 10**17, 2**63 - 1),
}


class Converter:
    """Fills one output. It skips the text where a column's type allows."""

    def __init__(self, output: OutputColumn, program: Program, clean: bool = False) -> None:
        """If `clean`, no string is empty or a dash."""
        self.output, self._epoch = output, program.times.epoch
        self._takes_strings = clean and output.kind == Kind.TEXT and not output.addresses
        self._scanner = Scanner(replace(program, outputs=(output,), lenient=True))

    def convert(self, inputs: Mapping[int, pa.Array]) -> Converted:
        """`inputs` has the column behind each slot."""
        if not inputs:
            return None, None, None
        output, scanner = self.output, self._scanner
        (slot, column), *others = inputs.items()
        if not others and (typed := self._without_text(column)):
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

    def _without_text(self, column: pa.Array) -> Converted | None:
        kind, output = column.type, self.output
        if output.kind == Kind.INSTANT:
            column = _as_epoch(column, self._epoch) if kind == pa.int64() else column
            return _times(column, output) if pa.types.is_timestamp(column.type) else None
        if output.required and not output.nullable and column.null_count:
            return None
        if output.kind == Kind.INTEGER and pa.types.is_integer(kind) and kind != pa.uint64():
            return column.cast(pa.int64()), None, None
        if self._takes_strings and kind == pa.string_view():
            return (
                column if output.required or column.null_count < len(column) else None,
                None,
                None,
            )
        return None


def _as_epoch(numbers: pa.Array, rule: Epoch) -> pa.Array:
    """As timestamps, if all are of the size that the present has in one unit."""
    values = as_numpy(numbers)[valid_mask(numbers)] if numbers.null_count else as_numpy(numbers)
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    for epoch, (unit, least, greatest) in _EPOCHS.items():
        if rule in (epoch, Epoch.ANY_EPOCH) and least <= low <= high <= greatest:
            return numbers.view(pa.timestamp(unit, "UTC"))
    return numbers


def _times(column: pa.Array, output: OutputColumn) -> Converted:
    ticks, unit = as_numpy(column), _MICROS[column.type.unit]
    ticks = ticks // 1000 if column.type.unit == "ns" else ticks
    readable = (ticks >= EARLIEST // unit) & (ticks <= LATEST // unit)
    zoned = np.full(len(ticks), column.type.tz is not None)
    if not column.null_count and readable.all():
        return as_arrow(ticks * unit), None, zoned
    present = valid_mask(column)
    faults = np.where(
        present, Outcome.UNREADABLE * ~readable, Outcome.MISSING * (not output.nullable)
    )
    readable &= present
    return (
        as_arrow(ticks * readable * unit, readable),
        faults.astype(np.uint8) * output.required,
        zoned,
    )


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
