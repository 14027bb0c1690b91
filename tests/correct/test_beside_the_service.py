"""Corrections while the service runs, on real servers."""

import re
import shlex
import time
from functools import partial

import orjson
import pyarrow.compute as pc
import pytest

import streamgom
from streamgom import InputError, StateError
from streamgom.kafka.fetch import read_range
from streamgom.kafka.topics import end_offsets, partitions_of
from tests.correct.test_erase import files_with
from tests.correct.traffic import (
    DAY,
    HOUR,
    START,
    assert_holds,
    at,
    counts,
    records,
    results_of,
    stored,
    visits,
    write,
)
from tests.servers.commands import run_streamgom
from tests.servers.waiting import wait_until


def all_stored(deployment):
    """Wait until every result that has closed is in every sink."""
    deployment.settle()
    deployment.until(lambda s: not any(r.unpublished for r in s.reducers), "files")


def ids_in_topic(deployment, topic):
    """Those whose last record is not a null."""

    async def look(admin):
        settings, ids = deployment.config.kafka, {}
        partitions = await partitions_of(admin, settings, topic)
        for partition, end in (await end_offsets(admin, settings, partitions)).items():
            async for record in read_range(settings, partition, 0, end):
                row = record.value and orjson.loads(record.value)
                ids[row["id"] if row else dict(record.headers)["id"].decode()] = row
        return {name: row["events"] for name, row in ids.items() if row}

    return deployment.admin(look)


def test_a_month_of_files_loads_under_a_live_pipeline_with_no_seam(deployment, new_table, kafka):
    results = f"{deployment.config.name}-results"
    places = [deployment.out, new_table]
    deployment.configure(
        sink={"to": [*places, f"kafka://{kafka.brokers}/{results}"], "file_age": "1s"}
    )
    days = [visits(day * DAY, (day + 1) * DAY, seed=day, count=300) for day in range(32)]
    days[29].append(("seam", 30 * DAY - 1))
    days[30].insert(0, ("seam", 30 * DAY))
    files = [write(deployment.folder / f"{day}.jsonl", days[day]) for day in range(30)]
    deployment.ship(records(days[30]))
    deployment.serve()
    all_stored(deployment)

    with pytest.raises(StateError, match="is running"):
        streamgom.rebuild(deployment.path, files, since=at(0))
    corrected = streamgom.rebuild(deployment.path, files, since=at(0), until=at(31 * DAY))
    assert corrected.removed, "sessions that the service began at midnight"
    assert "they are open" in corrected.warnings[0]
    deployment.ship(records(days[31]))
    deployment.finish()

    expected = results_of([event for day in days for event in day], deployment.folder)
    for address in places:
        assert_holds(address, expected)
    assert ids_in_topic(deployment, results) == dict(
        zip(expected["id"].to_pylist(), expected["events"].to_pylist(), strict=True)
    )


def test_a_rebuild_between_two_checkpoints_leaves_what_the_service_is_yet_to_store(deployment):
    deployment.configure(service={"checkpoint": "10s"})
    deployment.ship(records(events := visits(0, DAY)))
    deployment.serve()
    deployment.settle()
    rebuild = partial(streamgom.rebuild, deployment.path, since=at(0), until=at(2 * DAY))
    assert not rebuild().added

    deployment.finish()
    expected = results_of(events, deployment.folder)
    assert counts(rebuild()) == (0, 0, 0, len(expected))
    assert_holds(deployment.out, expected)


def test_a_run_that_would_double_rows_is_refused_with_the_command_that_works(deployment):
    events = visits(0, DAY)
    on_time = [event for number, event in enumerate(events) if number % 3]
    replayed = write(deployment.folder / "replayed.jsonl", on_time)
    run_streamgom("replay", deployment.path, replayed, "--end")
    deployment.serve()
    deployment.settle()
    late, before = write(deployment.folder / "late.jsonl", events[::3]), stored(deployment.out)

    refused = run_streamgom("run", deployment.path, late, replayed, "--overwrite", exit_code=4)
    assert_holds(deployment.out, before)
    command = shlex.split(re.search(r"`streamgom (.+)`", refused.stderr)[1])
    run_streamgom(*command)
    assert_holds(deployment.out, results_of(events, deployment.folder))

    adjoining = write(deployment.folder / "next.jsonl", [(events[-1][0], events[-1][1] + 60)])
    [warning] = streamgom.run(deployment.path, adjoining, overwrite=True).warnings
    assert "stored in two parts" in warning


def test_files_that_another_producer_has_sent_are_refused(deployment):
    events = visits(0, DAY)
    deployment.ship(records(events[400:]))
    with pytest.raises(InputError, match="would count twice"):
        streamgom.rebuild(
            deployment.path, write(deployment.folder / "1.jsonl", events), since=at(0)
        )
    with pytest.raises(StateError, match="has never run"):
        streamgom.rebuild(deployment.path, since=at(0), until=at(DAY))


def test_repairs_go_on_from_what_a_rebuild_loaded(deployment, new_table):
    deployment.configure(sink={"to": [new_table]}, repair={"within": "2d", "every": "1s"})
    events = visits(0, 2 * DAY, count=1200)
    loaded, late = [e for n, e in enumerate(events[:900]) if n % 10], events[:900:10]
    streamgom.rebuild(deployment.path, write(deployment.folder / "1.jsonl", loaded), since=at(0))
    deployment.ship(records(events[900:]))
    deployment.ship(records(late))
    deployment.serve()
    deployment.finish()
    expected = results_of(events, deployment.folder)
    wait_until(lambda: pc.sum(stored(new_table)["events"]).as_py() == len(events), "the repairs")
    assert_holds(new_table, expected)


def test_a_running_service_forgets_a_key_and_counts_its_later_events(deployment, new_table, cql):
    sink = {"to": [deployment.out, new_table], "open_results": True, "file_rows": 40}
    sink["cassandra"] = {"lookups": "time"}
    deployment.configure(sink=sink, repair={"within": "3d", "every": "1s"})
    now, key = int(time.time() - START.timestamp()), "visitor-0003"
    events = [*visits(now - DAY, now - 100), (key, now - 100)]
    deployment.ship(records(events))
    worker = deployment.serve()
    deployment.settle()
    wait_until(lambda: files_with(deployment.out, key), "a file with the key")

    erased = streamgom.erase(deployment.path, key)
    assert erased.removed
    assert deployment.topics.dead_letters in erased.warnings[-1]
    assert files_with(deployment.out, key) == []
    table = ".".join(new_table.split("/")[-2:])
    for suffix in ("", "_by_time"):
        assert not [row for row in cql.execute(f"SELECT * FROM {table}{suffix}") if key in str(row)]

    deployment.kill(worker)
    later = (key, int(time.time() - START.timestamp()) + 1)
    deployment.ship(records([(key, now - HOUR), (key, now - 50), later]), 0)
    deployment.serve()
    deployment.finish()
    expected = results_of(
        [event for event in events if event[0] != key] + [later], deployment.folder
    )
    for address in deployment.config.sink.to:
        assert_holds(address, expected)
    corrected = streamgom.rebuild(deployment.path, since="earliest", until=at(now + DAY))
    assert counts(corrected) == (0, 0, 0, len(expected))
