"""In place of a kubelet: one local process for each pod that the controllers create."""

import time
from collections import Counter
from contextlib import contextmanager

from tests.deploy.manifests import role_of
from tests.deploy.pods import LocalPod


class Node:
    def __init__(self, cluster, objects, folder):
        self._cluster, self._objects, self._folder = cluster, objects, folder
        self._pods = {}
        self._roles = {}
        self._drain_deadlines = {}

    def reconcile(self):
        """Start new pods and signal deleted ones. A crash or a slow drain fails the run."""
        listed = self._cluster.get("/api/v1/namespaces/streamgom/pods")["items"]
        wanted = {pod["metadata"]["name"]: pod for pod in listed}
        for name in wanted.keys() - self._pods.keys():
            process = LocalPod(wanted[name]["spec"], self._objects, self._folder / name)
            self._pods[name], self._roles[name] = process.launch(), role_of(wanted[name])
        for name, pod in list(self._pods.items()):
            draining = name in self._drain_deadlines
            if not pod.running:
                # One that is deleted while it still loads has nothing to hand over.
                if not draining or (pod.wait() != 0 and '"started"' in pod.log):
                    raise RuntimeError(f"{name} exited with {pod.wait()}:\n{pod.log[-4000:]}")
                del self._pods[name]
            elif draining and time.monotonic() > self._drain_deadlines[name]:
                raise RuntimeError(f"{name} outlasted its grace period:\n{pod.log[-4000:]}")
            elif not draining and name not in wanted:
                pod.terminate()
                self._drain_deadlines[name] = time.monotonic() + pod.grace_seconds

    def replicas(self):
        """The running processes of each role."""
        return Counter(self._roles[name] for name in self._pods)

    @contextmanager
    def frozen(self, role):
        pods = [pod for name, pod in self._pods.items() if self._roles[name] == role]
        for pod in pods:
            pod.freeze()
        yield
        for pod in pods:
            pod.thaw()

    def any_pod(self):
        return next(iter(self._pods.values()))

    def close(self):
        for pod in self._pods.values():
            pod.kill()
