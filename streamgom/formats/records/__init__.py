"""Avro and Protobuf: records that can be read only with their schema.

`avro` and `protobuf` turn a schema into a `shapes.Shape`. `program` picks the wanted fields from
that for the kernel `_read`, whose columns are then decoded as a table's are. Schemas come from
`registry` or a file, through `supply`, which alone does I/O for a topic.
"""
