"""The statements job. An account's state is its open period's lines and opening balance."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.statements import AMOUNT_DIGITS, StatementSettings
from streamgom.errors import InputError
from streamgom.formats.ledgers.fields import (
    NEWEST_FIRST,
    OPENS,
    REJECTED,
    WRITTEN_CURRENCY,
    Amount,
    Rules,
)
from streamgom.formats.ledgers.signs import numbers, signs_of
from streamgom.jobs.periods import Calendar
from streamgom.jobs.statements.books import EXTRAS, Books, Entries, state_schema
from streamgom.jobs.statements.drawing import Drawing, collected_column
from streamgom.jobs.statements.openings import Openings, UnusedOpenings
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    conform,
    null_batch,
    strings,
    take,
    take_rows,
    valid_mask,
)
from streamgom.model.events import (
    BEFORE_ALL,
    EARLIEST,
    KEY,
    LATEST,
    MARKER,
    NEVER,
    ORDER,
    POSITION,
    SOURCE,
    TIME,
    Field,
    Int64s,
)
from streamgom.model.job import FORGET, Cause, Job, Review, Step
from streamgom.model.lists import Lists
from streamgom.model.times import DAY, show_time

log = logging.getLogger(__name__)

#: With `empty_periods`, one mistyped year would give every account centuries of statements.
LONGEST_YEARS = 100


class Statements(Job):
    name = "statements"
    books_late = True

    def __init__(self, settings: StatementSettings) -> None:
        self._empty_periods = settings.empty_periods
        self._doubts_debits = bool(settings.debit and not settings.debit_sign)
        self._calendar = Calendar(settings.period, settings.timezone)
        self._drawing = Drawing(settings, self._calendar)
        self.openings = Openings(settings)
        self.identity = _identity(settings, self.openings)

        collected = [
            Field(collected_column(number), pa.string(), source, required=True)
            for number, source in enumerate(settings.collect)
        ]
        self.fields = (*_amount_fields(settings), *collected)
        self._entry = pa.schema([(TIME, pa.int64()), *((f.name, f.type) for f in self.fields)])
        self.schema = self._drawing.schema
        self.state_schema = state_schema(self._drawing.money, self._entry)

    def may_finish(self, since: int, until: int) -> bool:
        # An empty period opens when the watermark has passed its first moment.
        times = np.array([since - self._empty_periods, until]).clip(EARLIEST, LATEST)
        first, last = self._calendar.periods(times)
        return bool(first != last) or until > LATEST

    def remembers_until(self, times: Int64s) -> Int64s:
        return self._calendar.last_moments(self._calendar.periods(times))

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        books = Books.of(state, self.state_schema)
        new = np.flatnonzero(~valid_mask(state.column("opening")))
        if self.openings and len(new):
            books.balances[:, new] = self.openings.balances(take(lists.keys, as_arrow(new)))
        entries = books.entries.then(self._new_entries(_oldest_first(lists), books))
        if self._empty_periods:
            entries = self._without_gaps(entries, books.finished)

        periods = self._calendar.periods(entries.times)
        is_open = periods == np.repeat(periods[entries.offsets[1:] - 1], entries.counts)
        results, owners, books = self._draw(lists.keys, books.holding(entries.filter(~is_open)))
        return self._step(results, owners, books.holding(entries.filter(is_open)))

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        before = Books.of(state, self.state_schema)
        results, owners, books = self._draw(keys, before)
        if self._empty_periods and cause == "timeout":
            waiting = np.flatnonzero(before.entries.counts == 0)
            starts = self._calendar.last_moments(books.finished[waiting]) + 1
            books = books.holding(books.entries.with_periods_opened(waiting, starts))
        if cause == "open":
            # The start of an empty statement, and with it its id, would move at its first line.
            filled = as_numpy(pc.list_value_length(results["lines"])) > 0
            results, owners = results.filter(as_arrow(filled)), owners[filled]
        return self._step(results, owners, books)

    def resume(self, results: pa.RecordBatch) -> Step:
        rejected = results["rejected"] if "rejected" in results.schema.names else None
        counts = {} if rejected is None else {"rejected": rejected, "shown": rejected}
        periods = self._calendar.periods(as_numpy(results["start"]))
        state = pa.record_batch(
            {"opening": results["closing"], "finished": as_arrow(periods)} | counts
        )
        state = Books.of(state, self.state_schema).to_state(self.state_schema)
        nothing = null_batch(self.schema.remove(0))
        return Step(nothing, periods[:0], state, self._calendar.last_moments(periods))

    def review(self) -> Review:
        if not self.openings.accounts:
            return Review()
        return UnusedOpenings(self.openings, self._empty_periods, lambda segment: segment.keys)

    def seeds(self, first: int, last: int) -> pa.RecordBatch | None:
        if not self._empty_periods:
            return None
        if last - first > LONGEST_YEARS * 366 * DAY:
            raise InputError(
                f"the lines run from {show_time(first)} to {show_time(last)}, and --empty-periods "
                f"fills no more than {LONGEST_YEARS} years; correct the stray date"
            )
        if not (count := len(self.openings.accounts)):
            return None
        columns = {TIME: max(first, EARLIEST + 1), SOURCE: 0, POSITION: 0, MARKER: OPENS}
        filled = {name: as_arrow(np.full(count, value)) for name, value in columns.items()}
        return pa.record_batch({KEY: strings(self.openings.accounts)} | filled)

    def _draw(self, keys: pa.Array, books: Books) -> tuple[pa.RecordBatch, Int64s, Books]:
        results, owners, books = self._drawing.draw(keys, books)
        if self._doubts_debits and (negative := signs_of(results, "debits") < 0).any():
            log.warning(
                "the debits of %r add up to less than 0, and raise its balance; if debits are "
                "written with a minus, set debit_sign to negative",
                results[KEY][int(negative.argmax())].as_py(),
            )
        return results, owners, books

    def _step(self, results: pa.RecordBatch, owners: Int64s, books: Books) -> Step:
        state, entries = books.to_state(self.state_schema), books.entries
        # An account at 0 would open at 0 again, unless it has a given opening balance.
        matters = (signs_of(state, "opening") | books.currency | books.rejected) != 0
        deadlines = np.where(matters | bool(self.openings), NEVER, FORGET)
        if self._empty_periods:
            begun = books.finished > BEFORE_ALL
            deadlines[begun] = self._calendar.last_moments(books.finished[begun]) + 1
        has_open = entries.counts > 0
        deadlines[has_open] = self.remembers_until(entries.times[entries.offsets[1:][has_open] - 1])
        return Step(results, owners, state, deadlines)

    def _new_entries(self, lists: Lists, books: Books) -> Entries:
        """It notes each account's currency in `books`. A line in another counts as rejected."""
        names = lists.rows.schema.names
        schema = pa.schema([*self._entry, *(field for field in EXTRAS if field.name in names)])
        present = lists.rows.select([name for name in schema.names if name in names])
        rows = conform(take_rows(present, as_arrow(lists.indices)), schema)
        entries = Entries(rows, lists.offsets)
        if WRITTEN_CURRENCY not in names:
            return entries
        written, accounts = numbers(lists.rows, WRITTEN_CURRENCY)[lists.indices], entries.accounts
        telling = np.flatnonzero((written != 0) & (books.currency[accounts] == 0))
        told, firsts = np.unique(accounts[telling], return_index=True)
        books.currency[told] = written[telling[firsts]]
        foreign = (written != 0) & (written != books.currency[accounts])
        if not foreign.any():
            return entries
        log.warning(
            "%d lines, the first of %r, are not in their account's currency and count as rejected; "
            "set `currency` to keep currencies apart",
            foreign.sum(),
            lists.keys[int(accounts[foreign.argmax()])].as_py(),
        )
        markers = np.where(foreign, REJECTED, entries.markers)
        rows = conform(entries.rows, pa.schema([*self._entry, *EXTRAS]))
        rows = rows.set_column(len(self._entry), MARKER, as_arrow(markers, markers != 0))
        return replace(entries, rows=rows)

    def _without_gaps(self, entries: Entries, finished: Int64s) -> Entries:
        """Opens each period that lies between two of an account's."""
        dated = entries.times > EARLIEST
        accounts = entries.accounts[dated]
        periods = self._calendar.periods(entries.times[dated])
        follows = np.diff(accounts, prepend=-1) == 0
        previous = np.maximum(
            np.where(follows, np.roll(periods, 1), BEFORE_ALL), finished[accounts]
        )
        gaps = np.flatnonzero((previous > BEFORE_ALL) & (previous < periods))
        skipped, counts = self._calendar.between(previous[gaps], periods[gaps])
        starts = self._calendar.first_moments(skipped)
        return entries.with_periods_opened(np.repeat(accounts[gaps], counts), starts)


def _oldest_first(lists: Lists) -> Lists:
    """Turns round the lines of equal time that a file lists latest first."""
    if NEWEST_FIRST not in lists.rows.schema.names:
        return lists
    count = lists.event_count
    is_tie = numbers(lists.rows, NEWEST_FIRST)[lists.indices] == 1
    is_tie[1:] &= is_tie[:-1] & (np.diff(lists.numbers(TIME)) == 0)
    is_tie[1:] &= np.diff(lists.numbers(SOURCE)) == 0
    is_tie[lists.offsets[:-1]] = False
    if ORDER in lists.rows.schema.names:
        is_tie[1:] &= np.diff(as_numpy(lists.column(ORDER).dictionary_encode().indices)) == 0
    bounds = np.append(np.flatnonzero(~is_tie), count)
    mirrored = np.repeat(bounds[:-1] + bounds[1:] - 1, np.diff(bounds)) - np.arange(count)
    return replace(lists, indices=lists.indices[mirrored])


def _amount_fields(settings: StatementSettings) -> list[Field]:
    rules = Rules.of(settings)
    if settings.amount is None:
        sides = {"credit": settings.credit, "debit": settings.debit}
        number = pa.decimal128(AMOUNT_DIGITS, settings.decimals)
        return [
            Amount(name, number, source, required=True, rules=rules)
            for name, source in sides.items()
            if source
        ]
    number = pa.decimal128(AMOUNT_DIGITS // len(settings.factors), settings.decimals)
    return [
        Amount(name, number, source, required=True, nullable=False, rules=rules)
        for name, source in zip(("amount", "factor"), settings.factors, strict=False)
    ]


def _identity(settings: StatementSettings, openings: Openings) -> dict[str, object]:
    identity = settings.model_dump(mode="json", exclude={"opening"}, exclude_defaults=True)
    identity |= settings.model_dump(mode="json", include={"period", "timezone", "decimals"})
    if settings.factors:
        identity["amount"] = "*".join(settings.factors)
    if openings:
        identity["opening"] = openings.digest()
    # These only turn a check off, so a destination that was begun without them can go on.
    usual_sign = None if settings.side else "negative" if settings.amount else "positive"
    for name, value in {
        "currency": "none",
        "debit_sign": usual_sign,
        "newest_first": False,
    }.items():
        if name in identity and identity[name] == value:
            del identity[name]
    return identity
