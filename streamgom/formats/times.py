"""Time formats as rules for the scanner, and the zone of times that name none."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.scan._scan import Epoch, Kind, Outcome, Scanner
from streamgom.formats.scan.program import OutputColumn, Program, TimeRule
from streamgom.model.arrays import as_arrow, as_numpy, strings
from streamgom.model.events import EARLIEST, LATEST, TIME, Int64s, Mask

DAY_FIRST = "%d/%m/%Y"
MONTH_FIRST = "%m/%d/%Y"

# The directives that `strptime` lacks are explained in scan/times.pxi.
_ISO = ("%Y%~%m%~%d%*", "%Y%m%d%*")
_UNAMBIGUOUS = (
    "%d%~%b%~%?%*",
    *_ISO,
    "%b%~%d%~%Y%*",
    "%a%~%d%~%b%~%?%*",
    "%a%~%b%~%d%~%Y%*",
    "%a%~%b%~%d %H:%M:%S%+ %Y",
    "%a%~%b%~%d %H:%M:%S %Y",
    "%d%b%Y%*",
    "%Y%~%b%~%d%*",
    "%d.%m.%Y%*",
)
_NAMED = {
    None: TimeRule(Epoch.ANY_EPOCH, _UNAMBIGUOUS, iso=True),
    "iso": TimeRule(Epoch.NO_EPOCH, _ISO, iso=True),
    "epoch": TimeRule(Epoch.ANY_EPOCH),
    "epoch_s": TimeRule(Epoch.SECONDS),
    "epoch_ms": TimeRule(Epoch.MILLISECONDS),
    "epoch_us": TimeRule(Epoch.MICROSECONDS),
    "epoch_ns": TimeRule(Epoch.NANOSECONDS),
    "excel": TimeRule(Epoch.EXCEL_DAYS),
    # These two only settle the order, so they take any separator, and other clear forms too.
    DAY_FIRST: TimeRule(Epoch.NO_EPOCH, ("%d%~%m%~%?%*", *_UNAMBIGUOUS), iso=True),
    MONTH_FIRST: TimeRule(Epoch.NO_EPOCH, ("%m%~%d%~%?%*", *_UNAMBIGUOUS), iso=True),
}
_SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d"}


def time_rule(time_format: str | None, timezone: str | None = None) -> TimeRule:
    """A time may end in one of the abbreviations that `timezone` goes by."""
    return replace(_rule_of(time_format), zones=_abbreviations(timezone) if timezone else ())


@cache
def _abbreviations(timezone: str) -> tuple[tuple[str, str], ...]:
    """Each with its offset, or with none if it has stood for several and only the date can tell."""
    if timezone[0] in "+-":
        return ()
    zone, offsets = ZoneInfo(timezone), defaultdict(set)
    for year, month in product(range(1970, 2038), (1, 7)):
        moment = datetime(year, month, 1, tzinfo=zone)
        offsets[moment.tzname() or ""].add(f"UTC{moment:%z}")
    return tuple(
        (name, min(seen) if len(seen) == 1 else "")
        for name, seen in offsets.items()
        if name.isalpha()
    )


def _rule_of(time_format: str | None) -> TimeRule:
    if time_format in _NAMED:
        return _NAMED[time_format]
    pattern = re.sub(
        r"%-?(.)", lambda m: _SHORTHANDS.get(f"%{m[1]}", f"%{m[1]}"), str(time_format)
    ).rstrip("%")
    # Whatever the pattern leaves off its end may still be there.
    return TimeRule(Epoch.NO_EPOCH, (pattern + ("%+" if re.search("%[HI]", pattern) else "%*"),))


def read_time(text: str, time_format: str | None, timezone: str | None) -> int | None:
    """One time, written in `time_format` or in any form that needs none."""
    outputs = (
        OutputColumn(TIME, TIME, Kind.INSTANT, pa.int64(), (0,), required=True, nullable=False),
    )
    cells = {0: strings([text]).view(pa.binary())}
    # 20260105 is a date rather than a second in 1970.
    usual = "iso" if re.fullmatch(r"(19|20)\d{6}", text) else None
    for rule in (time_rule(time_format or usual, timezone), time_rule(usual, timezone)):
        scanner = Scanner(Program(outputs, rule, joins_time=False, decimal_mark=".", trusted=b""))
        (times,), outcomes, _, zoned = scanner.read_cells(cells, 1)
        if outcomes[0] == Outcome.EVENT:
            read = as_numpy(times)
            return int((to_utc(read, zoned, timezone) if timezone else read)[0])
    return None


def to_utc(times: Int64s, zoned: Mask, timezone: str) -> Int64s:
    """Move the times that named no zone. An hour that happens twice counts as the first."""
    local = as_arrow(times).view(pa.timestamp("us"))
    moved = pc.assume_timezone(local, timezone, ambiguous="earliest", nonexistent="latest")
    return np.where(zoned, times, as_numpy(moved).clip(EARLIEST, LATEST))
