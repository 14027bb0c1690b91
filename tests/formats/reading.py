"""Reads sources as a run does, into plain Python values."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.formats.decoders import decoder_for
from streamgom.formats.files import open_files
from streamgom.model.events import Field
from streamgom.model.records import Records

WEB = (
    *(Field(name, pa.string(), name) for name in ("path", "referrer", "user_agent")),
    *(Field(name, pa.int64(), name) for name in ("status", "bytes")),
)


def micros(text):
    moment = datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1)


@dataclass
class Read:
    #: Null fields are left out.
    events: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    filtered: int = 0
    lines: int = 0
    warnings: list = field(default_factory=list)
    descriptions: list = field(default_factory=list)

    def add(self, decoded):
        for event in decoded.events.to_pylist():
            self.events.append({name: value for name, value in event.items() if value is not None})
        for reject in decoded.rejects.to_pylist():
            self.rejects.append(reject | {"line": self.lines + reject["line"] + 1})
        self.filtered += decoded.filtered
        self.lines += decoded.lines
        return self

    def column(self, name):
        return [event.get(name) for event in self.events]

    @property
    def rows(self):
        """The events without their places."""
        return [{n: e[n] for n in e if n not in ("source", "position")} for e in self.events]

    @property
    def reasons(self):
        return [reject["reason"] for reject in self.rejects]

    @property
    def outcome(self):
        return self.events, self.filtered, [(r["position"], r["reason"]) for r in self.rejects]


def read(*sources, fields=WEB, block_bytes=1 << 20, start=0, growing=False, **settings):
    result = Read()
    for file in open_files(sources, InputSettings(**settings), fields):
        for block in file.blocks(block_bytes, start, growing):
            result.add(block.decode())
        result.warnings += file.warnings
        result.descriptions.append(file.description)
    return result


def replayed(*sources, fields=WEB, **settings):
    """As the records would be read at the other end of a topic."""
    result, known = Read(), InputSettings(**settings)
    for file in open_files(sources, known, fields):
        for block in file.blocks(1 << 20):
            result.add(decoder_for(block.layout, known, fields).decode(block.records(), file.rank))
    return result


def as_records(values):
    values = [value.encode() if isinstance(value, str) else value for value in values]
    bounds = np.cumsum([0, *map(len, values)])
    # An allocation of the exact size lets a sanitizer see a read past the end.
    data = pa.py_buffer(np.frombuffer(b"".join(values), np.uint8).copy())
    return Records(data, bounds[:-1], bounds[1:], np.arange(len(values)))


def from_topic(*values, fields=WEB, **settings):
    decoder = decoder_for(None, InputSettings(**settings), fields)
    return Read().add(decoder.decode(as_records(values), 0))
