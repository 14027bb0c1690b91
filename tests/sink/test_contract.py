"""What every store must do. A sink's own tests subclass `StoreContract`, and give `destination`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from streamgom.config.sink import SinkSettings
from streamgom.errors import InputError, StateError
from streamgom.queries.exporting import export
from streamgom.queries.querying import query
from streamgom.queries.reading import description_of
from streamgom.sink import lease
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.output import open_output
from tests.sink.results import (
    DAY,
    FLOWS,
    SESSIONS,
    at,
    batch,
    by_id,
    in_order,
    many,
    of_every_type,
    put,
    result,
    run,
    table,
)
from tests.sink.test_corrections import CorrectionContract

SETTINGS = SinkSettings()


def describe(destination):
    with open_store(destination, SETTINGS) as store:
        return description_of([store])


def incremental(destination, mode="append"):
    return open_output([destination], SESSIONS, SETTINGS, input_id=None, mode=mode)


class StoreContract(CorrectionContract):
    def test_s4_a_put_repeated_after_a_restart_doubles_and_loses_nothing(self, destination):
        first, second = many(300, step=1000), many(50, first=0.5)
        put(destination, "r0-100", first)
        put(destination, "r0-100", first[::-1])
        put(destination, "r1-100", second)
        put(destination, "r1-200", [])
        assert by_id(query(destination)) == by_id(table(first + second))

    def test_every_ordinary_type_comes_back_as_it_was(self, destination):
        description, rows = of_every_type()
        with closing(open_sink(destination, description, SETTINGS)) as sink:
            sink.put("a", rows.slice(0, 1))
            sink.put("b", rows.slice(1))
        found = query(destination, key="k")
        assert found.schema == rows.schema
        assert found.to_pylist() == rows.to_pylist()

    def test_odd_keys_and_times_are_kept_apart_and_found(self, destination):
        keys = ["7", "007", "a' OR key > '", "../../x", "%s ?", "é\x00\n", "K" * 32_768, " a", "A"]
        results = [result(key) for key in keys]
        # T11: one key and start, twice. Then two starts within a millisecond, and the ends of time.
        results += [result("t", 100), result("t", 100, ordinal=1)]
        results += [result("t", 200.000_002), result("t", 200.000_001), result("t", -2e9 - 0.000_5)]
        for ordinal, year in enumerate((1, 9999)):
            moment = datetime(year, 1, 1, tzinfo=UTC)
            results.append({**result("t", ordinal=ordinal), "start": moment, "end": moment})
        put(destination, "a", results)
        for key in [*keys, "t", "absent", ""]:
            expected = in_order(row for row in results if row["key"] == key)
            assert query(destination, key=key).to_pylist() == expected
        within = query(destination, key="t", since=at(200.000_001), until=at(200.000_002))
        assert within["start"].to_pylist() == [at(200.000_001)]

    def test_time_ranges_include_since_and_leave_out_until(self, destination):
        results = many(72, step=3600)
        put(destination, "a", results)
        found = query(destination, since="2026-01-02", until="2026-01-03T02:00+01:00")
        assert by_id(found) == by_id(table(results[24:49]))
        nothing = query(destination, since="2027-01-01", columns=["events", "key"])
        assert (len(nothing), nothing.schema.names) == (0, ["events", "key"])

    def test_paging_by_the_last_row_gives_each_row_once_despite_equal_starts(self, destination):
        results = [result(f"k{n}", n // 7 * DAY / 3) for n in range(40)]
        put(destination, "a", results[::2])
        put(destination, "b", results[1::2])
        pages, after = [], None
        while page := query(destination, limit=11, after=after).to_pylist():
            pages.append(page)
            after = f"{page[-1]['start']},{page[-1]['id']}"
        assert [len(page) for page in pages] == [11, 11, 11, 7]
        assert [row for page in pages for row in page] == in_order(results)

    def test_flows_are_found_by_either_host_and_port(self, destination):
        flows = [
            result("a", 1, orig_h="192.0.2.1", resp_h="2001:db8::5", orig_p=50_000, resp_p=443),
            result("b", 2, orig_h="2001:db8::5", resp_h="192.0.2.9", orig_p=50_001, resp_p=22),
            result("c", 3, orig_h=None, resp_h="192.0.2.1", orig_p=None, resp_p=22),
        ]
        put(destination, "a", flows, FLOWS)
        assert query(destination, host="2001:DB8:0::5")["key"].to_pylist() == ["a", "b"]
        assert query(destination, host="::ffff:192.0.2.1", port=22)["key"].to_pylist() == ["c"]
        assert sorted(query(destination, port=22, columns=["key"])["key"].to_pylist()) == ["b", "c"]

    def test_it_records_its_settings_and_refuses_others(self, destination):
        with pytest.raises(InputError, match="no results were written here"):
            describe(destination)
        put(destination, "a", many(3))
        assert describe(destination) == SESSIONS
        shorter = replace(SESSIONS, settings={"gap": "5m"})
        with pytest.raises(StateError, match=r'job.gap is "30m" there and "5m" here'):
            put(destination, "b", many(5), shorter)
        with pytest.raises(StateError, match=r"input.key is unset there"):
            run(destination, many(5), description=replace(SESSIONS, input={"key": ["user"]}))
        assert len(query(destination)) == 3

    def test_several_workers_may_start_on_it_at_once(self, destination):
        with ThreadPoolExecutor(4) as workers:
            list(workers.map(lambda n: put(destination, f"r{n}", many(5, first=n * 10)), range(4)))
        assert len(query(destination)) == 20

    def test_s5_overwriting_from_fewer_events_leaves_exactly_the_new_rows(self, destination):
        run(destination, [result("a", events=9), result("b", 3 * DAY)])
        shorter = replace(SESSIONS, settings={"gap": "5m"})
        run(
            destination,
            [result("a", events=2)],
            input_id="b",
            mode="overwrite",
            description=shorter,
        )
        assert by_id(query(destination)) == by_id(table([result("a", events=2)]))
        assert describe(destination) == shorter

    def test_overwriting_never_takes_a_services_rows(self, destination):
        live = many(4, first=600)
        put(destination, "r0-1", live)
        with suppress(StateError):
            run(destination, [], mode="overwrite")
        assert by_id(query(destination)) == by_id(table(live))

    def test_it_knows_whether_runs_left_results(self, destination):
        def holds_a_run():
            with open_store(destination, SETTINGS) as store:
                return store.holds_a_run()

        run(destination, many(3))
        assert holds_a_run()
        run(destination, [], mode="overwrite")
        put(destination, "r0-1", many(1))
        assert not holds_a_run()

    def test_a_run_that_fails_changes_nothing(self, destination):
        run(destination, many(3))
        with pytest.raises(KeyboardInterrupt), incremental(destination, "overwrite") as output:
            output.write(batch(many(5000, step=60)))
            output.write(batch(many(10, first=9 * DAY)))
            raise KeyboardInterrupt
        assert by_id(query(destination)) == by_id(table(many(3)))

    def test_a_backfill_leaves_the_services_rows_alone_and_may_be_repeated(self, destination):
        live, old = many(4, first=600), many(6)
        put(destination, "r0-1", live)
        run(destination, old)
        run(destination, old)
        assert by_id(query(destination)) == by_id(table(live + old))

    def test_an_incremental_run_gets_its_state_back_and_replaces_open_rows(
        self, destination, tmp_path
    ):
        large_state = bytes(range(256)) * 5000
        still_open = result("b", 10, closed_by="open")
        with incremental(destination) as output:
            assert output.state is None
            output.write(batch([result("a")]))
            output.keep(large_state, batch([still_open]))
        assert by_id(query(destination)) == by_id(table([result("a"), still_open]))
        assert export(destination, tmp_path / "copy") == 1
        with incremental(destination) as output:
            assert output.state == large_state
            output.write(batch([result("b", 10, events=3)]))
            output.keep(b"", batch([]))
        assert by_id(query(destination)) == by_id(table([result("a"), result("b", 10, events=3)]))
        with incremental(destination, "overwrite") as output:
            assert output.state is None
            output.keep(b"afresh", batch([still_open]))
        with open_store(destination, SETTINGS) as store:
            assert [store.metadata.load(name) for name in store.metadata.names("state-")] == [
                b"afresh"
            ]
        assert by_id(query(destination)) == by_id(table([still_open]))

    def test_an_overlapping_run_is_locked_out(self, destination, monkeypatch):
        monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
        with incremental(destination) as output:
            with pytest.raises(StateError, match="another run"), incremental(destination):
                pass
            output.keep(b"mine", batch([]))
        with incremental(destination) as output:
            assert output.state == b"mine"
            output.keep(b"next", batch([]))

    def test_records_are_kept_beside_the_results(self, destination):
        with open_store(destination, SETTINGS) as store:
            store.prepare(SESSIONS)
            assert (store.metadata.load("x-1"), store.metadata.names("x-")) == (None, [])
            for name, data in [("x-2", b"old"), ("x-2", b"new"), ("x-1", b""), ("y", b"other")]:
                store.metadata.save(name, data)
            assert {name: store.metadata.load(name) for name in store.metadata.names("x-")} == {
                "x-1": b"",
                "x-2": b"new",
            }
            store.metadata.delete("x-1")
            store.metadata.delete("x-1")
            assert store.metadata.names("") == ["x-2", "y"]


class TestBuiltInStores(StoreContract):
    @pytest.fixture(params=["parquet", "avro", "s3", "cassandra"])
    def destination(self, request, tmp_path, unique):
        if request.param == "s3":
            return f"{request.getfixturevalue('s3').bucket(unique)}/web/out"
        if request.param == "cassandra":
            return request.getfixturevalue("new_table")
        return f"{request.param}:{tmp_path / 'out'}"

    def test_a_scratch_store_is_unseen_and_removed(self, destination):
        with open_store(destination, SETTINGS) as store:
            store.prepare(SESSIONS)
            with store.scratch() as scratch:
                scratch.sink(SESSIONS).put("a", table(many(3)))
                assert scratch.describe() == SESSIONS
                assert len(query(destination)) == 0
        with pytest.raises(InputError):
            describe(str(scratch.address))
