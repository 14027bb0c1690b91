"""Iceberg tables for the tests, and PyIceberg as another program that uses them."""

import secrets
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import parquet_file_to_data_file
from pyiceberg.table import Table

from tests.sink.results import by_id


class Warehouse:
    """A local one, with one table."""

    def __init__(self, folder):
        self.folder, self.location = folder, folder / "web/sessions"
        self.address = f"iceberg:{folder}/web.sessions"

    @contextmanager
    def catalog(self):
        properties = {"uri": f"sqlite:///{self.folder}/catalog.db", "warehouse": str(self.folder)}
        with closing(load_catalog("local", **properties)) as catalog:
            yield catalog

    def table(self) -> Table:
        with self.catalog() as catalog:
            return catalog.load_table("web.sessions")

    def rows(self, **scan):
        return by_id(self.table().scan(**scan).to_arrow())

    def live_files(self):
        paths = (task.file.file_path for task in self.table().scan().plan_files())
        return sorted(Path(path.removeprefix("file://")) for path in paths)

    def stored_files(self):
        return sorted(self.location.glob("data/*/*"))

    def set(self, **properties):
        self.table().transaction().set_properties(properties).commit_transaction()

    def rewrite_and_expire(self):
        """As another engine's maintenance: a new file a day, and no earlier snapshot."""
        table = self.table()
        old = [task.file for task in table.scan().plan_files()]
        with table.transaction() as change, change.update_snapshot().overwrite() as snapshot:
            for day in {file.partition[0] for file in old}:
                paths = [f.file_path.removeprefix("file://") for f in old if f.partition[0] == day]
                path = Path(paths[0]).with_name(f"00000-0-{secrets.token_hex(8)}.parquet")
                pq.write_table(pq.read_table(paths, partitioning=None), path)
                merged = parquet_file_to_data_file(table.io, table.metadata, f"file://{path}")
                snapshot.append_data_file(merged)
            for file in old:
                snapshot.delete_data_file(file)
        earlier = [each.snapshot_id for each in table.snapshots()[:-1]]
        table.maintenance.expire_snapshots().by_ids(earlier).commit()
