"""Bytes that are too long for one Kafka record or one Cassandra cell."""


def cut_into_parts(data: bytes | memoryview, part_bytes: int) -> list[memoryview]:
    """Part `n` starts at `n * part_bytes`. Empty data has one part, so that it leaves a record."""
    view = memoryview(data)
    return [view[start : start + part_bytes] for start in range(0, len(view) or 1, part_bytes)]
