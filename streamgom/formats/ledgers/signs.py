"""Which way each amount goes, and in which currency."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats import money
from streamgom.formats.ledgers.fields import Rules
from streamgom.model.arrays import as_arrow, as_numpy, plain, strings, valid_mask
from streamgom.model.events import Int64s

AMOUNTS = ("amount", "factor", "credit", "debit")
SIDE = "side"


def marks_column(amount: str) -> str:
    return f"{amount}_marks"


def numbers(events: pa.RecordBatch, name: str) -> Int64s:
    """An optional `int64` column, with 0 where it has no value."""
    if name not in events.schema.names:
        return np.zeros(len(events), np.int64)
    return np.where(valid_mask(events[name]), as_numpy(events[name]), 0)


def written_sides(events: pa.RecordBatch, amount: str) -> Int64s:
    """`money.CREDIT` or `money.DEBIT` where the amount itself says so."""
    return numbers(events, marks_column(amount)) & 0xFF


def signs_of(events: pa.RecordBatch, amount: str) -> Int64s:
    """-1, 0 or 1. An empty amount has 0."""
    column = events[amount]
    halves = np.frombuffer(column.buffers()[1] or b"", "<i8", 2 * len(column), 16 * column.offset)
    low, high = halves[::2], halves[1::2]
    return np.where(high < 0, -1, (low | high) != 0) * valid_mask(column)


def settled(events: pa.RecordBatch, amount: str, rules: Rules) -> pa.Array:
    """The column as the job takes it: a debit is positive in `debit`, and negative elsewhere."""
    names = events.schema.names
    if not (rules.debit_sign or SIDE in names or marks_column(amount) in names):
        return events[amount]
    if amount == "debit":
        turned = np.full(len(events), rules.debit_sign == "negative")
    elif amount != "amount":
        return events[amount]
    elif SIDE in names:
        turned = (numbers(events, SIDE) == money.DEBIT) & (rules.debit_sign != "negative")
        if rules.debit_sign is None:  # many banks write both the side and the minus
            turned &= line_signs(events) > 0
    else:
        turned = np.full(len(events), rules.debit_sign == "positive")
    # The scanner has made `5.00 DR` negative and `5.00 CR` positive, whatever the column.
    turned = np.where(written_sides(events, amount) > 0, amount == "debit", turned)
    return pc.if_else(as_arrow(turned), pc.negate(events[amount]), events[amount])


def line_signs(events: pa.RecordBatch) -> Int64s:
    """Of `amount`, or of its product with `factor`, as written."""
    signs = signs_of(events, "amount")
    return signs * signs_of(events, "factor") if "factor" in events.schema.names else signs


def written_currencies(events: pa.RecordBatch) -> Int64s | None:
    """Each line's packed currency, or 0. `None` if no line has one."""
    found = None
    for name in map(marks_column, AMOUNTS):
        if name in events.schema.names:
            own = numbers(events, name) >> 8
            found = own if found is None else np.where(found, found, own)
    return found if found is not None and found.any() else None


def currency_names(packed: Int64s) -> pa.Array:
    distinct, places = np.unique(packed, return_inverse=True)
    return strings(list(map(money.unpacked, distinct.tolist()))).take(as_arrow(places, packed != 0))


def respelled(texts: pa.Array, spell: Callable[[str], str] = money.currency_named) -> pa.Array:
    """Each distinct text is spelled once."""
    coded = plain(texts).dictionary_encode()
    return strings(list(map(spell, coded.dictionary.to_pylist()))).take(coded.indices)


def contradictions(written: Int64s, currencies: pa.Array) -> Int64s:
    """The rows whose amount has one currency, such as `€10`, and whose field another."""

    def code_or_nothing(name: str) -> str:
        return name if money.is_code(name) else ""

    ours, theirs = (respelled(x, code_or_nothing) for x in (currency_names(written), currencies))
    known = pc.and_(*(pc.binary_length(codes).cast(pa.bool_()) for codes in (ours, theirs)))
    differ = pc.and_(known, pc.not_equal(ours, theirs))
    return as_numpy(pc.indices_nonzero(differ)).astype(np.int64)
