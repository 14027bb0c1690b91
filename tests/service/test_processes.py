"""`serve --processes`: several workers behave as one."""

import signal

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.process import free_port, http_get
from tests.service.deployment import Deployment, event


@pytest.fixture
def deployment(tmp_path, unique, kafka):
    with Deployment(tmp_path, unique, kafka.brokers, input={"idle": "1h"}) as deployment:
        deployment.create_input()
        yield deployment


def two_workers(deployment, *arguments):
    parent = deployment.serve("--processes", "2", *arguments)
    deployment.until(lambda s: s.workers == {"consumer": 2, "reducer": 2}, "both workers")
    return parent, psutil.Process(parent.pid).children()


def have_ended(workers):
    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, workers))


def test_they_share_the_work_and_one_port_and_stop_together(deployment):
    address = f"127.0.0.1:{free_port()}"
    parent, workers = two_workers(deployment, "--listen", address)

    def events_by_process():
        families = list(text_string_to_metric_families(http_get(f"http://{address}/metrics")[1]))
        assert len({family.name for family in families}) == len(families)
        samples = [each for f in families if f.name == "streamgom_records" for each in f.samples]
        return {s.labels["process"]: s.value for s in samples if s.labels["outcome"] == "events"}

    parent.wait_until(lambda: http_get(f"http://{address}/readyz")[0] == 200, "readiness")
    deployment.ship([event(f"visitor-{n}", n) for n in range(400)])
    deployment.end()
    deployment.until(lambda status: status.results == 400, "the results")
    counts = events_by_process()
    assert counts.keys() == {"0", "1"} and min(counts.values()) >= 200

    workers[1].suspend()
    try:
        code, reason = http_get(f"http://{address}/healthz")
    finally:
        workers[1].resume()
    assert code == 503 and "no answer" in reason
    parent.wait_until(lambda: http_get(f"http://{address}/healthz") == (200, "ok\n"), "health")

    deployment.stop(parent)
    assert have_ended(workers) and parent.log.count('"message": "stopped"') == 2


@pytest.mark.parametrize("victim", ["a worker", "the parent"])
def test_none_outlives_one_that_is_killed(deployment, victim):
    parent, workers = two_workers(deployment)
    deployment.workers.remove(parent)
    (workers[0] if victim == "a worker" else psutil.Process(parent.pid)).send_signal(signal.SIGKILL)
    deployment.until(lambda _: have_ended(workers) and not parent.running, "the end of all")
    if victim == "a worker":
        assert parent.wait() == 1 and "was killed by SIGKILL" in parent.log


def test_a_workers_error_is_the_programs(deployment):
    deployment.start_pipeline()
    deployment.configure(job={"gap": "7s"})
    parent = deployment.serve("--processes", "2")
    assert parent.wait() == 4 and "streamgom rebuild" in parent.log
    assert "Traceback" not in parent.log
