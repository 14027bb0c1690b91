"""The decoder for a topic whose records have schemas."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import pyarrow as pa

from streamgom.formats.columnar.decoder import ColumnDecoder
from streamgom.formats.finishing import NO_REJECTS, kept_of_rejected
from streamgom.formats.layout import Layout
from streamgom.formats.records._read import Frame, Storage
from streamgom.formats.records.program import field_names, storages_for
from streamgom.formats.records.reading import Projection, RecordReader
from streamgom.formats.records.schemas import Schema
from streamgom.formats.records.shapes import Shape
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import (
    as_arrow,
    as_numpy,
    concat,
    null_batch,
    strings,
    take_rows,
    with_column,
)
from streamgom.model.events import KEY, POSITION, SOURCE, TIME, Int64s
from streamgom.model.field_counts import FieldCounts
from streamgom.model.metadata import RECORD_KEY, part_of
from streamgom.model.records import REJECTS, Decoded, Records

_NO_EVENTS = null_batch(
    pa.schema({KEY: pa.string(), TIME: pa.int64(), SOURCE: pa.int64(), POSITION: pa.int64()})
)


class RecordDecoder:
    """Text is left behind views. `decode` raises `SchemasNeeded` for an id that is new to it."""

    def __init__(self, wanted: Wanted, schema: Schema | None) -> None:
        """With a `schema` the records are bare, and without one they are framed."""
        self._wanted, self._reader = wanted, RecordReader(partial(_projection, wanted), schema)
        self._layout = replace(Layout.of(wanted.settings), columns=(), delimiter=None)
        self._columns = lru_cache(256)(self._column_decoder)
        self._json = cache(lambda: TextDecoder(replace(self._layout, format="json"), wanted))
        in_keys = [source for source in wanted.metadata if part_of(source) != source]
        self._keys = _KeyFields(in_keys) if in_keys else None

    def decode(self, records: Records, source: int) -> Decoded:
        records = self._keys.added_to(records) if self._keys else records
        reading, parts = self._reader.read(records), []
        for rows, projection, columns in reading.columns:
            some = records if len(rows) == len(records) else records.take(rows)
            part = self._columns(projection).decode(columns, some.positions, source, some)
            parts.append(_hinted(part, projection.hint))
        if reading.json:
            framed = records.take(np.sort(np.concatenate(reading.json)))
            texts = replace(framed, starts=framed.starts + Frame.FRAME_BYTES)
            parts.append(self._json().decode(texts, source, views=True))
        return Decoded(
            _in_order([part.events for part in parts]),
            _rejects(records, [part.rejects for part in parts], reading.rejected),
            sum(part.filtered for part in parts),
            len(records),
            counts=sum((part.counts for part in parts), FieldCounts()),
        )

    def _column_decoder(self, projection: Projection) -> ColumnDecoder:
        layout = replace(self._layout, format="csv", columns=tuple(dict(projection.storages)))
        return ColumnDecoder(layout, self._wanted, projection.known, clean=True)


def _projection(wanted: Wanted, shape: Shape) -> Projection:
    """A field that the schema lacks is null, as in JSON, since a later schema may have it."""
    names = field_names(shape, wanted)
    lacking = wanted.lacking(list(wanted.find_columns(names)))
    hint = f"; in its schema, {wanted.missing_error(lacking[0], names, 'field')}" if lacking else ""
    storages = storages_for(shape, wanted, [*names, *dict.fromkeys(lacking)])
    return Projection(tuple(storages.items()), hint, tuple(names))


class _KeyFields:
    """Fields of Kafka keys that are themselves framed. They are null where a key cannot be read."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = {source.removeprefix(f"{RECORD_KEY}."): source for source in sources}
        projection = Projection(tuple((name, Storage.AS_BYTES) for name in self._sources))
        self._reader = RecordReader(lambda _: projection)

    def added_to(self, records: Records) -> Records:
        if records.metadata is None or not len(records):
            return records
        metadata = records.metadata
        keys = Records.of(metadata[RECORD_KEY], records.positions)
        for rows, _, columns in self._reader.read(keys).columns:
            places = np.full(len(records), -1)
            places[rows] = np.arange(len(rows))
            for name, source in self._sources.items():
                texts = columns[name].cast(pa.binary()).take(as_arrow(places, places >= 0))
                metadata = metadata.append_column(source, texts)
        return replace(records, metadata=metadata)


def _hinted(decoded: Decoded, hint: str) -> Decoded:
    if not (hint and len(decoded.rejects)):
        return decoded
    reasons = decoded.rejects["reason"].dictionary_encode()
    longer = [text + hint * text.endswith("or empty") for text in reasons.dictionary.to_pylist()]
    rejects = with_column(decoded.rejects, "reason", strings(longer).take(reasons.indices))
    return replace(decoded, rejects=rejects)


def _in_order(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    filled = [part for part in parts if len(part)] or parts[:1] or [_NO_EVENTS]
    if len(filled) == 1:
        return filled[0]
    events = concat(filled)
    return take_rows(events, as_arrow(np.argsort(as_numpy(events[POSITION]), kind="stable")))


def _rejects(
    records: Records, decoded: list[pa.RecordBatch], unread: list[tuple[Int64s, str]]
) -> pa.RecordBatch:
    """In order, and each with its whole record."""
    if not unread and not any(decoded):
        return NO_REJECTS
    numbers = [np.searchsorted(records.positions, as_numpy(each[POSITION])) for each in decoded]
    rows = np.concatenate([*numbers, *(some for some, _ in unread)])
    repeats = np.repeat(np.arange(len(unread)), [len(some) for some, _ in unread])
    own = strings([reason for _, reason in unread]).take(as_arrow(repeats))
    reasons = pa.concat_arrays([*(each["reason"] for each in decoded), own])
    order = np.argsort(rows, kind="stable")
    rejected = records.take(rows[order])
    columns = [as_arrow(rejected.positions), as_arrow(rows[order]), reasons.take(as_arrow(order))]
    return pa.record_batch([*columns, kept_of_rejected(rejected)], schema=REJECTS)
