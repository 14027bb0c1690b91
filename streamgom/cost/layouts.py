"""The work of writing and reading each layout of a file.

The equations are after Munir, Abelló, Romero, Thiele and Lehner, "Self-tuning BI Systems". They
count bytes and seeks. Look-ups, footers, many files and the work of decoding are added here.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from streamgom.cost.work import Dataset, Read, Work, width_of

#: A sequential read or write seeks once for this many bytes.
CHUNK = 128e6
DAY_SECONDS = 86_400


class Model(Protocol):
    """A way to store results."""

    def size(self, data: Dataset) -> float: ...

    def write(self, data: Dataset) -> Work: ...

    def read(self, data: Dataset, read: Read) -> Work: ...


@dataclass(frozen=True)
class Horizontal:
    """Row after row, as in Avro. A read decodes whole rows, and can skip none."""

    #: Before compression.
    row_bytes: float
    ratio: float = 1
    header: float = 0
    #: Sync markers and block counts, as a share of the body.
    markers: float = 0

    @classmethod
    def avro(cls, columns: int, row_bytes: float, ratio: float = 1) -> "Horizontal":
        return cls(row_bytes, ratio, header=25 + 30 * columns, markers=21 / 64_000)

    @classmethod
    def sequence_file(cls, columns: int, row_bytes: float, ratio: float = 1) -> "Horizontal":
        """A row is a key and a value, each with a length; the value's columns have delimiters."""
        return cls(row_bytes + 8 + max(0, columns - 2), ratio, header=80, markers=20 / 2000)

    def size(self, data: Dataset) -> float:
        body = data.rows * self.row_bytes * self.ratio * (1 + self.markers)
        return data.files * self.header + body

    def write(self, data: Dataset) -> Work:
        return _sequential(data, self.size(data))._replace(calls=data.files)

    def read(self, data: Dataset, read: Read) -> Work:
        data = _files_covered(data, read)
        if read.kind == "lookup":
            # Files are sorted by key, so a search ends halfway through each, on average.
            data = replace(data, rows=data.rows / 2)
        return _sequential(data, self.size(data))


@dataclass(frozen=True)
class Vertical:
    """Column after column. A projection reads its columns; a filter has nothing to skip by."""

    #: Each column's bytes a row, as stored.
    widths: Mapping[str, float]

    def size(self, data: Dataset, columns: tuple[str, ...] = ()) -> float:
        metadata = _header(data) + _COLUMN_METADATA * data.count(columns)
        return data.files * metadata + data.rows * width_of(self.widths, columns)

    def write(self, data: Dataset) -> Work:
        return _sequential(data, self.size(data))._replace(calls=data.files)

    def read(self, data: Dataset, read: Read) -> Work:
        data = _files_covered(data, read)
        return _sequential(data, self.size(data, read.columns), read.columns)


@dataclass(frozen=True)
class Hybrid:
    """Groups of rows, each stored column after column, as in Parquet. Files are sorted by key."""

    #: Each column's bytes a row, as stored.
    widths: Mapping[str, float]
    group_rows: float
    #: What each column takes once in every group, chiefly its dictionary.
    overheads: Mapping[str, float] = field(default_factory=dict)
    #: The codec's seconds for each stored byte.
    compress: float = 0
    decompress: float = 0

    def groups(self, data: Dataset) -> float:
        return data.files * max(1, math.ceil(data.rows / data.files / self.group_rows))

    def size(self, data: Dataset) -> float:
        return self._footers(data) + self.groups(data) * self.group_bytes(data)

    def group_bytes(self, data: Dataset, columns: tuple[str, ...] = ()) -> float:
        rows = data.rows / self.groups(data)
        metadata = _GROUP_METADATA + _COLUMN_METADATA * data.count(columns)
        values = rows * width_of(self.widths, columns)
        # A dictionary is no larger than the values that it stands for.
        return (
            metadata + values + min(width_of(self.overheads, columns), rows * data.width(columns))
        )

    def groups_hit(self, data: Dataset, read: Read) -> float:
        """How many row groups hold a row that the read wants."""
        groups = self.groups(data)
        if read.kind == "lookup":
            # A key's rows lie together in a file, and seldom cross into a second group.
            holding = data.files * (1 - math.pow(1 - 1 / data.files, data.key_rows))
            return min(groups, holding + (data.key_rows - holding) * groups / max(data.rows, 1))
        if read.sorted:
            return data.files * math.ceil(groups / data.files * read.fraction)
        return groups * (1 - math.pow(1 - read.fraction, data.rows / groups))

    def write(self, data: Dataset) -> Work:
        size, groups = self.size(data), self.groups(data)
        return _sequential(data, size)._replace(
            calls=data.files, entries=groups * data.count(), codec=size * self.compress
        )

    def read(self, data: Dataset, read: Read) -> Work:
        data = _files_covered(data, read)
        groups, hit = self.groups(data), self.groups_hit(data, read)
        # Each file's keys span nearly all keys, so a look-up searches one group's keys in each.
        parts = [(hit, read.columns), (data.files if read.kind == "lookup" else 0, ("key",))]
        body = sum(count * self.group_bytes(data, columns) for count, columns in parts)
        rows = data.rows / groups
        whole = hit == groups and not read.columns
        return Work(
            calls=1,
            opens=data.files,
            seeks=math.ceil(body / CHUNK) if whole else sum(count for count, _ in parts),
            entries=groups * data.count() + _DECODER_ENTRIES * hit * data.count(read.columns),
            stored=self._footers(data) + body,
            coded=sum(count * rows * data.width(columns) for count, columns in parts),
            values=sum(count * rows * data.count(columns) for count, columns in parts),
            codec=body * self.decompress,
        )

    def _footers(self, data: Dataset) -> float:
        return data.files * _header(data) + self.groups(data) * data.count() * _FOOTER_ENTRY


_COLUMN_METADATA, _GROUP_METADATA, _FOOTER_ENTRY = 30, 24, 100
#: Setting up to decode a column chunk takes about as long as parsing this many footer entries.
_DECODER_ENTRIES = 8


def _header(data: Dataset) -> float:
    return 12 + 30 * data.count()


def _sequential(data: Dataset, size: float, columns: tuple[str, ...] = ()) -> Work:
    return Work(
        calls=1,
        opens=data.files,
        seeks=math.ceil(size / CHUNK),
        stored=size,
        coded=data.rows * data.width(columns),
        values=data.rows * data.count(columns),
    )


def _files_covered(data: Dataset, read: Read) -> Dataset:
    """A read opens the files of the dates that it covers."""
    if read.seconds is None:
        return data
    share = min(1, math.ceil(read.seconds / DAY_SECONDS) * DAY_SECONDS / data.seconds)
    return replace(
        data,
        rows=data.rows * share,
        files=max(1, data.files * share),
        key_rows=max(1, data.key_rows * share),
    )
