"""KEDA's operator and metrics server, and Kubernetes' own controllers, as local processes."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers.kubernetes import flags
from tests.servers.process import LOOPBACK, Process, free_port, side_by_side
from tests.servers.programs import CACHE, find_program

VERSION = "v2.20.2"
KEDA = CACHE / f"keda-{VERSION}"
METRICS_API = "external.metrics.k8s.io"


def build_keda():
    if KEDA.exists():
        return
    go = find_program("go")
    print(f"Building KEDA {VERSION} into {KEDA}. This takes about 20 minutes, once.")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        source, built = Path(work, "source"), Path(work, "built")
        download = [go, "mod", "download", "-json", f"github.com/kedacore/keda/v2@{VERSION}"]
        module = json.loads(subprocess.check_output(download, cwd=work))["Dir"]
        shutil.copytree(module, source)
        subprocess.run(["chmod", "-R", "u+w", source], check=True)
        shutil.copytree(source / "config/crd/bases", built / "definitions")
        build = [go, "build", "-mod=mod", "-o", f"{built}/", "./cmd/operator", "./cmd/adapter"]
        subprocess.run(build, cwd=source, check=True)
        built.rename(KEDA)


@contextmanager
def controllers(cluster, folder):
    """The metrics server listens on every interface, so call this in a network namespace."""
    certificates = cluster.tls.certificate.parent
    shutil.copy(cluster.tls.certificate, certificates / "ca.crt")
    metrics_service, api_port = f"{LOOPBACK}:{free_port()}", free_port()
    manager = {
        "kubeconfig": cluster.kubeconfig,
        "leader-elect": "false",
        "secure-port": 0,
        "horizontal-pod-autoscaler-sync-period": "3s",
    }
    operator = {
        "cert-dir": certificates,
        "metrics-service-bind-address": metrics_service,
        "metrics-bind-address": f"{LOOPBACK}:{free_port()}",
        "health-probe-bind-address": f"{LOOPBACK}:{free_port()}",
    }
    adapter = {
        "bind-address": LOOPBACK,
        "secure-port": api_port,
        "cert-dir": certificates,
        "tls-cert-file": cluster.tls.certificate,
        "tls-private-key-file": cluster.tls.key,
        "metrics-service-address": metrics_service,
        "lister-kubeconfig": cluster.kubeconfig,
        "authentication-kubeconfig": cluster.kubeconfig,
        "authorization-kubeconfig": cluster.kubeconfig,
    }
    environment = {
        "KUBECONFIG": str(cluster.kubeconfig),
        "WATCH_NAMESPACE": "",
        "POD_NAMESPACE": "keda",
        "KEDA_CLUSTER_OBJECT_NAMESPACE": "keda",
    }
    programs = {
        Path(find_program("kube-controller-manager")): manager,
        KEDA / "operator": operator,
        KEDA / "adapter": adapter,
    }
    processes = [
        Process([program, *flags(options)], folder / f"{program.name}.log", env=environment)
        for program, options in programs.items()
    ]
    cluster.define(KEDA / "definitions")
    with side_by_side(*processes):
        cluster.apply(_metrics_api(api_port))
        processes[-1].wait_until(lambda: cluster.get(f"/apis/{METRICS_API}/v1beta1"), "KEDA")
        yield


def _metrics_api(port):
    service = {"name": "keda-metrics", "namespace": "keda"}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "keda"}},
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        },
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"v1beta1.{METRICS_API}"},
            "spec": {
                "group": METRICS_API,
                "version": "v1beta1",
                "service": service | {"port": port},
                "insecureSkipTLSVerify": True,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
            },
        },
    ]
