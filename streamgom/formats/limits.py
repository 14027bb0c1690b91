"""Past these, a record is rejected."""

#: Bytes in a line, row or JSON record. One of this size still fits Kafka's default message limit.
LONGEST_RECORD = 1_000_000
#: Bytes in a key as it is stored. Cassandra takes twice as many.
LONGEST_KEY = 32_768
#: Levels of JSON objects and arrays.
DEEPEST_JSON = 256
#: Bytes that are kept of a record which is rejected for its length.
KEPT_OF_LONG_RECORD = 4096
