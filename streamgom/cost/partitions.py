"""The work of writing and reading Cassandra, where a key is a partition and a row is JSON."""

import math
from dataclasses import dataclass

from streamgom.config.sink import CassandraSettings
from streamgom.cost.work import Dataset, Read, Work

#: Bytes in an SSTable, beside the JSON and the key.
ROW_METADATA, PARTITION_METADATA = 8 + 12 + 4, 30
BLOCK = 16 << 10
#: SSTables that a read touches, and the times that a row is written by a flush or a compaction.
TABLES, REWRITES = 2, 4
BATCH_ROWS, BATCH_BYTES = 10, 5 << 10
PAGE_ROWS = 5000
#: A scan asks for each range apart. A node has this many, by default.
TOKEN_RANGES = 16
DEFAULT_REPLICAS = 3


@dataclass(frozen=True)
class Partitioned:
    json_bytes: float
    #: What LZ4 leaves of a block.
    ratio: float
    settings: CassandraSettings

    @property
    def replicas(self) -> int:
        given = self.settings.replication
        return sum(given.values()) if isinstance(given, dict) else given or DEFAULT_REPLICAS

    @property
    def copies(self) -> int:
        """A flow is in the table by host once for each of its ends."""
        return 1 + ("time" in self.settings.lookups) + 2 * ("host" in self.settings.lookups)

    def size(self, data: Dataset) -> float:
        return data.rows * self._row_bytes(data) * self.ratio * self.copies * self.replicas

    def write(self, data: Dataset) -> Work:
        rows, row_bytes = data.rows * self.copies, self._row_bytes(data)
        batch = min(BATCH_ROWS, max(1, BATCH_BYTES // row_bytes)) if self.settings.batches else 1
        return Work(
            calls=data.files,
            opens=rows / batch,
            # Once to the commit log, and then compressed.
            stored=self.replicas * rows * row_bytes * (1 + self.ratio * REWRITES),
            coded=rows * self.json_bytes,
            values=data.rows * data.count(),
        )

    def read(self, data: Dataset, read: Read) -> Work:
        covered = data.seconds if read.seconds is None else min(read.seconds, data.seconds)
        share = covered / data.seconds
        table = "host" if read.by_host else "time" if read.seconds is not None else None
        if read.kind == "lookup":
            partitions, rows = 1, data.key_rows * share
        elif table in self.settings.lookups:
            buckets = math.ceil(covered / self.settings.bucket.total_seconds())
            partitions = buckets * self.settings.shards
            rows = data.rows * share * (read.fraction if read.by_host else 1)
        else:
            # The JSON is opaque to the server, so any other read fetches every row.
            partitions, rows = TOKEN_RANGES * self.replicas, data.rows
        quorum = self.replicas // 2 + 1
        blocks = max(partitions * TABLES * BLOCK, rows * self._row_bytes(data))
        return Work(
            calls=1,
            opens=partitions + rows / PAGE_ROWS,
            seeks=quorum * TABLES * partitions,
            stored=quorum * blocks * self.ratio,
            coded=rows * self.json_bytes,
            values=rows * data.count(read.columns),
        )

    def _row_bytes(self, data: Dataset) -> float:
        partition = (data.width(("key",)) + PARTITION_METADATA) / data.key_rows
        return self.json_bytes + data.width(("id",)) + ROW_METADATA + partition
