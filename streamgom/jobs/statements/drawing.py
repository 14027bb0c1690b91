"""Draws up statements from the entries of finished periods."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.statements import StatementSettings
from streamgom.formats.ledgers.fields import REJECTED
from streamgom.jobs.periods import Calendar
from streamgom.jobs.statements.books import Books, Entries
from streamgom.jobs.statements.sums import (
    DIGITS,
    Limbs,
    positive_part,
    to_decimals,
    to_limbs,
    totals_before,
)
from streamgom.model.arrays import as_arrow, offsets_of, take
from streamgom.model.events import EARLIEST, OWN_TIME, TIME, Int64s
from streamgom.model.job import RESULT_COLUMNS, TIMESTAMP


def collected_column(number: int) -> str:
    return f"collected_{number}"


class Drawing:
    def __init__(self, settings: StatementSettings, calendar: Calendar) -> None:
        self._calendar, self._empty_periods = calendar, settings.empty_periods
        self._collected = list(map(collected_column, range(len(settings.collect))))
        self.money = money = pa.decimal128(DIGITS, settings.scale)
        self._line = pa.struct(
            [("time", TIMESTAMP), ("amount", money), ("balance", money)]
            + [(source, pa.string()) for source in settings.collect]
        )
        own = [("period", pa.string()), ("events", pa.int64())]
        own += [("rejected", pa.int64())] * settings.mark_rejected
        own += [(name, money) for name in ("opening", "credits", "debits", "closing")]
        self.schema = pa.schema([*RESULT_COLUMNS, *own, ("lines", pa.list_(self._line))])

    def draw(self, keys: pa.Array, books: Books) -> tuple[pa.RecordBatch, Int64s, Books]:
        """The statements of all entries, their owners, and the books after them."""
        entries = books.entries
        accounts, markers = entries.accounts, entries.markers
        periods = self._calendar.periods(entries.times)
        changes = (np.diff(accounts, prepend=-1) != 0) | (np.diff(periods, prepend=0) != 0)
        bounds = np.append(np.flatnonzero(changes), len(periods))
        firsts, stops = bounds[:-1], bounds[1:]

        lines, lines_before = entries.filter(markers == 0), offsets_of(markers == 0)
        issued = lines_before[stops] > lines_before[firsts]
        if self._empty_periods:
            is_new = periods[firsts] > books.finished[accounts[firsts]]
            issued |= is_new & (entries.times[stops - 1] > EARLIEST)
        firsts, stops = firsts[issued], stops[issued]
        owners, periods = accounts[firsts], periods[firsts]
        line_bounds = np.append(lines_before[firsts], len(lines.rows))

        # A rejected line is counted by its own statement, or else by the account's next.
        rejected_before = offsets_of(markers == REJECTED)
        rejected_bases = books.rejected - rejected_before[entries.offsets[:-1]]
        rejected = rejected_bases[owners] + rejected_before[stops]
        follows = np.diff(owners, prepend=-1) == 0
        shown = np.where(follows, np.roll(rejected, 1), books.shown[owners])

        columns, balances = self._sum_up(books.balances, lines, line_bounds, owners)
        columns |= self._extent(lines.times, line_bounds, periods)
        columns |= {"key": take(keys, as_arrow(owners)), "period": self._calendar.labels(periods)}
        columns["events"] = as_arrow(np.diff(line_bounds) + rejected - shown)
        columns["rejected"] = as_arrow(rejected)
        schema = self.schema.remove(0)
        results = pa.record_batch([columns[name] for name in schema.names], schema=schema)

        after = replace(
            books,
            balances=balances,
            rejected=rejected_bases + rejected_before[entries.offsets[1:]],
            shown=_raised(books.shown, owners, rejected),
            finished=_raised(books.finished, owners, periods),
            entries=Entries(entries.rows[:0], entries.offsets * 0),
        )
        return results, owners, after

    def _sum_up(
        self, openings: Limbs, lines: Entries, bounds: Int64s, owners: Int64s
    ) -> tuple[dict[str, pa.Array], Limbs]:
        """The money in the statements that `bounds` cut the lines into, and the last balances."""
        amounts, credits = _amounts_and_credits(lines.rows)
        moved = totals_before(amounts)
        # What to add to `moved`, which runs through all accounts, to get one account's balance.
        bases = openings - moved[:, lines.offsets[:-1]]
        opening, closing = (bases[:, owners] + moved[:, at] for at in (bounds[:-1], bounds[1:]))
        credited = np.diff(totals_before(credits)[:, bounds])
        totals = {"opening": opening, "closing": closing, "credits": credited}
        totals["debits"] = credited - (closing - opening)

        times = lines.rows.column(TIME)
        if OWN_TIME in lines.rows.schema.names:
            times = pc.coalesce(lines.rows.column(OWN_TIME), times)
        line_columns = [
            times.view(TIMESTAMP),
            to_decimals(amounts, self.money),
            to_decimals(bases[:, lines.accounts] + moved[:, 1:], self.money),
            *map(lines.rows.column, self._collected),
        ]
        structs = pa.StructArray.from_arrays(line_columns, fields=list(self._line))
        columns = {name: to_decimals(total, self.money) for name, total in totals.items()}
        columns["lines"] = pa.ListArray.from_arrays(as_arrow(bounds.astype(np.int32)), structs)
        return columns, bases + moved[:, lines.offsets[1:]]

    def _extent(self, times: Int64s, bounds: Int64s, periods: Int64s) -> dict[str, pa.Array]:
        """A statement with no line starts and ends at its period's first moment."""
        filled = np.diff(bounds) > 0
        columns = {}
        for name, lines in (("start", bounds[:-1]), ("end", bounds[1:] - 1)):
            moments = self._calendar.first_moments(periods)
            moments[filled] = times[lines[filled]]
            columns[name] = as_arrow(moments).view(TIMESTAMP)
        return columns


def _raised(values: Int64s, places: Int64s, least: Int64s) -> Int64s:
    values = values.copy()
    np.maximum.at(values, places, least)
    return values


def _amounts_and_credits(lines: pa.RecordBatch) -> tuple[Limbs, Limbs]:
    names = lines.schema.names
    if "amount" not in names:
        nothing = np.zeros((4, len(lines)), np.int64)
        credits, debits = (
            to_limbs(lines.column(side)) if side in names else nothing
            for side in ("credit", "debit")
        )
        return credits - debits, credits
    column = lines.column("amount")
    amounts = to_limbs(pc.multiply(column, lines["factor"]) if "factor" in names else column)
    return amounts, positive_part(amounts)
