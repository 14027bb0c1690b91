"""From converted columns to an event batch: time zones, filters, hashed keys, and rejects."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamgom.formats import limits
from streamgom.formats.columnar.converting import Outcomes
from streamgom.formats.filters import passing
from streamgom.formats.layout import Layout
from streamgom.formats.reasons import REASONS
from streamgom.formats.scan._scan import Kind, Outcome
from streamgom.formats.scan.program import OutputColumn
from streamgom.formats.times import to_utc
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    filter_rows,
    null_batch,
    plain,
    pooled_int64s,
    strings,
    texts_of,
    valid_mask,
)
from streamgom.model.events import KEY, ORDER, POSITION, SOURCE, TIME, Int64s, Mask
from streamgom.model.field_counts import FieldCounts
from streamgom.model.records import REJECTS, Records

NO_REJECTS = null_batch(REJECTS)
HASH_BYTES = 16
#: An outcome beside the scanner's.
_FRAMED = 255
_FRAMED_REASON = (
    "the record is not text, and begins as one from a schema registry does; set input.registry"
)


@dataclass(frozen=True)
class Finished:
    events: pa.RecordBatch
    filtered: int
    counts: FieldCounts
    #: Each row's outcome and detail, if some row's derived key, time or field could not be read.
    failures: tuple[Outcomes, Outcomes] | None = None

    def note_failures(self, outcomes: Outcomes, details: Outcomes) -> None:
        """Add them to those of all the records, whose sound ones these rows were."""
        if self.failures:
            rows = np.flatnonzero(outcomes == 0)
            outcomes[rows], details[rows] = self.failures


class Finisher:
    def __init__(self, wanted: Wanted, layout: Layout, known: Sequence[str] = ()) -> None:
        self._wanted = wanted
        self._secret = wanted.settings.key_secret()
        tested = {each.field.name for each in wanted.filters if each.field}
        self._not_for_the_job = tested | wanted.only_for_expressions
        self._deriver = None
        if wanted.derived or wanted.computed:
            from streamgom.formats.deriving import Deriver

            self._deriver = Deriver(wanted, layout, known or layout.columns)

    def events(
        self,
        columns: dict[str, pa.Array],
        zoned: Mask,
        positions: Int64s,
        source: int,
        records: Records | None = None,
    ) -> Finished:
        """The events that pass the filters. `records` give metadata, and names to suggest."""
        rows, stays, failures, counts = len(positions), None, None, FieldCounts()
        if self._deriver:
            metadata = _metadata_at(records, positions)
            batch = self._deriver.batch(columns, rows, metadata)
            zoned, failures = self._deriver.derive(batch, columns, zoned, metadata)
            stays = None if failures is None else failures[0] == 0
        readable = rows if stays is None else int(stays.sum())
        columns[TIME] = self._times(columns.get(TIME), zoned)
        if self._wanted.filters:
            passed = passing(self._wanted.filters, columns, rows)
            stays = passed if stays is None else stays & passed
        if self._deriver:
            counts = self._deriver.compute(batch, columns, stays, records)

        events = self._assemble(columns, positions, source)
        if stays is not None:
            events = filter_rows(events, stays)
        if self._secret:
            events = events.set_column(0, KEY, hashed(events.column(0), self._secret))
        return Finished(events, readable - len(events), counts, failures)

    def _assemble(
        self, columns: dict[str, pa.Array], positions: Int64s, source: int
    ) -> pa.RecordBatch:
        rows = len(positions)
        if self._wanted.default_key is not None:
            keys = plain(columns[KEY]) if KEY in columns else pa.nulls(rows, pa.string())
            columns[KEY] = keys.fill_null(strings([self._wanted.default_key])[0])
        sources = pooled_int64s(rows)
        sources.fill(source)
        own = {name: columns[name] for name in (KEY, TIME, ORDER) if name in columns}
        own |= {SOURCE: as_arrow(sources), POSITION: as_arrow(positions)}
        own |= {name: columns[name] for name in columns if name not in self._not_for_the_job}
        return pa.RecordBatch.from_arrays(list(own.values()), list(own))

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
        if self._deriver and filters:
            self._deriver.derive(self._deriver.batch(columns, rows), columns, np.ones(rows, bool))
        return ~passing(filters, columns, rows)

    def rejects(
        self, records: Records, lines: Int64s, outcomes: Outcomes, details: Outcomes
    ) -> pa.RecordBatch:
        """`outcomes` and `details` say what is wrong with each of these records."""
        outcomes = _noting_frames(records, outcomes)
        codes, which = np.unique(outcomes.astype(np.int64) << 8 | details, return_inverse=True)
        outputs = [*self._wanted.outputs, *(each.output for each in self._wanted.derived)]
        reasons = strings([self._reason(code >> 8, code & 255, outputs) for code in codes.tolist()])
        columns = [as_arrow(records.positions), as_arrow(lines), reasons.take(as_arrow(which))]
        return pa.record_batch([*columns, kept_of_rejected(records)], schema=REJECTS)

    def _reason(self, outcome: int, column: int, outputs: Sequence[OutputColumn]) -> str:
        if outcome == _FRAMED:
            return _FRAMED_REASON
        if outcome in REASONS:
            return REASONS[Outcome(outcome)]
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
            return (
                f"{subject} is not a valid time, or needs a `time_format`, or a `timezone` that "
                "has its zone's abbreviation"
            )
        return (
            f"{subject} is not a {'whole ' * (output.kind == Kind.INTEGER)}number, or is too large"
        )


def _noting_frames(records: Records, outcomes: Outcomes) -> Outcomes:
    """Such a record begins with a zero, and then an id that seldom needs its first byte."""
    unread = (outcomes == int(Outcome.UNKNOWN_FORMAT)) | (outcomes == int(Outcome.BROKEN_JSON))
    rows = np.flatnonzero(unread & (records.ends - records.starts > 5))
    data, starts, outcomes = (
        np.frombuffer(records.data, np.uint8),
        records.starts[rows],
        outcomes.copy(),
    )
    has_id = (data[starts + 2] | data[starts + 3] | data[starts + 4]) != 0
    outcomes[rows[(data[starts] | data[starts + 1] == 0) & has_id]] = _FRAMED
    return outcomes


def kept_of_rejected(records: Records) -> pa.Array:
    """What a reject keeps of each: all of it, or the start of one that is too long."""
    sizes = records.ends - records.starts
    sizes[sizes > limits.LONGEST_RECORD] = limits.KEPT_OF_LONG_RECORD
    return texts_of(records.data, records.starts, records.starts + sizes).cast(pa.binary())


def _metadata_at(records: Records | None, positions: Int64s) -> pa.RecordBatch | None:
    if records is not None and records.metadata is not None and len(positions) < len(records):
        records = records.take(np.searchsorted(records.positions, positions))
    return None if records is None else records.metadata


def hashed(keys: pa.Array, secret: bytes) -> pa.Array:
    """HMAC-SHA256, once for each distinct key."""
    encoded = keys.dictionary_encode()
    distinct = encoded.dictionary.view(pa.binary()).to_pylist()
    hashes = [hmac.digest(secret, key or b"", "sha256")[:HASH_BYTES].hex() for key in distinct]
    return strings(hashes).take(encoded.indices)
