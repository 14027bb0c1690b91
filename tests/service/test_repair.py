"""With `[repair]`, real stores end with the rows of one run on the file."""

import random

import orjson

from tests.service.deployment import Differences, event, parquet_rows, stored_rows

HOUR = 3600


def until_repaired(deployment):
    deployment.settle()
    topics = deployment.topics
    ends = [end for _, end in deployment.offsets(topics.shuffle, topics.reducer_group)]

    def has_caught_up(_):
        offsets = deployment.offsets(topics.shuffle, topics.repairer_group)
        return all((commit or 0) >= end for (commit, _), end in zip(offsets, ends, strict=True))

    deployment.until(has_caught_up, "a repair")
    return deployment.settle()  # a status from after that repair


def as_from_a_file(deployment, events):
    file = deployment.folder / "events.jsonl"
    file.write_bytes(b"\n".join(events))
    return deployment.embedded_rows(file)


def test_a_shipper_that_was_down_leaves_no_trace_though_the_service_is_killed(
    deployment, cassandra
):
    store, dice = cassandra.url(deployment.config.name), random.Random(0)
    deployment.configure(
        sink={"to": [deployment.out, store], "file_age": "1s"},
        repair={"within": "1d", "every": "1s"},
    )
    events = [event(f"visitor-{dice.randrange(300)}", n * 4) for n in range(5400)]
    held_up = events[900:2700:3]
    on_time = [each for each in events if each not in set(held_up)]
    for partition in (0, 1):
        deployment.ship(on_time[:3600][partition::2], partition=partition)
    worker = deployment.serve()
    deployment.until(lambda status: status.results > 500, "results")
    deployment.ship([*held_up, event("too old", -48 * HOUR)], partition=0)
    deployment.until(lambda status: status.account["late"] == 601, "the late events")
    deployment.kill(worker)
    deployment.serve()
    for partition in (0, 1):
        deployment.ship(on_time[3600:][partition::2], partition=partition)
    deployment.end()
    repair = until_repaired(deployment).repair

    expected = as_from_a_file(deployment, events)
    assert Differences.between(expected, stored_rows(deployment.out)) == Differences()
    assert Differences.between(expected, stored_rows(store)) == Differences()
    assert (repair.repaired, repair.waiting, repair.too_old) == (600, 0, 1)
    assert len({each["offset"] for each in deployment.dead_letters()}) == 601


def test_a_session_that_closed_as_idle_is_joined_to_its_backlog_by_a_separate_repairer(deployment):
    deployment.configure(
        input={"idle": "1s"}, job={"gap": "2s"}, repair={"within": "1h", "every": "1s"}
    )
    events = [event("A", second) for second in range(100, 106)]
    for role in ("consumer", "reducer"):
        deployment.serve("--role", role)
    for count, some in enumerate((events[:3], events[3:]), 1):
        deployment.ship(some, partition=0)
        deployment.until(lambda status, count=count: status.results == count, "an idle close")
    assert deployment.sessions() == [("A", 3, "idle")] * 2
    deployment.serve("--role", "repairer")
    until_repaired(deployment)
    expected = as_from_a_file(deployment, events)
    assert Differences.between(expected, parquet_rows(deployment.out)) == Differences()


def test_a_late_line_is_booked_in_the_open_statement_with_its_own_time(deployment):
    deployment.configure(
        kafka={"partitions": 1},
        job={"kind": "statements", "amount": "amount", "period": "day"},
        repair={"within": "3d"},
    )

    def line(hour, amount):
        return orjson.dumps({"client": "A", "time": 1_767_225_600 + hour * HOUR, "amount": amount})

    deployment.ship([line(1, 100), *[line(30, 1)] * 8])
    deployment.serve()
    deployment.until(lambda status: status.results, "the first day's statement")
    deployment.ship([line(2, 20)])
    assert deployment.finish().repair.repaired == 1
    first, second = parquet_rows(deployment.out).sort_by("start").to_pylist()
    assert (first["closing"], second["opening"], second["closing"]) == (100, 100, 128)
    assert [(x["time"].day, x["time"].hour) for x in second["lines"] if x["amount"] == 20] == [
        (1, 2)
    ]
