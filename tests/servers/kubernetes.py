"""A Kubernetes API server on its own etcd. There is no kubelet, so it runs no pod."""

import json
import secrets
import ssl
import subprocess
import urllib.request
from contextlib import contextmanager

from tests.servers.certificates import make_certificate
from tests.servers.process import LOOPBACK, Process, free_port, http_get
from tests.servers.programs import find_program


class KubectlError(Exception):
    pass


class ApiServer(Process):
    def __init__(self, folder, etcd_url):
        port, token = free_port(), secrets.token_hex(16)
        self.url = f"https://{LOOPBACK}:{port}"
        self.tls = make_certificate(folder / "tls")
        self.kubeconfig = folder / "kubeconfig"
        self._headers = {"Authorization": f"Bearer {token}"}
        self._trust = ssl.create_default_context(cafile=self.tls.certificate)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(self.tls.certificate)}
        kubeconfig = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))
        options = {
            "etcd-servers": etcd_url,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": self.tls.certificate,
            "tls-private-key-file": self.tls.key,
            "token-auth-file": "tokens.csv",
            "service-cluster-ip-range": "10.96.0.0/24",
            "service-account-key-file": self.tls.key,
            "service-account-signing-key-file": self.tls.key,
            "service-account-issuer": self.url,
            # So that it can pass requests on to KEDA's metrics server.
            "proxy-client-cert-file": self.tls.certificate,
            "proxy-client-key-file": self.tls.key,
            "requestheader-client-ca-file": self.tls.certificate,
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }
        command = [find_program("kube-apiserver"), *flags(options)]
        super().__init__(command, folder / "kube-apiserver.log", cwd=folder)

    def ready(self):
        return self._request("/readyz")[0] == 200

    def get(self, path):
        """The object at a path, or None if the server does not give it."""
        status, text = self._request(path)
        return json.loads(text) if status == 200 else None

    def _request(self, path):
        return http_get(urllib.request.Request(self.url + path, headers=self._headers), self._trust)

    def kubectl(self, *arguments, stdin=None):
        private = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.cwd / 'kubectl'}"]
        return kubectl(*private, *arguments, stdin=stdin)

    def apply(self, objects, *options):
        """Apply, refusing unknown fields and whatever else the server warns of."""
        strictly = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", *strictly, *options, "--filename=-", stdin=stdin)

    def define(self, folder):
        """Install the custom resource definitions in a folder."""
        self.kubectl("apply", "--server-side", f"--filename={folder}")
        self.kubectl("wait", "--for=condition=Established", "--timeout=3m", "crd", "--all")


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def kubectl(*arguments, stdin=None):
    command = [find_program("kubectl"), *arguments]
    finished = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if finished.returncode:
        raise KubectlError(finished.stderr)
    return finished.stdout


@contextmanager
def api_server(folder):
    clients, peers = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
    options = {
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "unsafe-no-fsync": "true",
    }
    etcd = Process([find_program("etcd"), *flags(options)], folder / "etcd.log", cwd=folder)
    with etcd, ApiServer(folder, clients) as server:
        yield server
