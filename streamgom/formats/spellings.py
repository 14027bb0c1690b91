"""Settles how a file writes its dates and numbers. Where its values leave that open, it stops."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats.decoders import text_decoder
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind, Outcome, Scanner
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.times import DAY_FIRST, MONTH_FIRST
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_numpy, valid_mask
from streamgom.model.events import Int64s
from streamgom.model.records import Records
from streamgom.model.times import SECOND

_YEAR_1980 = 315_532_800 * SECOND
#: The years 1982 to 2064 as a spreadsheet counts days.
_SPREADSHEET_DAYS = (30_000, 60_000)

#: Gives the file's first records afresh, a few at a time.
Look = Callable[[], Iterable[Records]]


def settle_spellings(layout: Layout, wanted: Wanted, look: Look) -> Layout:
    sample = next(iter(look()), None)
    if sample is None:
        return layout
    time = next((output for output in wanted.outputs if output.kind == Kind.INSTANT), None)
    if time and not layout.time_format:
        layout = _settle_time(layout, time, wanted, sample, look)
    return layout if layout.decimal else _settle_decimal(layout, wanted, sample, look)


def _settle_decimal(layout: Layout, wanted: Wanted, sample: Records, look: Look) -> Layout:
    comma = replace(layout, decimal=",")
    # Where commas part the columns, a point is a decimal point unless the values deny it.
    is_open = layout.is_table and layout.delimiter != ","
    numbers = [o for o in wanted.outputs if o.kind in (Kind.DECIMAL, Kind.FLOAT, Kind.INTEGER)]
    numbers += wanted.read_as_numbers()
    if amounts := [o for o in numbers if o.required and o.kind != Kind.INTEGER]:
        advice = "has an unclear decimal mark; pass --decimal . or --decimal ,"
        samples, advice = (look(), advice) if is_open else ([sample], "")
        return _choose(layout, comma, amounts, wanted, samples, advice)
    # Sizes such as 15.300 show the mark too, but are not worth stopping for.
    counted = [replace(output, required=True) for output in numbers]
    return _choose(layout, comma, counted, wanted, [sample], "") if is_open else layout


def _settle_time(
    layout: Layout, time: OutputColumn, wanted: Wanted, sample: Records, look: Look
) -> Layout:
    def read(time_format: str | None) -> Int64s:
        values, _ = _read(replace(layout, time_format=time_format), time, wanted, sample)
        return as_numpy(values)[valid_mask(values)]

    usual = read(None)
    if len(usual) < len(sample) and max(len(read(DAY_FIRST)), len(read(MONTH_FIRST))) > len(usual):
        day, month = (replace(layout, time_format=order) for order in (DAY_FIRST, MONTH_FIRST))
        advice = f"could be day or month first; pass --time-format {DAY_FIRST} or {MONTH_FIRST}"
        return _choose(day, month, [time], wanted, look(), advice)
    if len(usual) and 0 < usual.min() <= usual.max() < _YEAR_1980:
        # 20260105 is a date rather than a second in 1970.
        as_dates = read("iso")
        if len(as_dates) == len(usual) and as_dates.min() >= _YEAR_1980:
            return replace(layout, time_format="iso")
        low, high = (days * SECOND for days in _SPREADSHEET_DAYS)
        if layout.is_table and low < usual.min() <= usual.max() < high:
            raise InputError(
                f"the time {usual[0] / SECOND:g} could be a spreadsheet's count of days; "
                "pass --time-format excel, or --time-format epoch_s"
            )
    return layout


def _choose(
    first: Layout,
    second: Layout,
    outputs: list[OutputColumn],
    wanted: Wanted,
    samples: Iterable[Records],
    advice: str,
) -> Layout:
    """The layout that reads more values. A tie goes to the first, unless there is `advice`."""
    doubt = None
    for records in samples:
        lead = 0
        for output in outputs:
            (a, a_failed), (b, b_failed) = (
                _read(x, output, wanted, records) for x in (first, second)
            )
            lead += b_failed - a_failed
            if doubt is None and not a.equals(b):
                row = next(row for row in range(len(a)) if a[row] != b[row])
                parts = (_read(first, _as_text(output, s), wanted, records) for s in output.slots)
                doubt = " ".join(filter(None, (texts[row].as_py() for texts, _ in parts)))
        if lead:
            return first if lead > 0 else second
    if doubt and advice:
        raise InputError(f"{doubt[:60]!r} {advice}")
    return first


def _read(
    layout: Layout, output: OutputColumn, wanted: Wanted, records: Records
) -> tuple[pa.Array, int]:
    """One column with a row a record, and how many of its values were unreadable."""
    program = replace(text_decoder(layout, wanted).program, outputs=(output,), lenient=True)
    arrays, outcomes, _, _ = Scanner(program).read(records.data, records.starts, records.ends)
    values = pa.nulls(len(records), output.type) if arrays[0] is None else arrays[0]
    return values, int(np.count_nonzero(outcomes == Outcome.UNREADABLE))


def _as_text(output: OutputColumn, slot: int) -> OutputColumn:
    return replace(output, kind=Kind.TEXT, type=pa.string(), slots=(slot,))
