"""Dead letters: the late and rejected records, each with its reason and its place."""

import base64
from dataclasses import dataclass
from typing import Literal

from streamgom.model.stored import Fields, Format

DEAD_LETTER = Format(1)
#: A longer record is cut, so that its dead letter fits in one Kafka message however it is escaped.
RECORD_BYTES = 128 * 1024


@dataclass(frozen=True)
class DeadLetter:
    outcome: Literal["late", "rejected"]
    reason: str
    partition: int
    offset: int
    record: bytes

    def key(self) -> bytes:
        """The same for every copy: a dead letter is sent again when its records are read again."""
        return f"{self.partition}:{self.offset}".encode()

    def to_json(self, topic: str) -> bytes:
        fields = {"topic": topic, **_STORED.encode(self)}
        record = self.record[:RECORD_BYTES]
        try:
            fields["record"] = record.decode()
        except UnicodeDecodeError:
            fields |= {"record": None, "record_base64": base64.b64encode(record).decode()}
        if len(record) < len(self.record):
            fields["truncated"] = True
        return DEAD_LETTER.to_json(fields)


_STORED = Fields(
    DeadLetter, outcome="outcome", reason="reason", partition="partition", offset="offset"
)
