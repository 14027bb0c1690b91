"""A job's columns as a table's: in the types that Iceberg has, and each with its field id."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
from pyiceberg.schema import Schema

from streamgom.sink import plain

#: Every table has these from its creation, whatever job fills it later.
FIXED_IDS = {"id": 1, "key": 2, "start": 3}


class Columns:
    def __init__(self, schema: pa.Schema, first_id: int) -> None:
        """The columns without a fixed id are numbered from `first_id`."""
        self.first_id, self._schema = first_id, schema
        ids = itertools.count(first_id)
        simple = plain.simple_schema(schema, _to_iceberg_type)
        #: That of the Parquet files.
        self.stored = pa.schema(
            _numbered(field.with_type(kind), FIXED_IDS.get(field.name) or next(ids), ids)
            for field, kind in zip(schema, simple.types, strict=True)
        )
        self._changed = {f.name for f in simple if f.type != schema.field(f.name).type}

    @cached_property
    def iceberg(self) -> Schema:
        from pyiceberg.io.pyarrow import pyarrow_to_schema  # it is slow to import

        return pyarrow_to_schema(self.stored)

    def store(self, rows: pa.Table) -> pa.Table:
        columns = [
            plain.simplify(rows[name].combine_chunks(), _to_iceberg_type)
            if name in self._changed
            else rows[name]
            for name in self.stored.names
        ]
        return pa.Table.from_arrays(columns, schema=self.stored)

    def restore(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Any of the stored columns, as the job gave them."""
        wanted = pa.schema(map(self._schema.field, rows.schema.names))
        columns = [
            plain.restore(rows[field.name], field.type, _from_iceberg_type)
            if field.name in self._changed
            else rows[field.name].cast(field.type)
            for field in wanted
        ]
        return pa.record_batch(columns, schema=wanted)


def _numbered(field: pa.Field, number: int, ids: Iterator[int]) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_numbered(member, next(ids), ids) for member in kind.fields])
    elif pa.types.is_list(kind):
        kind = pa.list_(_numbered(kind.value_field.with_name("element"), next(ids), ids))
    metadata = {**(field.metadata or {}), b"PARQUET:field_id": b"%d" % number}
    return pa.field(field.name, kind, metadata=metadata)


def _to_iceberg_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return array.cast(pa.string())
    return plain.to_common_type(array, kind)


def _from_iceberg_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return pa.nulls(len(array)) if pa.types.is_null(kind) else plain.from_common_type(array, kind)
