"""Tables in Iceberg's own REST catalog, with Spark as the other engine."""

from contextlib import closing
from dataclasses import replace as changed

import pyarrow.parquet as pq
import pytest
from pyiceberg import catalog
from pyiceberg.utils.config import Config

from streamgom.config.sink import SinkSettings
from streamgom.queries.compacting import compact_source
from streamgom.queries.querying import query
from streamgom.sink.destinations import open_sink, open_store
from tests.servers.iceberg import RestCatalog, spark_sql
from tests.sink.results import DAY, by_id, of_every_type, result, table
from tests.sink.test_compact import RESULTS, serve
from tests.sink.test_contract import StoreContract
from tests.sink.test_corrections import correcting, holds, replace
from tests.sink.test_iceberg import night


@pytest.fixture(scope="module")
def rest(tmp_path_factory):
    """The catalog `lake` of PyIceberg's own config, which it reads when it is imported."""
    with RestCatalog(tmp_path_factory.mktemp("rest")) as server, pytest.MonkeyPatch.context() as m:
        m.setenv("PYICEBERG_CATALOG__LAKE__URI", server.uri)
        m.setattr(catalog, "_ENV_CONFIG", Config())
        yield server


class TestRest(StoreContract):
    @pytest.fixture
    def destination(self, rest, unique):
        return f"iceberg://lake/eu.web.{unique}"


@pytest.mark.timeout(900)
def test_spark_reads_the_same_rows_and_its_maintenance_breaks_nothing(rest, tmp_path):
    sessions, typed = "iceberg://lake/web.sessions", "iceberg://lake/web.typed"
    serve(sessions, puts=3)
    compact_source(sessions)
    serve(sessions, puts=3)
    replace(sessions, RESULTS[:1], fixed := [result("fixed", 1, pages=["/é", None])])
    night(sessions, final := [result("run", 2)], still_open := [result("open", DAY + 3)])
    description, every_type = of_every_type()
    every_type = every_type.drop_columns("clock")  # Spark has no time of day
    with closing(
        open_sink(typed, changed(description, schema=every_type.schema), SinkSettings())
    ) as sink:
        sink.put("a", every_type)

    def save(name):
        return f"INSERT OVERWRITE DIRECTORY '{tmp_path / name}' USING parquet TABLE lake.web.{name}"

    def call(procedure, arguments):
        return f"CALL lake.system.{procedure}(table => 'web.sessions', {arguments})"

    everything = "older_than => TIMESTAMP '2999-01-01 00:00:00'"
    statements = [
        save("sessions"),
        "CREATE TABLE lake.web.back USING iceberg AS TABLE lake.web.typed",
        call("rewrite_data_files", "options => map('rewrite-all', 'true')"),
        call("expire_snapshots", everything),
        call("remove_orphan_files", everything),
        "ALTER TABLE lake.web.sessions SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        "DELETE FROM lake.web.sessions WHERE key = 'k5'",
        "INSERT OVERWRITE lake.web.typed TABLE lake.web.back",
    ]
    spark_sql(rest.uri, tmp_path, statements)

    stored = RESULTS[1:] + fixed + final
    assert by_id(pq.read_table(tmp_path / "sessions")) == by_id(table(stored + still_open))
    with open_store(sessions, SinkSettings()) as store, open_store(typed, SinkSettings()) as other:
        assert all("-other-" in file.name for file in store.files() + other.files())
    assert query(typed, key="k").to_pylist() == every_type.to_pylist()
    serve(sessions, puts=3)
    night(sessions, closed := [result("open", DAY + 3, 2)], [])
    with correcting(sessions) as corrector:
        assert corrector.erase(["k6"]).unreached == ()
    assert holds(sessions, [row for row in stored + closed if row["key"] not in ("k5", "k6")])
