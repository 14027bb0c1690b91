"""A pipeline as a user runs it: a config file, `streamgom serve` and `streamgom replay`."""

import json
import warnings

import pyarrow as pa
import pyarrow.parquet as pq

import streamgom
from streamgom.errors import InputWarning
from streamgom.sink import payload
from tests.servers.commands import run_streamgom, write_config


class Pipeline:
    """Writes to a Parquet folder and, if given a server, to Cassandra too."""

    def __init__(self, folder, name, kafka, cassandra=None, *, topic=None, input=None, job=None):
        self.name, self.topic = name, topic or f"{name}-input"
        self._out, self._cassandra = folder / name, cassandra
        self._logic = {"input": input or {}, "job": job or {}}
        self.config = write_config(
            folder / f"{name}.toml",
            name=name,
            kafka={"brokers": kafka.brokers, "topic": self.topic, "partitions": 3},
            service={"reducers": 2},
            sink={"to": [self._out, *([cassandra.url(name)] if cassandra else [])]},
            **self._logic,
        )

    def replay(self, *files):
        run_streamgom("replay", self.config, *files, "--end")

    def embedded(self, *files):
        """What a run on the files gives, with the same settings."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)
            return streamgom.compute(self._logic, list(files))

    def parquet_count(self):
        return sum(pq.read_metadata(file).num_rows for file in self._out.rglob("*.parquet"))

    def parquet_rows(self):
        return rows_of(*map(pq.read_table, self._out.rglob("*.parquet")))

    def cql_payloads(self, table):
        with self._cassandra.session() as cql:
            rows = cql.execute(f"SELECT payload FROM {self.name}.{table}")
            return sorted((json.loads(row.payload) for row in rows), key=lambda row: row["id"])

    def account(self):
        return json.loads(run_streamgom("status", self.config, "--json").stdout)["account"]

    def check_results(self, service, expected, table="sessions"):
        """Wait for the results, stop the service, and compare every sink with `expected`."""
        assert len(expected) > 0
        service.wait_until(lambda: self.parquet_count() >= len(expected), "the Parquet files")
        if self._cassandra:
            service.wait_until(lambda: len(self.cql_payloads(table)) >= len(expected), "the rows")
        assert service.stop() == 0
        assert self.parquet_rows() == rows_of(expected)
        if self._cassandra:
            as_json = payload.encode(expected.sort_by("id")).to_pylist()
            assert self.cql_payloads(table) == [json.loads(text) for text in as_json]


def rows_of(*tables):
    return pa.concat_tables(tables).sort_by("id").to_pylist()
