"""The statements job. An account's state is its open period's lines and opening balance."""

import hashlib
from decimal import Decimal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.statements import AMOUNT_DIGITS, StatementSettings
from streamgom.jobs.statements.periods import Calendar
from streamgom.jobs.statements.sums import (
    DIGITS,
    Limbs,
    positive_part,
    to_decimals,
    to_limbs,
    totals_before,
)
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    concat,
    offsets_of,
    valid_mask,
)
from streamgom.model.events import EARLIEST, LATEST, NEVER, TIME, Field, Int64s
from streamgom.model.job import FORGET, RESULT_COLUMNS, TIMESTAMP, Cause, Job, Step
from streamgom.model.lists import Lists


class Statements(Job):
    name = "statements"

    def __init__(self, settings: StatementSettings) -> None:
        self._calendar = Calendar(settings.period, settings.timezone)
        self._money = money = pa.decimal128(DIGITS, settings.scale)
        self._openings = {
            account: _units(balance, settings.scale)
            for account, balance in settings.opening.items()
            if balance
        }
        self.identity = _identity(settings, self._openings)

        self._collected = [
            Field(f"collected_{number}", pa.string(), source, required=True)
            for number, source in enumerate(settings.collect)
        ]
        self.fields = (*_amount_fields(settings), *self._collected)
        self._entry = pa.schema([(TIME, pa.int64()), *((f.name, f.type) for f in self.fields)])
        self._line = pa.struct(
            [("time", TIMESTAMP), ("amount", money), ("balance", money)]
            + [(field.source, field.type) for field in self._collected]
        )
        totals = [(name, money) for name in ("opening", "credits", "debits", "closing")]
        own = [("period", pa.string()), ("events", pa.int64()), *totals]
        self.schema = pa.schema([*RESULT_COLUMNS, *own, ("lines", pa.list_(self._line))])
        entries = pa.large_list(pa.struct(self._entry))
        self.state_schema = pa.schema([("opening", money), ("entries", entries)])

    def may_finish(self, since: int, until: int) -> bool:
        first, last = self._calendar.periods(np.array([since, until]).clip(EARLIEST, LATEST))
        return bool(first != last) or until > LATEST

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        held, held_counts = _entries_of(state)
        new = [lists.column(name) for name in self._entry.names]
        rows = concat([held, pa.record_batch(new, schema=self._entry)])
        # Each account's held entries, then its new ones.
        places = np.repeat(lists.offsets[:-1], held_counts)
        indices = np.insert(np.arange(len(held), len(rows)), places, np.arange(len(held)))
        offsets = lists.offsets + offsets_of(held_counts)

        periods = self._calendar.periods(as_numpy(rows.column(TIME))[indices])
        counts, open_periods = np.diff(offsets), periods[offsets[1:] - 1]
        is_open = periods == np.repeat(open_periods, counts)
        open_offsets = offsets_of(is_open)[offsets]

        openings = self._opening_balances(lists.keys, state)
        finished = rows.take(as_arrow(indices[~is_open]))
        results, owners, balances = self._sum_up(
            lists.keys, openings, finished, offsets - open_offsets
        )
        state = self._state(balances, rows.take(as_arrow(indices[is_open])), open_offsets)
        return Step(results, owners, state, self._calendar.last_moments(open_periods))

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        entries, counts = _entries_of(state)
        openings = to_limbs(state.column("opening"))
        results, owners, balances = self._sum_up(keys, openings, entries, offsets_of(counts))
        state = self._state(balances, entries.slice(0, 0), np.zeros(len(keys) + 1, np.int64))
        # An account at 0 would open at 0 again, unless it has a given opening balance.
        matters = to_limbs(state.column("opening")).any(axis=0) | bool(self._openings)
        return Step(results, owners, state, np.where(matters, NEVER, FORGET))

    def _opening_balances(self, keys: pa.Array, state: pa.RecordBatch) -> Limbs:
        balances = to_limbs(state.column("opening"))
        new = np.flatnonzero(~valid_mask(state.column("opening")))
        if self._openings and len(new):
            given = (self._openings.get(key, 0) for key in keys.take(as_arrow(new)).to_pylist())
            data = b"".join(units.to_bytes(16, "little", signed=True) for units in given)
            decimals = pa.Array.from_buffers(self._money, len(new), [None, pa.py_buffer(data)])
            balances[:, new] = to_limbs(decimals)
        return balances

    def _sum_up(
        self, keys: pa.Array, openings: Limbs, entries: pa.RecordBatch, offsets: Int64s
    ) -> tuple[pa.RecordBatch, Int64s, Limbs]:
        """The statements of each key's `entries`, their owners, and each key's balance after."""
        times = as_numpy(entries.column(TIME))
        periods = self._calendar.periods(times)
        accounts = np.repeat(np.arange(len(keys)), np.diff(offsets))
        changes = (np.diff(accounts, prepend=-1) != 0) | (np.diff(periods, prepend=0) != 0)
        bounds = np.append(np.flatnonzero(changes), len(times))
        firsts, owners = bounds[:-1], accounts[bounds[:-1]]

        amounts, credits = _amounts_and_credits(entries)
        moved = totals_before(amounts)
        # What to add to `moved`, which runs through all accounts, to get one account's balance.
        bases = openings - moved[:, offsets[:-1]]
        opening, closing = (bases[:, owners] + moved[:, at] for at in (firsts, bounds[1:]))
        credited = np.diff(totals_before(credits)[:, bounds])
        totals = opening, credited, credited - (closing - opening), closing

        line_columns = [
            entries.column(TIME).view(TIMESTAMP),
            to_decimals(amounts, self._money),
            to_decimals(bases[:, accounts] + moved[:, 1:], self._money),
            *(entries.column(field.name) for field in self._collected),
        ]
        lines = pa.StructArray.from_arrays(line_columns, fields=list(self._line))
        columns = [
            keys.take(as_arrow(owners)),
            *(as_arrow(times[at]).view(TIMESTAMP) for at in (firsts, bounds[1:] - 1)),
            self._calendar.labels(periods[firsts]),
            as_arrow(np.diff(bounds)),
            *(to_decimals(total, self._money) for total in totals),
            pa.ListArray.from_arrays(as_arrow(bounds.astype(np.int32)), lines),
        ]
        results = pa.record_batch(columns, schema=self.schema.remove(0))
        return results, owners, bases + moved[:, offsets[1:]]

    def _state(self, balances: Limbs, entries: pa.RecordBatch, offsets: Int64s) -> pa.RecordBatch:
        lists = pa.LargeListArray.from_arrays(as_arrow(offsets), entries.to_struct_array())
        columns = [to_decimals(balances, self._money), lists]
        return pa.record_batch(columns, schema=self.state_schema)


def _amount_fields(settings: StatementSettings) -> list[Field]:
    if settings.amount is None:
        sides = {"credit": settings.credit, "debit": settings.debit}
        number = pa.decimal128(AMOUNT_DIGITS, settings.decimals)
        return [Field(name, number, source, True) for name, source in sides.items() if source]
    number = pa.decimal128(AMOUNT_DIGITS // len(settings.factors), settings.decimals)
    return [
        Field(name, number, source, required=True, nullable=False)
        for name, source in zip(("amount", "factor"), settings.factors, strict=False)
    ]


def _amounts_and_credits(entries: pa.RecordBatch) -> tuple[Limbs, Limbs]:
    names = entries.schema.names
    if "amount" not in names:
        nothing = np.zeros((4, len(entries)), np.int64)
        credits, debits = (
            to_limbs(entries.column(side)) if side in names else nothing
            for side in ("credit", "debit")
        )
        return credits - debits, credits
    column = entries.column("amount")
    amounts = to_limbs(pc.multiply(column, entries["factor"]) if "factor" in names else column)
    return amounts, positive_part(amounts)


def _entries_of(state: pa.RecordBatch) -> tuple[pa.RecordBatch, Int64s]:
    """The held entries, key after key, and how many each key has."""
    lists = state.column("entries")
    counts = np.where(valid_mask(lists), as_numpy(pc.list_value_length(lists)), 0)
    return pa.RecordBatch.from_struct_array(lists.flatten()), counts


def _units(amount: Decimal, scale: int) -> int:
    """`Decimal` arithmetic would round to 28 digits."""
    numerator, denominator = amount.as_integer_ratio()
    return int(numerator * 10**scale // denominator)


def _identity(settings: StatementSettings, openings: dict[str, int]) -> dict[str, object]:
    identity = settings.model_dump(mode="json", exclude={"opening"}, exclude_defaults=True)
    identity |= settings.model_dump(mode="json", include={"period", "timezone", "decimals"})
    if settings.factors:
        identity["amount"] = "*".join(settings.factors)
    if openings:
        listed = orjson.dumps(sorted((account, str(units)) for account, units in openings.items()))
        identity["opening"] = hashlib.blake2b(listed, digest_size=16).hexdigest()
    return identity
