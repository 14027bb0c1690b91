"""The manifests of deploy/k8s as Python objects."""

import tomllib
from pathlib import Path

import yaml

from streamgom.config import parse_config
from tests.servers.kubernetes import kubectl

DEPLOY = Path(__file__).parents[2] / "deploy"
OVERLAYS = {path.name: path for path in sorted((DEPLOY / "k8s/overlays").iterdir())}


def render(folder, edits=None):
    """Build a kustomization. `edits` replaces text, such as a server's address, wherever it is."""
    objects = list(yaml.safe_load_all(kubectl("kustomize", str(folder))))
    for old, new in (edits or {}).items():
        edited = _replace(objects, old, new)
        if edited == objects:
            raise ValueError(f"{folder} does not hold {old!r}")
        objects = edited
    return objects


def _replace(value, old, new):
    match value:
        case str():
            return value.replace(old, new)
        case list():
            return [_replace(item, old, new) for item in value]
        case dict():
            return {key: _replace(item, old, new) for key, item in value.items()}
    return value


def by_role(objects, kind):
    return {role_of(each): each for each in objects if each["kind"] == kind}


def role_of(item):
    return item["metadata"]["name"].split("-")[1]


def config_of(objects):
    [config_map] = (each for each in objects if each["kind"] == "ConfigMap")
    return parse_config(tomllib.loads(config_map["data"]["streamgom.toml"]))


def secret(name, values):
    metadata = {"name": name, "namespace": "streamgom"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}
