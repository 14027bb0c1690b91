"""Statements with `currency`: an account has a book for each, which `Statements` keeps."""

import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.balances import CURRENCY_SEPARATOR
from streamgom.config.statements import StatementSettings
from streamgom.formats.ledgers.fields import CURRENCY, REJECTED
from streamgom.formats.ledgers.signs import numbers, respelled
from streamgom.jobs.statements.books import flattened, listed
from streamgom.jobs.statements.job import Statements
from streamgom.jobs.statements.openings import UnusedOpenings
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    concat,
    conform,
    offsets_of,
    spread,
    strings,
    take,
    take_rows,
    valid_mask,
)
from streamgom.model.events import KEY, MARKER, NEVER, Field, Int64s, Mask
from streamgom.model.job import FORGET, RESULT_COLUMNS, Cause, Job, Review, Step
from streamgom.model.lists import Lists

#: A book's own columns, beside the state that `Statements` has for it.
_NAME, _DEADLINE = "name", "deadline"


class StatementsByCurrency(Job):
    name = Statements.name
    books_late = True

    def __init__(self, settings: StatementSettings) -> None:
        assert settings.currency
        self._inner = inner = Statements(settings)
        self._empty_periods = settings.empty_periods
        self.identity = inner.identity
        self.fields = (*inner.fields, Field(CURRENCY, pa.string(), settings.currency, True, False))
        self.schema = inner.schema.insert(len(RESULT_COLUMNS), pa.field(CURRENCY, pa.string()))
        self._book = pa.schema([(_NAME, pa.string()), (_DEADLINE, pa.int64()), *inner.state_schema])
        self.state_schema = pa.schema([("books", pa.large_list(pa.struct(self._book)))])

    def may_finish(self, since: int, until: int) -> bool:
        return self._inner.may_finish(since, until)

    def remembers_until(self, times: Int64s) -> Int64s:
        return self._inner.remembers_until(times)

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        books, counts = flattened(state.column("books"))
        coded = pa.concat_arrays([books[_NAME], _currencies(lists)])
        coded = coded.dictionary_encode(null_encoding="encode")
        # A book is known by one number, made of its account's and its currency's.
        kinds, owners = len(coded.dictionary), np.repeat(np.arange(len(lists)), counts)
        codes = as_numpy(coded.indices).astype(np.int64)
        held = owners * kinds + codes[: len(books)]
        accounts = np.repeat(np.arange(len(lists)), np.diff(lists.offsets))
        wanted = accounts * kinds + codes[len(books) :]
        is_rejected = numbers(lists.rows, MARKER)[lists.indices] == REJECTED
        unplaced = is_rejected & ~valid_mask(coded.dictionary)[codes[len(books) :]]
        events, wanted = _shared_out(wanted, unplaced, held, kinds)

        by_book = np.lexsort((events, wanted))
        touched, firsts = np.unique(wanted[by_book], return_index=True)
        names = take(coded.dictionary, as_arrow(touched % kinds))
        keys = _book_keys(take(lists.keys, as_arrow(touched // kinds)), names)
        offsets, indices = np.append(firsts, len(events)), lists.indices[events[by_book]]
        of_books = Lists(keys, lists.hashes[touched // kinds], offsets, indices, lists.rows)

        places, is_touched = np.full(len(touched), -1), np.isin(held, touched)
        places[np.searchsorted(touched, held[is_touched])] = np.flatnonzero(is_touched)
        before = take_rows(books, as_arrow(places, places >= 0))
        step = self._inner.advance(of_books, before.drop_columns([_NAME, _DEADLINE]))
        rest = books.filter(as_arrow(~is_touched)), owners[~is_touched]
        return self._step(lists.keys, step, names, touched // kinds, *rest)

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        books, counts = flattened(state.column("books"))
        owners, deadlines = np.repeat(np.arange(len(keys)), counts), as_numpy(books[_DEADLINE])
        is_due = deadlines == _earliest(deadlines, owners, len(keys))[owners]
        is_due |= cause != "timeout"
        due = books.filter(as_arrow(is_due))
        names = _book_keys(take(keys, as_arrow(owners[is_due])), due[_NAME])
        step = self._inner.close(names, due.drop_columns([_NAME, _DEADLINE]), cause)
        rest = books.filter(as_arrow(~is_due)), owners[~is_due]
        return self._step(keys, step, due[_NAME], owners[is_due], *rest)

    def review(self) -> Review:
        if not self._inner.openings.accounts:
            return Review()

        def books_of(segment: Lists) -> pa.Array:
            accounts = np.repeat(np.arange(len(segment)), np.diff(segment.offsets))
            keys = take(segment.keys, as_arrow(accounts))
            return pc.unique(_book_keys(keys, _currencies(segment)))

        return UnusedOpenings(self._inner.openings, self._empty_periods, books_of)

    def seeds(self, first: int, last: int) -> pa.RecordBatch | None:
        if (seeds := self._inner.seeds(first, last)) is None:
            return None
        parts = [book.rpartition(CURRENCY_SEPARATOR) for book in seeds[KEY].to_pylist()]
        seeds = seeds.set_column(0, KEY, strings([account for account, _, _ in parts]))
        return seeds.append_column(CURRENCY, respelled(strings([name for _, _, name in parts])))

    def _step(
        self,
        keys: pa.Array,
        step: Step,
        names: pa.Array,
        owners: Int64s,
        others: pa.RecordBatch,
        other_owners: Int64s,
    ) -> Step:
        """`step` is about the books of these `names` and `owners`. The `others` are unchanged."""
        deadlines = as_arrow(np.where(step.deadlines == FORGET, NEVER, step.deadlines))
        changed = pa.record_batch([names, deadlines, *step.state.columns], schema=self._book)
        all_owners = np.concatenate([owners, other_owners])
        books = concat([changed, others])
        soonest = _earliest(as_numpy(books[_DEADLINE]), all_owners, len(keys))
        counts = np.bincount(all_owners, minlength=len(keys))
        books = take_rows(books, as_arrow(np.argsort(all_owners, kind="stable")))
        state = pa.record_batch([listed(books, offsets_of(counts))], schema=self.state_schema)

        currencies, accounts = take(names, as_arrow(step.owners)), owners[step.owners]
        results = step.results.set_column(0, KEY, take(keys, as_arrow(accounts)))
        results = conform(results.append_column(CURRENCY, currencies), self.schema.remove(0))
        step = replace(step, results=results, owners=accounts, ordinals=_ordinals(currencies))
        return replace(step, state=state, deadlines=soonest)


def _currencies(lists: Lists) -> pa.Array:
    if CURRENCY in lists.rows.schema.names:
        return lists.column(CURRENCY)
    return pa.nulls(lists.event_count, pa.string())


def _book_keys(keys: pa.Array, currencies: pa.Array) -> pa.Array:
    """As `opening` spells them."""
    separator = strings([CURRENCY_SEPARATOR])[0]
    return pc.binary_join_element_wise(keys, currencies, separator, null_handling="replace")


def _shared_out(books: Int64s, unplaced: Mask, held: Int64s, kinds: int) -> tuple[Int64s, Int64s]:
    """Events and their books. An `unplaced` one goes to each book that its account has by then."""
    placed, strays = np.flatnonzero(~unplaced), np.flatnonzero(unplaced)
    if not len(strays):
        return placed, books
    known, firsts = np.unique(np.concatenate([held, books[placed]]), return_index=True)
    opened = np.concatenate([np.full(len(held), -1), placed])[firsts]
    accounts = books[strays] // kinds
    low, high = (np.searchsorted(known, first * kinds) for first in (accounts, accounts + 1))
    targets, copies = spread(low, high - low), np.repeat(strays, high - low)
    reached = opened[targets] < copies
    return np.append(placed, copies[reached]), np.append(books[placed], known[targets[reached]])


def _earliest(deadlines: Int64s, owners: Int64s, count: int) -> Int64s:
    earliest = np.full(count, NEVER)
    np.minimum.at(earliest, owners, deadlines)
    return earliest


def _ordinals(currencies: pa.Array) -> Int64s:
    """They tell apart the ids of statements that start together, whichever others there are."""
    coded = currencies.dictionary_encode(null_encoding="encode")
    digests = [zlib.crc32((name or "").encode()) for name in coded.dictionary.to_pylist()]
    return np.array(digests, np.int64).take(as_numpy(coded.indices))
