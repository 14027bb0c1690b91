"""The balances that accounts are given before their first line."""

import hashlib
import threading
from collections.abc import Callable
from decimal import Decimal

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.statements import StatementSettings
from streamgom.jobs.statements.sums import DIGITS, Limbs, to_limbs
from streamgom.model.arrays import strings
from streamgom.model.job import Review
from streamgom.model.lists import Lists
from streamgom.model.names import nearest

_NAMED = 5
#: A likely misspelling is looked for among this many accounts.
_MOST_COMPARED = 1000


class Openings:
    def __init__(self, settings: StatementSettings) -> None:
        self.accounts = list(settings.opening)
        self._units = {
            account: _units(balance, settings.scale)
            for account, balance in settings.opening.items()
            if balance
        }

    def __bool__(self) -> bool:
        return bool(self._units)

    def balances(self, keys: pa.Array) -> Limbs:
        given = (self._units.get(key, 0) for key in keys.to_pylist())
        data = pa.py_buffer(b"".join(units.to_bytes(16, "little", signed=True) for units in given))
        return to_limbs(pa.Array.from_buffers(pa.decimal128(DIGITS), len(keys), [None, data]))

    def digest(self) -> str:
        listed = sorted((account, str(units)) for account, units in self._units.items())
        return hashlib.blake2b(orjson.dumps(listed), digest_size=16).hexdigest()


class UnusedOpenings(Review):
    """Names the opening balances whose account has no line."""

    def __init__(
        self, openings: Openings, empty_periods: bool, accounts_of: Callable[[Lists], pa.Array]
    ) -> None:
        self._unused, self._empty_periods = strings(openings.accounts), empty_periods
        self._accounts_of = accounts_of
        self._seen: set[str] = set()
        self._lock = threading.Lock()

    def see(self, segment: Lists) -> None:
        accounts = self._accounts_of(segment)
        with self._lock:
            self._unused = self._unused.filter(pc.invert(pc.is_in(self._unused, accounts)))
            self._seen.update(accounts[: max(_MOST_COMPARED - len(self._seen), 0)].to_pylist())

    def warnings(self) -> list[str]:
        unused = self._unused.to_pylist()
        if not unused:
            return []
        named = ", ".join(map(repr, unused[:_NAMED]))
        named += f" and {len(unused) - _NAMED:,} more" * (len(unused) > _NAMED)
        near = nearest(unused[0], sorted(self._seen - set(unused)))
        outcome = (
            "their statements are empty"
            if self._empty_periods
            else "they are not used, unless --empty-periods is given"
        )
        return [
            f"opening balances match no account in the input, so {outcome}: {named}"
            + (f"; the input has {near!r}" if near else "")
        ]


def _units(amount: Decimal, scale: int) -> int:
    """`Decimal` arithmetic would round to 28 digits."""
    numerator, denominator = amount.as_integer_ratio()
    return int(numerator * 10**scale // denominator)
