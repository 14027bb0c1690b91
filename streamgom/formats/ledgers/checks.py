"""What a file's lines show about its order, and the signs that its money would come out wrong."""

import threading

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.formats import money
from streamgom.formats.ledgers import signs
from streamgom.formats.ledgers.decoder import SIDE_HINTS, hint_column
from streamgom.formats.ledgers.fields import Rules
from streamgom.model._keys import hash_keys
from streamgom.model.arrays import as_numpy, plain, valid_mask
from streamgom.model.events import KEY, TIME, Hashes, Mask


def is_newest_first(events: pa.RecordBatch) -> bool:
    """Whether time mostly goes back from one of an account's lines to its next."""
    times = as_numpy(events[TIME])
    accounts = as_numpy(plain(events[KEY]).dictionary_encode().indices)
    by_account = np.argsort(accounts, kind="stable")
    steps = np.diff(times[by_account])[np.diff(accounts[by_account]) == 0]
    if steps.any():
        # A few steps may go the other way, as value dates do.
        return bool((steps < 0).sum() > 3 * (steps > 0).sum())
    # Each account has one day, so only a long descent of the whole file tells.
    steps = np.diff(times)
    return bool((steps < 0).sum() >= 3 and not (steps > 0).any())


class SignCheck:
    """Refuses debits that could be read in two ways, by the first lines that have any."""

    def __init__(self, rules: Rules, amounts: dict[str, str]) -> None:
        self._rules, self._amounts = rules, amounts
        self._settled = rules.debit_sign is not None

    def see(self, events: pa.RecordBatch) -> None:
        if self._settled or not len(events):
            return
        if "debit" in self._amounts:
            self._see_debits(events)
        elif self._rules.side:
            self._see_sides(events)
        elif "amount" in self._amounts:
            self._see_amounts(events)

    def _see_debits(self, events: pa.RecordBatch) -> None:
        bare = signs.signs_of(events, "debit")[signs.written_sides(events, "debit") == 0]
        if bare.sum() < 0:
            raise InputError(
                f"{'most' if (bare > 0).any() else 'all'} debits in {self._amounts['debit']!r} "
                "are negative, and would raise the balance. If that is how debits are written, "
                "pass --debit-sign negative; if they are reversals, --debit-sign positive"
            )
        self._settled = bool(bare.any())

    def _see_sides(self, events: pa.RecordBatch) -> None:
        is_bare = signs.written_sides(events, "amount") == 0
        is_debit = signs.numbers(events, signs.SIDE) == money.DEBIT
        debits = signs.line_signs(events)[is_bare & is_debit]
        if (debits < 0).any() and (debits > 0).any():
            raise InputError(
                f"some debits in {self._amounts['amount']!r} have a minus and some have none, so "
                "one kind may be reversals. Say how an ordinary debit is written, with "
                "--debit-sign positive or --debit-sign negative"
            )

    def _see_amounts(self, events: pa.RecordBatch) -> None:
        sides, amounts = signs.written_sides(events, "amount"), signs.signs_of(events, "amount")
        if (amounts < 0).any():
            self._settled = True
        elif (sides == money.CREDIT).any() and (amounts[sides == 0] > 0).any():
            raise InputError(
                f"some amounts in {self._amounts['amount']!r} are marked as credits, and none as a "
                "debit. If the unmarked ones are debits, as on a card's statement, pass "
                "--debit-sign positive; if they are credits too, --debit-sign negative"
            )
        elif field := _side_field(events):
            raise InputError(
                f"no amount in {self._amounts['amount']!r} has a minus, but {field!r} names both "
                f"debits and credits. Pass --side {field!r}; or, if all lines raise the balance, "
                "--debit-sign negative"
            )


def _side_field(events: pa.RecordBatch) -> str | None:
    """A field that nobody asked for, whose every value is a word for a side, and that has both."""
    sides = {word.lower(): side for word, side in money.side_marks().items()}
    for name in SIDE_HINTS:
        if hint_column(name) in events.schema.names:
            column = plain(events[hint_column(name)])
            words = column.drop_null().unique()[: len(sides)]
            found = {word.strip().lower() for word in words.to_pylist()}
            # As text, a dash is read as no value.
            found |= {"-"} if "+" in found and column.null_count else set()
            if set(map(sides.get, found)) == {*sides.values()}:
                return name
    return None


class OneCurrency:
    """Refuses an account that has lines in two currencies. Thread-safe."""

    def __init__(self) -> None:
        #: For each currency, the sorted hashes of the accounts that have it.
        self._accounts: dict[str, Hashes] = {}
        self._lock = threading.Lock()

    def see(self, keys: pa.Array, currencies: pa.Array, field: str) -> None:
        coded, hashes = currencies.dictionary_encode(), hash_keys(plain(keys))
        codes = np.where(valid_mask(currencies), as_numpy(coded.indices), -1)
        for code, currency in enumerate(coded.dictionary.to_pylist()):
            own = np.unique(hashes[codes == code])
            with self._lock:
                known = self._accounts.get(currency, own[:0])
                new = own[~_among(own, known)]
                for other, theirs in self._accounts.items():
                    if (both := _among(new, theirs)).any():
                        account = keys[int(np.argmax(hashes == new[both][0]))].as_py()
                        raise _mixed(account, sorted([currency, other]), field)
                self._accounts[currency] = np.insert(known, np.searchsorted(known, new), new)


def _among(hashes: Hashes, known: Hashes) -> Mask:
    if not len(known):
        return np.zeros(len(hashes), bool)
    found: Mask = known[np.searchsorted(known, hashes).clip(max=len(known) - 1)] == hashes
    return found


def _mixed(account: str, currencies: list[str], field: str) -> InputError:
    return InputError(
        f"account {account!r} has lines in more than one currency ({' and '.join(currencies)}), "
        f"which cannot be added up. Pass --currency {field!r} for a statement in each, or "
        "--currency none if all amounts are in the account's own"
    )


def refuse_contradictions(events: pa.RecordBatch, currencies: pa.Array) -> None:
    written = signs.written_currencies(events)
    if written is not None and len(rows := signs.contradictions(written, currencies)):
        row = int(rows[0])
        raise InputError(
            f"account {events[KEY][row].as_py()!r} has an amount in "
            f"{money.unpacked(int(written[row]))} on a line whose currency is "
            f"{currencies[row].as_py()}; correct the line, or name another field with --currency"
        )
