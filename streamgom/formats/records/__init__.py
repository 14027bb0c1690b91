"""Avro and Protobuf: records that can be read only with their schema.

`avro` and `protobuf` turn a schema into a `shapes.Shape`. `program` picks the wanted fields from
that for the kernel `_read`, whose columns are then decoded as a table's are. Schemas come from
a `schema_file`, or from the `registry` through `supply`, so that decoding does no I/O.
"""
