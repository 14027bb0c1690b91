"""`make autoscale`: drop files in a bucket, and watch the real KEDA scale the manifests."""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import read_commits
from streamgom.kafka.topics import end_offsets, partitions_of
from tests.deploy.autoscale.chart import LAG_UNITS, chart
from tests.deploy.autoscale.keda import build_keda, controllers
from tests.deploy.autoscale.node import Node
from tests.deploy.drops import embedded_rows, stored_rows, upload, write_logs
from tests.deploy.manifests import by_role, config_of, render, secret
from tests.servers.commands import run_streamgom
from tests.servers.kafka import Kafka
from tests.servers.kubernetes import api_server
from tests.servers.process import side_by_side
from tests.servers.programs import POMS, MissingProgramError, find_program, jars
from tests.servers.s3 import S3
from tests.servers.waiting import wait_until

FOLDER = Path("out/autoscale").absolute()
AT_REST = {"replayer": 0, "consumer": 1, "reducer": 1}
SMALLER = {
    "*/5 * * * *": "* * * * * */10",
    "partitions = 8": "partitions = 4",
    "reducers = 8": "reducers = 4",
    'task_max_size = "1GB"': 'task_max_size = "100MB"',
}


class Recorder:
    """Keeps the node in step with the cluster, and notes lag and replicas as it goes."""

    def __init__(self, node, objects):
        self._node = node
        self._kafka = config_of(objects).kafka
        self._scalers = by_role(objects, "ScaledObject")
        self._started = time.monotonic()
        self.samples = []

    def until(self, condition, what):
        print(f"Waiting for {what}")
        wait_until(lambda: condition(self._sample()), what, timeout=900, every=1)

    def _sample(self):
        self._node.reconcile()
        replicas = {role: self._node.replicas()[role] for role in LAG_UNITS}
        seconds, lag = round(time.monotonic() - self._started, 1), asyncio.run(self._lag())
        if not self.samples or replicas != self.samples[-1]["replicas"]:
            print(f"{seconds:7.0f} s  replicas {replicas}  lag {lag}")
        self.samples.append({"seconds": seconds, "replicas": replicas, "lag": lag})
        return self.samples[-1]

    async def _lag(self):
        """As KEDA counts it: end offsets less committed offsets."""
        lag, kafka = {}, self._kafka
        async with open_admin(kafka) as admin:
            for role in LAG_UNITS:
                trigger = self._scalers[role]["spec"]["triggers"][0]["metadata"]
                partitions = await partitions_of(admin, kafka, trigger["topic"])
                commits = await read_commits(admin, kafka, trigger["consumerGroup"], partitions)
                ends = await end_offsets(admin, kafka, partitions)
                lag[role] = sum(ends.values()) - sum(each.offset for each in commits.values())
        return lag


def at_rest(sample):
    return sample["replicas"] == AT_REST and not any(sample["lag"].values())


def run(events):
    shutil.rmtree(FOLDER, ignore_errors=True)
    print(f"Writing {events:,} events into 12 logs, and their sessions by an embedded run")
    logs = write_logs(FOLDER / "logs", events, hosts=12)
    expected = embedded_rows(logs, FOLDER / "embedded")
    print("Starting Kafka, S3, Kubernetes and KEDA")
    with ExitStack() as running:
        enter = running.enter_context
        kafka, s3 = enter(side_by_side(Kafka(FOLDER / "kafka"), S3(FOLDER / "s3")))
        cluster = enter(api_server(FOLDER / "kubernetes"))
        enter(controllers(cluster, FOLDER / "kubernetes"))
        inbox, results = s3.bucket("logs"), s3.bucket("results")
        objects = render(Path(__file__).parent, SMALLER | {"kafka.kafka.svc:9092": kafka.brokers})
        objects.append(secret("streamgom-secrets", s3.environment))
        cluster.apply(objects)
        node = enter(closing(Node(cluster, objects, FOLDER / "pods")))
        recorder = Recorder(node, objects)

        recorder.until(lambda now: at_rest(now) and is_scaling(cluster), "the pipeline to start")
        quiet = len(recorder.samples) - 1
        # A tick between two of these files would make the later one too old.
        with node.frozen("controller"):
            upload(logs, s3, inbox)
        recorder.until(lambda now: now["lag"]["replayer"], "the controller to find the files")
        recorder.until(at_rest, "the backlog to clear and the replicas to go")
        samples = recorder.samples[quiet:]
        run_streamgom("replay", node.any_pod().config, "--end", env=s3.environment)
        recorder.until(at_rest, "the last sessions")
        rows = stored_rows(f"{results}/sessions", s3.environment)
    return report(samples, rows, expected)


def is_scaling(cluster):
    scalers = cluster.get("/apis/keda.sh/v1alpha1/namespaces/streamgom/scaledobjects")["items"]
    conditions = [each.get("status", {}).get("conditions", []) for each in scalers]
    return all(any((c["type"], c["status"]) == ("Ready", "True") for c in cs) for cs in conditions)


def report(samples, rows, expected):
    samples = [each | {"seconds": each["seconds"] - samples[0]["seconds"]} for each in samples]
    (FOLDER / "samples.json").write_text(json.dumps(samples))
    (FOLDER / "chart.svg").write_text(chart(samples))
    peak = {role: max(each["replicas"][role] for each in samples) for role in LAG_UNITS}
    for role, rest in AT_REST.items():
        print(f"{role}s: {rest} -> {peak[role]} -> {rest}")
    verdict = "equal to" if rows == expected else f"NOT the {len(expected):,} rows of"
    print(f"{len(rows):,} rows, {verdict} the embedded run. The chart is {FOLDER / 'chart.svg'}")
    if min(peak["replayer"], peak["reducer"]) < 2:
        return "The backlog cleared before KEDA scaled out. Try more --events."
    return rows != expected


def main():
    parser = argparse.ArgumentParser(prog="make autoscale", description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.isolated:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        sys.exit(run(options.events))
    # All that needs the network comes first. The run itself has a loopback and nothing else.
    for program in ("minio", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl"):
        find_program(program)
    jars(POMS / "kafka.xml")
    build_keda()
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    os.execvp(
        "unshare", [*isolate, sys.executable, "-um", __package__, "--isolated", *sys.argv[1:]]
    )


if __name__ == "__main__":
    try:
        main()
    except MissingProgramError as error:
        sys.exit(str(error))
