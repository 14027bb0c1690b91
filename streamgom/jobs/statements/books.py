"""Accounts with the entries of their open period: the state of the statements job."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.ledgers.fields import OPENS
from streamgom.formats.ledgers.signs import numbers
from streamgom.jobs.statements.sums import Limbs, to_decimals, to_limbs
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    concat,
    conform,
    offsets_of,
    spread,
    take_rows,
    valid_mask,
)
from streamgom.model.events import BEFORE_ALL, MARKER, OWN_TIME, TIME, Int64s, Mask

#: What few entries have. It is stored beside them, as states without it must still open.
EXTRAS = pa.schema([(MARKER, pa.int64()), (OWN_TIME, pa.int64())])
_COUNTS = ("currency", "rejected", "shown")


def state_schema(money: pa.DataType, entry: pa.Schema) -> pa.Schema:
    return pa.schema(
        [
            ("opening", money),
            ("entries", pa.large_list(pa.struct(entry))),
            ("extras", pa.large_list(pa.struct(EXTRAS))),
            *((name, pa.int64()) for name in (*_COUNTS, "finished")),
        ]
    )


@dataclass(frozen=True)
class Entries:
    """Account `i` has the entries `rows[offsets[i]:offsets[i + 1]]`, in order."""

    rows: pa.RecordBatch
    offsets: Int64s

    @property
    def counts(self) -> Int64s:
        return np.diff(self.offsets)

    @property
    def accounts(self) -> Int64s:
        """Each entry's."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.counts)

    @property
    def times(self) -> Int64s:
        return as_numpy(self.rows.column(TIME))

    @property
    def markers(self) -> Int64s:
        """0 for a line."""
        return numbers(self.rows, MARKER)

    def filter(self, kept: Mask) -> "Entries":
        if kept.all():
            return self
        rows = take_rows(self.rows, as_arrow(np.flatnonzero(kept)))
        return Entries(rows, offsets_of(kept)[self.offsets])

    def then(self, later: "Entries") -> "Entries":
        """Each account's entries, and then its `later` ones."""
        if not len(self.rows):
            return later
        own = np.arange(len(self.rows))
        places = np.repeat(later.offsets[:-1], self.counts)
        indices = np.insert(len(own) + np.arange(len(later.rows)), places, own)
        rows = take_rows(concat([self.rows, later.rows]), as_arrow(indices))
        return Entries(rows, self.offsets + later.offsets)

    def with_periods_opened(self, accounts: Int64s, times: Int64s) -> "Entries":
        """With a marker at each of these times."""
        if not len(times):
            return self
        markers = pa.record_batch({TIME: as_arrow(times), MARKER: as_arrow(times * 0 + OPENS)})
        accounts = np.concatenate([self.accounts, accounts])
        indices = np.lexsort((np.concatenate([self.times, times]), accounts))
        rows = take_rows(concat([self.rows, markers]), as_arrow(indices))
        return Entries(rows, offsets_of(np.bincount(accounts, minlength=len(self.counts))))


@dataclass(frozen=True)
class Books:
    """A number for each account, as it stood before `entries`."""

    balances: Limbs
    #: The one that its amounts are written in, packed, or 0.
    currency: Int64s
    #: How many of its lines were rejected, and how many of those a statement has counted.
    rejected: Int64s
    shown: Int64s
    #: The period of its latest statement, or `BEFORE_ALL`.
    finished: Int64s
    entries: Entries

    @classmethod
    def of(cls, state: pa.RecordBatch, schema: pa.Schema) -> "Books":
        state = conform(state, schema)
        rows, counts = flattened(state.column("entries"))
        extras, extra_counts = flattened(state.column("extras"))
        offsets = offsets_of(counts)
        if len(extras):
            places = np.full(len(rows), -1)
            places[spread(offsets[:-1], extra_counts)] = np.arange(len(extras))
            extras = take_rows(extras, as_arrow(places, places >= 0))
            rows = pa.record_batch(
                rows.columns + extras.columns, [*rows.schema.names, *EXTRAS.names]
            )
        finished = state.column("finished")
        return cls(
            to_limbs(state.column("opening")),
            **{name: numbers(state, name) for name in _COUNTS},
            finished=np.where(valid_mask(finished), as_numpy(finished), BEFORE_ALL),
            entries=Entries(rows, offsets),
        )

    def holding(self, entries: Entries) -> "Books":
        return replace(self, entries=entries)

    def to_state(self, schema: pa.Schema) -> pa.RecordBatch:
        rows, offsets = self.entries.rows, self.entries.offsets
        entries = conform(rows, pa.schema(schema.field("entries").type.value_type))
        extras = conform(rows, EXTRAS)
        has_extras = any(column.null_count < len(column) for column in extras.columns)
        columns = [
            to_decimals(self.balances, schema.field("opening").type),
            listed(entries, offsets),
            listed(extras, offsets) if has_extras else listed(extras[:0], offsets * 0),
            *map(as_arrow, (self.currency, self.rejected, self.shown, self.finished)),
        ]
        return pa.record_batch(columns, schema=schema)


def listed(rows: pa.RecordBatch, offsets: Int64s) -> pa.Array:
    return pa.LargeListArray.from_arrays(as_arrow(offsets), rows.to_struct_array())


def flattened(lists: pa.Array) -> tuple[pa.RecordBatch, Int64s]:
    """The members of lists of structs, list after list, and how many each has."""
    counts = np.where(valid_mask(lists), as_numpy(pc.list_value_length(lists)), 0)
    return pa.RecordBatch.from_struct_array(lists.flatten()), counts
