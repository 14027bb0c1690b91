"""Each role, started from its manifest's own command, environment and config, on real servers."""

import asyncio
import gzip
import json
import re

import pytest
from aiokafka import AIOKafkaProducer

from tests.deploy.drops import embedded_rows, stored_rows, upload, write_logs
from tests.deploy.manifests import DEPLOY, OVERLAYS, by_role, render, secret
from tests.deploy.pods import LocalPod
from tests.servers.cassandra import SecureCassandra
from tests.servers.certificates import make_certificate
from tests.servers.commands import run_streamgom, write_config
from tests.servers.kafka import SecureKafka
from tests.servers.process import http_get, side_by_side
from tests.servers.prometheus import Prometheus
from tests.servers.waiting import wait_until

EVENTS = 4000
EVERY_TWO_SECONDS = {"*/5 * * * *": "* * * * * */2", "[repair]": '[repair]\nevery = "2s"'}
WRONG_PASSWORD = "wrong-pass-51c0de"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_logs(tmp_path_factory.mktemp("drop") / "logs", EVENTS, hosts=3)


@pytest.fixture(scope="module")
def expected(logs, tmp_path_factory):
    return embedded_rows(logs, tmp_path_factory.mktemp("embedded") / "sessions")


@pytest.fixture(scope="module")
def secure_servers(tmp_path_factory):
    kafka = SecureKafka(tmp_path_factory.mktemp("secure-kafka"))
    cassandra = SecureCassandra(tmp_path_factory.mktemp("secure-cassandra"))
    with side_by_side(kafka, cassandra) as servers:
        yield servers


@pytest.fixture
def credentials(secure_servers):
    kafka, cassandra = secure_servers
    return {
        "STREAMGOM_KAFKA_USERNAME": kafka.username,
        "STREAMGOM_KAFKA_PASSWORD": kafka.password,
        "STREAMGOM_CASSANDRA_USERNAME": cassandra.username,
        "STREAMGOM_CASSANDRA_PASSWORD": cassandra.password,
    }


def lines_of(log):
    return gzip.decompress(log.read_bytes()).splitlines()


def pods_of(objects, folder):
    return {
        role: LocalPod(deployment["spec"]["template"]["spec"], objects, folder / role)
        for role, deployment in by_role(objects, "Deployment").items()
    }


def total(pod, series):
    """The sum of a pod's samples whose name and labels match a pattern."""
    text = http_get(f"http://{pod.address()}/metrics")[1]
    return sum(map(float, re.findall(rf"^streamgom_{series}\S* (\S+)$", text, re.MULTILINE)))


def finish_drop(pods, env):
    consumer = pods["consumer"]

    def read():
        assert not [pod.log for pod in pods.values() if not pod.running]
        return total(consumer, "records_total") == EVENTS

    consumer.wait_until(read, "the drop to be read")
    run_streamgom("replay", consumer.config, "--end", env=env)


def check_rows(reducer, expected, env):
    reducer.wait_until(lambda: total(reducer, "results_total") >= len(expected), "the results")
    assert stored_rows(reducer.config, env) == expected


def check_probes_and_drain(pods):
    for pod in pods.values():
        probes = [name for name in pod.container if name.endswith("Probe")]
        assert [pod.probe(name) for name in probes] == [200, 200, 200]
    for role, pod in pods.items():
        assert pod.stop(pod.grace_seconds) == 0, pod.log
        assert {json.loads(line)["role"] for line in pod.log.splitlines()} == {role}


def dashboard_queries(pipeline):
    dashboard = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
    return [
        target["expr"].replace("$pipeline", pipeline).replace("$__rate_interval", "5m")
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    ]


def test_files_overlay_turns_a_drop_into_rows_and_fills_the_dashboard(
    kafka, s3_server, logs, expected, unique, tmp_path
):
    bucket, env = s3_server.bucket(unique), s3_server.environment
    edits = EVERY_TWO_SECONDS | {
        'name = "streamgom"': f'name = "{unique}"',
        "kafka.kafka.svc:9092": kafka.brokers,
        "s3://logs/": f"{bucket}/logs/",
        "s3://results/": f"{bucket}/results/",
    }
    pods = pods_of([*render(OVERLAYS["files"], edits), secret("streamgom-secrets", env)], tmp_path)
    targets = [pod.address() for pod in pods.values()]
    prometheus = Prometheus(tmp_path / "prometheus", targets, DEPLOY / "monitoring/alerts.yaml")
    # A tick between two of these files would make the later one too old.
    upload(logs, s3_server, f"{bucket}/logs")

    with side_by_side(*pods.values(), prometheus):
        prometheus.wait_until(lambda: prometheus.values("up") == [1] * 5, "five scrapes")
        finish_drop(pods, env)
        check_rows(pods["reducer"], expected, env)

        for query in dashboard_queries(unique):
            wait_until(lambda query=query: prometheus.values(query), f"data for {query}")
        written = "sum(streamgom_results_total)"
        wait_until(lambda: prometheus.values(written) == [len(expected)], "the last scrape")
        assert prometheus.values('sum(streamgom_records_total{outcome="events"})') == [EVENTS]
        assert prometheus.values("sum(streamgom_replayed_records_total)") == [EVENTS]
        [group] = prometheus.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        assert not [rule["name"] for rule in group["rules"] if rule["state"] == "firing"]
        check_probes_and_drain(pods)


async def test_shippers_overlay_reads_the_topic_that_others_write(
    kafka, cassandra, logs, unique, tmp_path
):
    edits = {
        'name = "streamgom"': f'name = "{unique}"',
        "access-log": unique,
        "kafka.kafka.svc:9092": kafka.brokers,
        "cassandra://cassandra.cassandra.svc:9042/web": cassandra.url(unique),
    }
    pods = pods_of(
        [*render(OVERLAYS["shippers"], edits), secret("streamgom-secrets", {})], tmp_path
    )
    lines = lines_of(logs[0])
    consumer = pods["consumer"]

    with side_by_side(*pods.values()):
        async with AIOKafkaProducer(bootstrap_servers=kafka.brokers) as shipper:
            await asyncio.gather(*[await shipper.send(unique, line, partition=0) for line in lines])
        consumer.wait_until(lambda: total(consumer, "records_total") == len(lines), "the lines")
        run_streamgom("replay", consumer.config, "--end")
        check_rows(pods["reducer"], embedded_rows(logs[:1], tmp_path / "embedded"), {})
        check_probes_and_drain(pods)


def test_secure_overlay_signs_in_everywhere_and_shows_no_secret(
    secure_servers, credentials, s3_server, logs, expected, unique, tmp_path
):
    kafka, cassandra = secure_servers
    bucket, env = s3_server.bucket(unique), s3_server.environment | credentials
    upload(logs, s3_server, bucket)
    edits = EVERY_TWO_SECONDS | {
        "kafka.kafka.svc:9093": kafka.sasl_brokers,
        "cassandra.cassandra.svc:9042": f"{cassandra.host}:{cassandra.port}",
        "s3://logs/": f"{bucket}/",
    }
    authorities = {
        "kafka.crt": kafka.tls.certificate.read_text(),
        "cassandra.crt": cassandra.tls.certificate.read_text(),
    }
    secrets = {"streamgom-secrets": env, "streamgom-authorities": authorities}
    objects = render(OVERLAYS["secure"], edits) + [secret(*each) for each in secrets.items()]
    pods = pods_of(objects, tmp_path)

    with side_by_side(*pods.values()):
        finish_drop(pods, env)
        check_rows(pods["reducer"], expected, env)
        shown = [http_get(f"http://{pod.address()}/metrics")[1] for pod in pods.values()]
        for command in ("status", "plan"):
            finished = run_streamgom(command, pods["reducer"].config, env=env)
            shown += [finished.stdout, finished.stderr]
        check_probes_and_drain(pods)

    everything = "".join(shown + [pod.log for pod in pods.values()])
    for password in (kafka.password, cassandra.password, s3_server.secret_key):
        assert password not in everything
    [keda] = (each for each in objects if each["kind"] == "TriggerAuthentication")
    assert all(each["key"] in secrets[each["name"]] for each in keda["spec"]["secretTargetRef"])


def replay_with(settings, log, folder, name, **options):
    config = write_config(folder / "web.toml", name=name, kafka={"partitions": 1, **settings})
    finished = run_streamgom("replay", config, log, **options)
    return finished.stdout + finished.stderr


@pytest.mark.parametrize("method", ["PLAIN", "SCRAM-SHA-256", "certificate"])
def test_kafka_takes_a_password_from_a_file_or_a_client_certificate(
    method, secure_servers, logs, unique, tmp_path
):
    kafka, _ = secure_servers
    (tmp_path / "password").write_text(f"{kafka.password}\n")
    if method == "certificate":
        settings = {"tls_cert": kafka.tls.certificate, "tls_key": kafka.tls.key}
        settings["brokers"] = kafka.mutual_brokers
    else:
        settings = {"sasl": method, "username": kafka.username, "brokers": kafka.sasl_brokers}
        settings["password_file"] = tmp_path / "password"

    shown = replay_with(settings | {"tls_ca": kafka.tls.certificate}, logs[0], tmp_path, unique)

    assert f"Sent {len(lines_of(logs[0])):,} records" in shown


@pytest.mark.parametrize(("fault", "cause"), [("password", "password"), ("ca", "certificate")])
def test_kafka_refusal_names_its_cause_and_not_the_password(
    fault, cause, secure_servers, credentials, logs, unique, tmp_path
):
    kafka, _ = secure_servers
    trusted = make_certificate(tmp_path) if fault == "ca" else kafka.tls
    settings = {"brokers": kafka.sasl_brokers, "sasl": "SCRAM-SHA-512"}
    settings["tls_ca"] = trusted.certificate
    if fault == "password":
        credentials["STREAMGOM_KAFKA_PASSWORD"] = WRONG_PASSWORD

    shown = replay_with(settings, logs[0], tmp_path, unique, env=credentials, exit_code=2)

    assert cause in shown
    assert credentials["STREAMGOM_KAFKA_PASSWORD"] not in shown


@pytest.mark.parametrize(("fault", "cause"), [("password", "password"), ("ca", "certificate")])
def test_cassandra_refusal_names_its_cause_and_not_the_password(
    fault, cause, secure_servers, credentials, logs, unique, tmp_path
):
    _, cassandra = secure_servers
    trusted = make_certificate(tmp_path) if fault == "ca" else cassandra.tls
    credentials["STREAMGOM_CASSANDRA_CA_FILE"] = str(trusted.certificate)
    if fault == "password":
        credentials["STREAMGOM_CASSANDRA_PASSWORD"] = WRONG_PASSWORD

    command = ["sessions", logs[0], "--to", cassandra.url(unique)]
    refused = run_streamgom(*command, env=credentials, exit_code=2)

    assert cause in refused.stderr
    assert credentials["STREAMGOM_CASSANDRA_PASSWORD"] not in refused.stdout + refused.stderr
