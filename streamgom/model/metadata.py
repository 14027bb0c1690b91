"""A Kafka record's key, timestamp and headers, as fields beside those of its value."""

#: No format spells its own fields this way. Filebeat, for one, has a `kafka.key`.
RECORD_KEY, RECORD_TIMESTAMP, RECORD_HEADER = "kafka:key", "kafka:timestamp", "kafka:header:"


def is_metadata(source: str) -> bool:
    """Whether it names a part of the Kafka record, or a field inside its key."""
    return part_of(source) in (RECORD_KEY, RECORD_TIMESTAMP) or source.startswith(RECORD_HEADER)


def part_of(source: str) -> str:
    """The key, for a field inside the key. Any other source is a part itself."""
    return RECORD_KEY if source.startswith(f"{RECORD_KEY}.") else source
