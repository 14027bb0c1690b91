"""Which results a reader wants, and the filter that every store's rows pass through."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.base import parse_duration, suggest
from streamgom.errors import ConfigError
from streamgom.model.arrays import as_arrow, as_numpy, strings
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import as_time
from streamgom.sink.description import Description

Time = datetime | date | str


class Found(NamedTuple):
    """Rows from a store. No row that it gives later starts before `floor`."""

    rows: pa.RecordBatch
    floor: int = BEFORE_ALL


@dataclass(frozen=True)
class Selection:
    """Results with `since <= start < until`, in microseconds, that match all the rest."""

    key: str | None = None
    since: int = BEFORE_ALL
    until: int = NEVER
    host: str | None = None
    port: int | None = None
    columns: tuple[str, ...] | None = None
    limit: int | None = None
    #: Leaves out the rows that start at `since` and have this id or a lower one.
    after_id: str | None = None
    #: Leaves out results that are still open.
    final_only: bool = False
    #: Any of many keys, which are read in one pass.
    keys: frozenset[str] | None = None
    #: Leaves out results that end before it.
    ends_from: int = BEFORE_ALL
    #: Leaves out what runs on files wrote, where the store can tell.
    without_runs: bool = False

    @classmethod
    def of(
        cls,
        *,
        key: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        host: str | None = None,
        port: int | None = None,
        columns: Sequence[str] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> "Selection":
        """From the values that a user gives."""
        low = BEFORE_ALL if since is None else parse_time(since, "since")
        high = NEVER if until is None else parse_time(until, "until")
        if low >= high:
            raise ConfigError(f"since ({since}) is not before until ({until}), which is left out")
        if limit is not None and limit < 1:
            raise ConfigError(f"limit is {limit}; it must be 1 or more")
        after_id = None
        if after is not None:
            if not (last := re.fullmatch(r"([^,]+),\s*(\w+)\s*", after)):
                raise ConfigError(f"after is {after!r}; give the last row's START,ID")
            if (start := parse_time(last[1], "after")) >= low:
                low, after_id = start, last[2]
        if isinstance(columns, str):
            columns = [name.strip() for name in columns.split(",")]
        names = None if columns is None else tuple(dict.fromkeys(columns))
        if names == ():
            raise ConfigError("columns is empty; name at least one")
        # Bytes that are not UTF-8 reach a program's arguments as surrogates.
        key = key and key.encode(errors="surrogateescape").decode(errors="backslashreplace")
        return cls(key, low, high, host and _spelt(host), port, names, limit, after_id)

    @property
    def ordered(self) -> bool:
        """Whether rows must come by `start` and `id`. A scan goes in the store's own order."""
        return any(part is not None for part in (self.key, self.host, self.limit, self.after_id))

    @cached_property
    def key_set(self) -> pa.Array | None:
        """The selected keys, sorted, or `None` for every key."""
        if self.key is not None:
            return strings([self.key] if self.keys is None or self.key in self.keys else [])
        return None if self.keys is None else strings(sorted(self.keys))

    def needed(self, description: Description) -> list[str]:
        """The columns that are shown, filtered on or ordered by."""
        known = description.schema.names
        names = {*(known if self.columns is None else self.columns), "start"}
        for name in sorted(names - set(known)):
            raise ConfigError(f"{description.job} have no column {name!r}; {suggest(name, known)}")
        for lookup, value in (("host", self.host), ("port", self.port)):
            if value is not None:
                if not (marked := description.columns_for(lookup)):
                    raise ConfigError(f"{description.job} have no {lookup} column; select by key")
                names.update(marked)
        names.update(["id"] * self.ordered + ["key"] * (self.key_set is not None))
        names.update(["end"] * (self.ends_from > BEFORE_ALL))
        return [name for name in known if name in names]

    def filter(self, rows: pa.RecordBatch, description: Description) -> pa.RecordBatch:
        starts = as_numpy(rows.column("start"))
        tests = [as_arrow((starts >= self.since) & (starts < self.until))]
        if self.key_set is not None:
            tests.append(pc.is_in(rows.column("key"), self.key_set))
        if self.ends_from > BEFORE_ALL:
            tests.append(as_arrow(as_numpy(rows.column("end")) >= self.ends_from))
        if self.after_id is not None:
            later = pc.greater(rows.column("id"), text(self.after_id))
            tests.append(pc.or_(as_arrow(starts > self.since), later))
        if self.host is not None:
            tests.append(_any_equal(rows, description.columns_for("host"), text(self.host)))
        if self.port is not None:
            port = as_arrow(np.array([self.port]))[0]
            tests.append(_any_equal(rows, description.columns_for("port"), port))
        kept = reduce(pc.and_, tests)
        return rows if kept.true_count == len(rows) else rows.filter(kept)


def parse_time(value: Time, name: str) -> int:
    """ISO 8601 (UTC unless it says otherwise), epoch seconds, or `2h ago`, as microseconds."""
    try:
        moment = _read_time(value.strip()) if isinstance(value, str) else value
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{name} is {value!r}, which is not a time; write 2026-01-31, "
            "2026-01-31T09:30:00+01:00 or '2h ago'"
        ) from None
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
    return as_time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def text(value: str) -> pa.Scalar:
    return strings([value])[0]


def _read_time(written: str) -> datetime:
    if written.lower().endswith(" ago"):
        return datetime.now(UTC) - parse_duration(written[:-4])
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", written):
        return datetime.fromtimestamp(float(written), UTC)
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}", written):
        written += "-01"
    return datetime.fromisoformat(re.sub(r"\s*(UTC|Z)$", "Z", written.upper()))


def _spelt(host: str) -> str:
    """Results have one spelling for each IP address."""
    try:
        address = ipaddress.ip_address(host.strip().strip("[]"))
    except ValueError:
        return host
    return str(getattr(address, "ipv4_mapped", None) or address)


def _any_equal(rows: pa.RecordBatch, names: list[str], value: pa.Scalar) -> pa.Array:
    return reduce(pc.or_kleene, (pc.equal(rows.column(name), value) for name in names))
