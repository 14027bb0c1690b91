"""What a real API server makes of each overlay, and what it cannot know to check."""

import copy
import subprocess
import tomllib

import pytest
import yaml
from croniter import croniter

from streamgom.config import load_config
from streamgom.kafka.topics import Topics
from tests.deploy.manifests import DEPLOY, OVERLAYS, by_role, config_of, render
from tests.servers.commands import run_streamgom, write_config
from tests.servers.kubernetes import KubectlError, api_server
from tests.servers.programs import find_program

ALWAYS_ON, TO_ZERO = True, False


@pytest.fixture(scope="module")
def cluster(corpus, tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        server.define(corpus / "keda")
        yield server


@pytest.fixture(scope="module", params=["base", *OVERLAYS, "planned"])
def objects(request, tmp_path_factory):
    base = DEPLOY / "k8s/base"
    if request.param != "planned":
        return render(OVERLAYS.get(request.param, base))
    folder = tmp_path_factory.mktemp("planned")
    sections = {"kafka": {"topic": "clicks"}, "sink": {"to": folder / "results"}}
    config = write_config(folder / "shop.toml", name="shop", **sections)
    run_streamgom("plan", config, "--rate", 2_000_000, "--overlay", folder, "--base", base)
    return render(folder)


def moved(objects, namespace):
    objects = copy.deepcopy(objects)
    for each in objects:
        each["metadata"]["name" if each["kind"] == "Namespace" else "namespace"] = namespace
    return objects


def pod_of(deployment):
    metadata = {key: deployment["metadata"][key] for key in ("name", "namespace")}
    spec = deployment["spec"]["template"]["spec"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def test_the_api_server_takes_every_object_and_admits_every_pod(cluster, objects, unique):
    objects = moved(objects, unique)
    cluster.apply(objects)
    deployments = by_role(objects, "Deployment")
    cluster.apply([pod_of(deployment) for deployment in deployments.values()])

    assert len(cluster.get(f"/api/v1/namespaces/{unique}/pods")["items"]) == len(deployments) >= 2


def test_the_api_server_refuses_a_misspelt_field_and_a_pod_with_privileges(cluster, unique):
    objects = moved(render(OVERLAYS["files"]), unique)
    cluster.apply(objects)

    scaler = by_role(objects, "ScaledObject")["reducer"]
    scaler["spec"]["maxReplicas"] = 3
    with pytest.raises(KubectlError, match="maxReplicas"):
        cluster.apply([scaler])

    pod = pod_of(by_role(objects, "Deployment")["reducer"])
    pod["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    with pytest.raises(KubectlError, match=r'forbidden: violates PodSecurity "restricted'):
        cluster.apply([pod])


def test_keda_watches_the_topics_and_groups_that_the_config_names(objects):
    config = config_of(objects)
    topics = Topics.of(config)
    expected = {
        "consumer": (topics.input, topics.consumer_group, ALWAYS_ON, config.kafka.partitions),
        "reducer": (topics.shuffle, topics.reducer_group, ALWAYS_ON, config.service.reducers),
    }
    if config.ingest.files:
        expected["replayer"] = (
            topics.tasks,
            topics.replayer_group,
            TO_ZERO,
            config.kafka.partitions,
        )

    found = {}
    for role, scaler in by_role(objects, "ScaledObject").items():
        spec = scaler["spec"]
        [trigger] = (each["metadata"] for each in spec["triggers"])
        bounds = spec["minReplicaCount"] > 0, spec["maxReplicaCount"]
        found[role] = (trigger["topic"], trigger["consumerGroup"], *bounds)
        assert trigger["bootstrapServers"] == ",".join(config.kafka.brokers)
        assert ("tls" in trigger) == config.kafka.encrypted
        target = by_role(objects, "Deployment")[role]
        assert spec["scaleTargetRef"]["name"] == target["metadata"]["name"]
        assert "replicas" not in target["spec"], "every apply would undo KEDA's scaling"
    assert found == expected


def test_each_role_is_confined_and_protected_from_disruption(objects):
    budgets = by_role(objects, "PodDisruptionBudget")
    [policy] = (each for each in objects if each["kind"] == "NetworkPolicy")
    deployments = by_role(objects, "Deployment")
    assert deployments.keys() == budgets.keys()
    assert ("repairer" in deployments) == bool(config_of(objects).repair.within)
    for role, deployment in deployments.items():
        pod = deployment["spec"]["template"]
        labels = pod["metadata"]["labels"].items()
        [container] = pod["spec"]["containers"]
        assert container["args"][container["args"].index("--role") + 1] == role
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= labels
        assert budgets[role]["spec"]["selector"] == deployment["spec"]["selector"]
    assert not [each for each in objects if each["kind"] == "Secret"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_overlays_run_this_release(overlay):
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    pods = [
        each["spec"]["template"]
        for each in by_role(render(OVERLAYS[overlay]), "Deployment").values()
    ]
    assert {pod["spec"]["containers"][0]["image"] for pod in pods} == {f"streamgom:{version}"}


def test_compose_accepts_its_file_and_the_config_names_its_services():
    command = [find_program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config"]
    services = yaml.safe_load(subprocess.check_output(command))["services"]
    config = load_config(DEPLOY / "compose.toml")

    [broker] = config.kafka.brokers
    assert f"://{broker}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert set(config.ingest.files) <= {each["target"] for each in services["streamgom"]["volumes"]}
    ports = [port for service in services.values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert {service["restart"] for service in services.values()} == {"unless-stopped"}
    assert_lateness_covers_the_schedule(config)


def test_the_lone_cassandra_of_compose_syncs_before_it_acknowledges(tmp_path):
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["cassandra"]
    settings = tmp_path / "cassandra.yaml"
    settings.write_text("commitlog_sync: periodic\ncommitlog_sync_period: 10000ms\n")
    edit = service["command"][-1].partition(" && ")[0].replace("/etc/cassandra", str(tmp_path))
    for _ in ("a start", "a restart"):
        subprocess.run(["sh", "-c", edit], check=True)
        assert settings.read_text() == "commitlog_sync: batch\n"


def assert_lateness_covers_the_schedule(config):
    """Or a file that just misses a tick is too old at the next."""
    ticks = croniter(config.ingest.schedule, 0)
    period = -ticks.get_next() + ticks.get_next()
    assert not config.ingest.files or config.input.lateness.total_seconds() >= 2 * period


def test_no_overlay_refuses_the_files_of_one_tick_at_the_next(objects):
    assert_lateness_covers_the_schedule(config_of(objects))
