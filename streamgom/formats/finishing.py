"""From converted columns to an event batch: time zones, filters, hashed keys, and rejects."""

import hmac
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats import limits
from streamgom.formats.filters import passing
from streamgom.formats.scan._scan import Kind, Outcome
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.times import to_utc
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    null_batch,
    offsets_of,
    plain,
    spread,
    strings,
    valid_mask,
)
from streamgom.model.events import KEY, ORDER, POSITION, SOURCE, TIME, Int64s, Mask
from streamgom.model.records import REJECTS, Records

Notes = npt.NDArray[np.uint8]
NO_REJECTS = null_batch(REJECTS)
HASH_BYTES = 16

_REASONS = {
    Outcome.TOO_LONG: f"the record is longer than {limits.LONGEST_RECORD:,} bytes",
    Outcome.UNKNOWN_FORMAT: "the line does not fit the format, or is cut short",
    Outcome.FOREIGN_MESSAGE: "the message in the envelope does not fit the format",
    Outcome.BROKEN_JSON: "the record is not valid JSON",
    Outcome.TOO_DEEP: f"the JSON is nested more than {limits.DEEPEST_JSON} deep",
    Outcome.OPEN_QUOTE: "a quote is never closed",
    Outcome.EXTRA_CELLS: "the row has more cells than there are columns",
    Outcome.KEY_TOO_LONG: f"the key is longer than {limits.LONGEST_KEY:,} bytes",
}


class Finisher:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._secret = wanted.settings.key_secret()
        self._tested = {each.field.name for each in wanted.filters if each.field}

    def events(
        self, columns: dict[str, pa.Array], zoned: Mask, positions: Int64s, source: int
    ) -> tuple[pa.RecordBatch, int]:
        """The events that pass the filters, and how many did not."""
        rows = len(positions)
        columns[TIME] = self._times(columns.get(TIME), zoned)
        if self._wanted.default_key is not None:
            keys = plain(columns[KEY]) if KEY in columns else pa.nulls(rows, pa.string())
            columns[KEY] = keys.fill_null(strings([self._wanted.default_key])[0])
        sources = pooled_int64s(rows)
        sources.fill(source)
        own = {name: columns[name] for name in (KEY, TIME, ORDER) if name in columns}
        own |= {SOURCE: as_arrow(sources), POSITION: as_arrow(positions)}
        own |= {name: columns[name] for name in columns if name not in self._tested}
        events = pa.RecordBatch.from_arrays(list(own.values()), list(own))
        if self._wanted.filters:
            events = events.filter(as_arrow(passing(self._wanted.filters, columns, rows)))
        if self._secret:
            events = events.set_column(0, KEY, _hashed(events.column(0), self._secret))
        return events, rows - len(events)

    def _times(self, times: pa.Array | None, zoned: Mask) -> pa.Array:
        default, timezone = self._wanted.default_time, self._wanted.settings.timezone
        if times is None:
            return as_arrow(np.full(len(zoned), default))
        utc = as_arrow(to_utc(as_numpy(times), zoned, timezone)) if timezone else times
        if default is None:
            return utc
        return as_arrow(np.where(valid_mask(times), as_numpy(utc), default))

    def ruled_out(self, columns: dict[str, pa.Array], rows: int) -> Mask:
        """Of unreadable records, those that a filter leaves out by a field that they do have."""
        filters = [replace(each, keeps_missing=True) for each in self._wanted.filters if each.field]
        return ~passing(filters, columns, rows)

    def rejects(
        self, records: Records, lines: Int64s, outcomes: Notes, details: Notes
    ) -> pa.RecordBatch:
        """`outcomes` and `details` say what is wrong with each of these records."""
        codes, which = np.unique(outcomes.astype(np.int64) << 8 | details, return_inverse=True)
        outputs = self._wanted.outputs
        reasons = strings([self._reason(code >> 8, code & 255, outputs) for code in codes.tolist()])
        sizes = records.ends - records.starts
        sizes[sizes > limits.LONGEST_RECORD] = limits.KEPT_OF_LONG_RECORD
        content = np.frombuffer(records.data, np.uint8)[spread(records.starts, sizes)]
        buffers = [None, pa.py_buffer(offsets_of(sizes).astype(np.int32)), pa.py_buffer(content)]
        columns = [as_arrow(records.positions), as_arrow(lines), reasons.take(as_arrow(which))]
        columns.append(pa.Array.from_buffers(pa.binary(), len(records), buffers))
        return pa.record_batch(columns, schema=REJECTS)

    def _reason(self, outcome: int, column: int, outputs: Sequence[OutputColumn]) -> str:
        if outcome in _REASONS:
            return _REASONS[Outcome(outcome)]
        output = outputs[column]
        subject = repr(output.source)
        if output.kind == Kind.KEY:
            subject = f"the key {subject}"
        elif output.kind == Kind.INSTANT:
            subject = f"the time {subject}" if self._wanted.settings.time else "the time"
        if outcome == Outcome.MISSING:
            return f"{subject} is missing or empty"
        if outcome == Outcome.TOO_PRECISE:
            return f"{subject} has more than {output.type.scale} decimal places; raise `decimals`"
        if output.kind.name == "SIDE":
            return f"{subject} names neither a debit nor a credit, as D and C do"
        if output.kind == Kind.INSTANT:
            return f"{subject} is not a valid time, or needs a `time_format`"
        return (
            f"{subject} is not a {'whole ' * (output.kind == Kind.INTEGER)}number, or is too large"
        )


def pooled_int64s(count: int) -> Int64s:
    """Arrow's pool reuses its pages, where NumPy would fault new ones in for every block."""
    return np.frombuffer(pa.allocate_buffer(8 * count), np.int64)


def select(records: Records, rows: Int64s | Mask) -> Records:
    return Records(records.data, records.starts[rows], records.ends[rows], records.positions[rows])


def _hashed(keys: pa.Array, secret: bytes) -> pa.Array:
    """HMAC-SHA256, once for each distinct key."""
    encoded = keys.dictionary_encode()
    distinct = encoded.dictionary.view(pa.binary()).to_pylist()
    hashes = [hmac.digest(secret, key or b"", "sha256")[:HASH_BYTES].hex() for key in distinct]
    return strings(hashes).take(encoded.indices)
