"""Real processes are killed, frozen and rescaled, and real servers restarted under them."""

import random
import resource

import pyarrow as pa
import pytest

from tests.servers.process import free_port
from tests.service import chaos
from tests.service.deployment import Differences, event, parquet_rows, stored_rows
from tests.service.test_diagnosis import firing, logged


@pytest.mark.timeout(900)
def test_each_server_is_killed_under_load_and_no_row_differs(tmp_path):
    """Each time a worker is replaced too, so one starts while the broker loads its groups."""
    faults = ["kill Kafka", "kill Cassandra"]
    differences = chaos.run(
        tmp_path, 60_000, [[fault] for fault in faults], random.Random(1), brokers=1
    )
    assert differences == {"Parquet": Differences(), "Cassandra": Differences()}


def test_differences_counts_lost_doubled_and_changed_rows():
    expected = pa.table({"id": ["a", "b", "c"], "events": [1, 2, 3]})
    found = pa.table({"id": ["a", "a", "b", "d"], "events": [1, 1, 9, 4]})
    assert Differences.between(expected, found) == Differences(lost=1, doubled=1, different=2)


@pytest.mark.timeout(600)
def test_k2_going_from_1_to_4_to_2_workers_through_signals_changes_no_row(deployment, cassandra):
    store, events = cassandra.url(deployment.config.name), []
    deployment.configure(
        kafka={"partitions": 8},
        input={"idle": "1h"},
        service={"reducers": 4},
        sink={"to": [deployment.out, store], "file_age": "2s"},
    )

    def visit_again():
        """10,000 visitors come back within the gap, and 500 never do."""
        start = len(events) // 10
        keys = [*range(10_000), *range(10_000 + start, 10_500 + start)]
        visits = [event(f"visitor-{key}", start + n / 10) for n, key in enumerate(keys)]
        events.extend(visits)
        deployment.ship(visits)

    def until_workers(count):
        deployment.until(lambda s: set(s.workers.values()) == {count}, f"{count} workers")

    first = deployment.serve()
    visit_again()
    visit_again()
    assert deployment.settle().open_keys >= 10_000
    second, third, _ = (deployment.serve() for _ in range(3))
    until_workers(4)
    visit_again()
    deployment.stop(first)
    visit_again()
    deployment.kill(second)
    third.freeze()
    visit_again()
    until_workers(1)
    deployment.settle()
    third.thaw()
    visit_again()
    until_workers(2)
    deployment.finish()

    file = deployment.folder / "events.jsonl"
    file.write_bytes(b"\n".join(events))
    expected = deployment.embedded_rows(file)
    assert len(expected) == 13_000
    assert Differences.between(expected, parquet_rows(deployment.out)) == Differences()
    assert Differences.between(expected, stored_rows(store)) == Differences()


def test_t2_s4_t11_idle_closes_survive_a_kill_before_any_checkpoint(deployment, cassandra):
    store = cassandra.url(deployment.config.name)
    deployment.configure(
        input={"idle": "1s"},
        job={"gap": "2s"},
        service={"checkpoint": "1h"},
        sink={"to": [deployment.out, store]},
    )
    deployment.ship([event("A", 100), event("A", 102)], partition=0)
    worker = deployment.serve()
    deployment.until(lambda status: status.results, "an idle close")
    deployment.kill(worker)
    assert deployment.sessions() == [("A", 2, "idle")]
    commits = deployment.offsets(deployment.topics.shuffle, deployment.topics.reducer_group)
    assert [commit for commit, _ in commits] == [0, 0]

    deployment.configure(service={"batch_size": 1})
    deployment.ship([event("A", 100)], partition=0)
    deployment.serve()
    deployment.until(lambda status: status.results == 2, "another idle close")
    assert deployment.sessions() == [("A", 1, "idle"), ("A", 2, "idle")]
    assert Differences.between(parquet_rows(deployment.out), stored_rows(store)) == Differences()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux has prlimit")
def test_a_disk_that_takes_no_more_holds_results_back_until_it_does(deployment):
    worker = deployment.serve("--listen", port := free_port())
    deployment.until(lambda status: status.workers["reducer"], "the reducer")
    _, unlimited = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (30_000, unlimited))
    deployment.ship([event(f"visitor-{n}", 100) for n in range(5000)])
    deployment.end()
    worker.wait_until(lambda: worker.log.count("retry_in_seconds") >= 4, "retries")
    problem = deployment.until(lambda status: status.verdict == "critical", "a verdict").problems[0]
    assert problem.kind == "unavailable" and str(deployment.out) in problem.message
    assert firing(port) == logged(worker).keys() == {"unavailable"}
    assert deployment.sessions() == []
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    deployment.settle()
    deployment.until(lambda status: status.verdict == "ok", "the problem to end")
    assert deployment.sessions() == sorted((f"visitor-{n}", 1, "gap") for n in range(5000))
