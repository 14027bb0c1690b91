"""Days, weeks and months in a time zone. A period is known by its first day, counted from 1970."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.model.arrays import as_arrow, spread, strings
from streamgom.model.events import Int64s
from streamgom.model.times import DAY

_ORDINAL_OF_1970 = date(1970, 1, 1).toordinal()
_FIRST_MONDAY = 4


class Calendar:
    def __init__(self, period: Literal["day", "week", "month"], timezone: str) -> None:
        self._period, self._zone = period, ZoneInfo(timezone)

    def periods(self, times: Int64s) -> Int64s:
        """The period of each time. Only the days that occur cost a look-up in the zone."""
        days = times // DAY
        days = np.unique(days[np.flatnonzero(np.diff(days, prepend=days[:1] - 1))])
        # No zone is a whole day from UTC.
        nearby = np.unique(self._first_day(np.concatenate([days - 1, days, days + 1])))
        return nearby[np.searchsorted(self._midnights(nearby), times, side="right") - 1]

    def first_moments(self, periods: Int64s) -> Int64s:
        distinct, places = np.unique(periods, return_inverse=True)
        return self._midnights(distinct)[places]

    def last_moments(self, periods: Int64s) -> Int64s:
        distinct, places = np.unique(periods, return_inverse=True)
        longest = {"day": 1, "week": 7, "month": 31}[self._period]
        return self._midnights(self._first_day(distinct + longest))[places] - 1

    def between(self, earlier: Int64s, later: Int64s) -> tuple[Int64s, Int64s]:
        """The periods strictly between each pair, pair after pair, and how many each has."""
        if self._period == "month":
            first, stop = (x.view("M8[D]").astype("M8[M]").view(np.int64) for x in (earlier, later))
            months = spread(first + 1, stop - first - 1)
            return months.view("M8[M]").astype("M8[D]").view(np.int64), stop - first - 1
        days = 7 if self._period == "week" else 1
        counts = (later - earlier) // days - 1
        return np.repeat(earlier, counts) + days * spread(np.ones_like(counts), counts), counts

    def labels(self, periods: Int64s) -> pa.Array:
        """`2026-01-15`, `2026-W03` or `2026-01`."""
        distinct, places = np.unique(periods, return_inverse=True)
        days = distinct.view("M8[D]")
        if self._period == "week":
            # ISO 8601: a week belongs to the year of its Thursday.
            thursdays = days + np.timedelta64(3, "D")
            years = thursdays.astype("M8[Y]")
            weeks = (thursdays - years).astype(np.int64) // 7 + 1
            texts = [f"{year}-W{week:02}" for year, week in zip(years, weeks, strict=True)]
        else:
            texts = np.datetime_as_string(days, "D" if self._period == "day" else "M").tolist()
        return strings(texts).take(as_arrow(places))

    def _first_day(self, days: Int64s) -> Int64s:
        if self._period == "month":
            return days.view("M8[D]").astype("M8[M]").astype("M8[D]").view(np.int64)
        return days - (days - _FIRST_MONDAY) % 7 if self._period == "week" else days

    def _midnights(self, days: Int64s) -> Int64s:
        return np.array([_midnight(day, self._zone) for day in days.tolist()], np.int64)


@lru_cache(maxsize=1 << 16)
def _midnight(day: int, zone: ZoneInfo) -> int:
    """The day's first moment, also where the clocks skip or repeat midnight."""
    within_range = min(max(_ORDINAL_OF_1970 + day, 1), date.max.toordinal())
    return day * DAY - micros(zone.utcoffset(datetime.fromordinal(within_range)) or timedelta())
