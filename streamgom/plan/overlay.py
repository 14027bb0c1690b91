"""Writes a sizing as a Kustomize overlay on `deploy/k8s/base`."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomli_w

from streamgom.config import Config
from streamgom.errors import ConfigError, StateError, UnavailableError
from streamgom.kafka.topics import Topics
from streamgom.plan.planner import Plan
from streamgom.plan.sizing import Role, Sizing
from streamgom.plan.units import MIB
from streamgom.sink.address import parse_address
from streamgom.sources.buckets import is_in_bucket

_TRIGGER = "/spec/triggers/0/metadata"
_RESOURCES = "/spec/template/spec/containers/0/resources"
_KEDA_MECHANISMS = {
    "PLAIN": "plaintext",
    "SCRAM-SHA-256": "scram_sha256",
    "SCRAM-SHA-512": "scram_sha512",
    "OAUTHBEARER": "oauthbearer",
    "AWS_MSK_IAM": "oauthbearer",
}
_HEAD = """\
# Written by `streamgom plan`, and yours to edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamgom
resources: [{base}]
images:
  - {{name: streamgom, newName: streamgom}} # newName: where you pushed it
configMapGenerator:
  - {{name: streamgom-config, behavior: replace, files: [streamgom.toml]}}
patches:
"""
_WITHOUT = """\
  # {reason}
  - target: {{name: streamgom-({roles})}}
    patch: |
      $patch: delete
      kind: Any
      metadata: {{name: any}}
"""


def write_overlay(
    folder: Path, base: str, config_path: Path, plan: Plan, overwrite: bool
) -> list[str]:
    """Gives what the user must still see to."""
    config, sizing = plan.config, plan.sizing
    if sizing is None:
        raise ConfigError("an overlay needs a sizing; give a sample, or the peak rate as --rate")
    files = {
        folder / "kustomization.yaml": _kustomization(_base_from(folder, base), config, sizing),
        folder / "streamgom.toml": _config_text(config_path, sizing),
    }
    for path in files:
        if path.resolve() == config_path.resolve():
            raise ConfigError(f"{path} is the config itself; name another folder for the overlay")
        if path.exists() and not overwrite:
            raise StateError(f"{path} exists, and may hold your edits; --overwrite replaces it")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UnavailableError(f"cannot write to {folder}: {error.strerror}") from None
    return _left_to_do(config)


def _base_from(folder: Path, base: str) -> str:
    """Kustomize takes a URL, or a path from the overlay."""
    if "://" in base:
        return base
    if not Path(base, "kustomization.yaml").is_file():
        raise ConfigError(
            f"{base} has no kustomization.yaml; give --base the folder deploy/k8s/base of "
            "streamgom's source, or its URL"
        )
    return os.path.relpath(Path(base).resolve(), folder.resolve())


def _config_text(path: Path, sizing: Sizing) -> str:
    """The user's settings and the proposals. Comments stay behind, as a ConfigMap is no secret."""
    sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for setting in sizing.settings:
        section, name = setting.key.split(".")
        value = f"{setting.value // MIB}MiB" if setting.is_bytes else setting.value
        sections.setdefault(section, {}).setdefault(name, value)
    return tomli_w.dumps(sections)


def _kustomization(base: str, config: Config, sizing: Sizing) -> str:
    text = _HEAD.format(base=json.dumps(base, ensure_ascii=False))
    for role in sizing.roles:
        memory = {
            f"{_RESOURCES}/requests/memory": f"{role.memory // MIB}Mi",
            f"{_RESOURCES}/limits/memory": f"{2 * role.memory // MIB}Mi",
        }
        text += _patch("Deployment", role, memory)
        text += _patch("ScaledObject", role, _scaling(config, role))
    if not config.ingest.files:
        text += _WITHOUT.format(
            reason="The config names no files to ingest.", roles="replayer|controller"
        )
    if not config.repair.within:
        text += _WITHOUT.format(reason="The config has no [repair].", roles="repairer")
    return text


def _scaling(config: Config, role: Role) -> dict[str, object]:
    kafka, topics = config.kafka, Topics.of(config)
    topic, group = {
        "consumer": (topics.input, topics.consumer_group),
        "reducer": (topics.shuffle, topics.reducer_group),
        "replayer": (topics.tasks, topics.replayer_group),
    }[role.name]
    trigger = {
        "bootstrapServers": ",".join(kafka.brokers),
        "topic": topic,
        "consumerGroup": group,
        "lagThreshold": str(role.lag),
        "tls": "enable" if kafka.encrypted else None,
        "sasl": kafka.sasl and _KEDA_MECHANISMS[kafka.sasl],
        "saslTokenProvider": "aws_msk_iam" if kafka.sasl == "AWS_MSK_IAM" else None,
        "awsRegion": kafka.aws_region,
    }
    return {
        "/spec/minReplicaCount": role.min_replicas,
        "/spec/maxReplicaCount": role.max_replicas,
        **{f"{_TRIGGER}/{name}": value for name, value in trigger.items() if value},
    }


def _patch(kind: str, role: Role, values: Mapping[str, object]) -> str:
    lines = [f"  - target: {{kind: {kind}, name: streamgom-{role.name}}}", "    patch: |"]
    lines += [
        f"      - {{op: add, path: {path}, value: {json.dumps(value)}}}"
        for path, value in values.items()
    ]
    return "\n".join(lines) + "\n"


def _left_to_do(config: Config) -> list[str]:
    addresses = [parse_address(each) for each in config.sink.to or config.sink.choose]
    servers = [*config.kafka.brokers, *(host for each in addresses for host in each.hosts)]
    paths = [*(each.name for each in addresses if not each.hosts), *config.ingest.files]
    reminders = [
        f"in a pod, {server} is the pod itself; name the server as the cluster knows it"
        for server in servers
        if server.startswith(("localhost", "127.", "[::1]"))
    ]
    reminders += [
        f"pods have no {path}; mount a volume that all share there, or use a bucket"
        for path in paths
        if not is_in_bucket(path)
    ]
    if config.kafka.sasl or config.kafka.encrypted:
        reminders.append(
            "the pods and KEDA need Kafka's credentials and certificates; add them as "
            "deploy/k8s/overlays/secure does"
        )
    return reminders
