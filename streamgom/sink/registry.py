"""Every kind of destination, by the word that its addresses begin with.

Each names a module that has `FORM`, `parse`, and either `open_store` or `open_sink`;
CONTRIBUTING.md describes them. It is imported when an address of its kind is first seen.
"""

SINKS = {
    "parquet": "streamgom.sink.files.kind",
    "avro": "streamgom.sink.files.kind",
    "cassandra": "streamgom.sink.cassandra.kind",
    "iceberg": "streamgom.sink.iceberg.kind",
    "kafka": "streamgom.sink.topic.kind",
}
#: The kind of an address that begins with none of them.
DEFAULT = "parquet"
