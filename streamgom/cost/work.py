"""What the model talks about: stored results, reads, and the work that they take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from streamgom.config.workload import ReadKind


@dataclass(frozen=True)
class Dataset:
    """The results that a write or a read has to do with."""

    rows: float
    #: Each column's mean bytes in memory.
    widths: Mapping[str, float]
    files: float = 1
    #: How many rows a look-up finds.
    key_rows: float = 1
    #: The time that they cover.
    seconds: float = 86_400

    def width(self, columns: tuple[str, ...] = ()) -> float:
        return width_of(self.widths, columns)

    def count(self, columns: tuple[str, ...] = ()) -> int:
        return len(columns or self.widths)


def width_of(widths: Mapping[str, float], columns: tuple[str, ...]) -> float:
    """The bytes of some columns in one row. No columns stands for all."""
    return sum(widths.get(name, 0) for name in columns or widths)


@dataclass(frozen=True)
class Read:
    """One kind of read, and how often it runs in a period."""

    kind: ReadKind
    count: float = 1
    #: The time that it covers, or `None` for the whole history.
    seconds: float | None = None
    columns: tuple[str, ...] = ()
    #: The share of the rows that a selection returns.
    fraction: float = 1
    #: Whether the rows that a selection wants lie together.
    sorted: bool = False
    #: Whether a selection is by host, for which Cassandra may have a table.
    by_host: bool = False
    #: Made by `query`, which connects each time. Other tools are taken to stay connected.
    recorded: bool = False


class Work(NamedTuple):
    """What an operation does, in units that have a price. As prices, seconds for one of each."""

    #: Puts or reads.
    calls: float = 0
    #: Files opened, or requests sent.
    opens: float = 0
    seeks: float = 0
    #: Column chunks described in the footers that are written or read.
    entries: float = 0
    #: Bytes to or from the store.
    stored: float = 0
    #: Bytes in memory that are encoded or decoded.
    coded: float = 0
    #: Values encoded or decoded: rows times columns.
    values: float = 0
    #: Seconds of compression or decompression, at the rate that a sample had.
    codec: float = 0

    def seconds(self, prices: "Work") -> float:
        return sum(amount * price for amount, price in zip(self, prices, strict=True))
